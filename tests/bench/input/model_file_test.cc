#include "bench/input/model_file.h"

#include <gmock/gmock.h>

#include <string>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tests/bench/input/temp_file.h"

namespace recperf::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

ModelFile Read(const std::string& text) { return ReadModelFile(TempFile(text)); }

TEST(ModelFile, ReadsTheSameModelHoweverItWasWritten) {
  for (const char* text : {
           "name,rows,dim,dtype,column,bag_size,optimizer\n"
           "users,2500000,128,float16,userId,1.5,adam\nads,1000,16,,,,\n",

           "\ufeffMy model\r\n\r\nTable;Num Embeddings;Embedding Dim;Data Type;Log Column;Pooling "
           "Factor;Optimizer\r\nusers;2.500.000;128;FP16;userId;1,5;Adam\r\nads;1 "
           "000;16;;;;Adam\r\n"
           "Total;2501000;;;;;\r\n",

           "| name | rows | dim | dtype | column | bag size | optimizer |\n|-|-|-|-|-|-|-|\n"
           "| users | 2.5M | 128 | torch.half | userId | 1.5 | adam |\n"
           "| ads | 1k | 16 | - | None | N/A | - |\n",

           R"({"optimizer": "OptimType.ADAM", "tables": [  // as TorchRec names them
                {"name": "users", "num_embeddings": 2.5e6, "embedding_dim": 128,
                 "data_type": "DataType.FP16", "feature_names": ["userId"], "bag_size": 1.5},
                {"name": "ads", "num_embeddings": "1,000", "embedding_dim": 16, "column": null}]})",

           R"({"optimizer": "adam", "dim": 16, "tables": {
                "users": {"rows": "2_500_000", "dim": 128, "dtype": "fp16", "column": "userId",
                          "bag_size": 1.5},
                "ads": {"rows": 1000}}})",
       }) {
    SCOPED_TRACE(text);
    const ModelFile model = Read(text);
    EXPECT_EQ(model.optimizer, OptimizerKind::kAdam);
    ASSERT_EQ(model.tables.size(), 2);
    const ModelFile::Table& users = model.tables[0];
    EXPECT_EQ(users.name, "users");
    EXPECT_EQ(users.rows, 2'500'000);
    EXPECT_EQ(users.dim, 128);
    EXPECT_EQ(users.precision, Precision::kFloat16);
    EXPECT_EQ(users.features.at(0).column, "userId");
    EXPECT_EQ(users.features.at(0).bag_size, 1.5);
    const ModelFile::Table& ads = model.tables[1];
    EXPECT_EQ(ads.rows, 1000);
    EXPECT_EQ(ads.dim, 16);
    EXPECT_FALSE(ads.precision || ads.features.at(0).column || ads.features.at(0).bag_size);
  }
}

TEST(ModelFile, ReadsCountsAsPeopleWriteThem) {
  const auto rows = [](const char* text) {
    return Read(StrFormat("rows\tdim\n{}\t4\n", text)).tables.at(0).rows;
  };
  for (const char* text :
       {"1200000", "1200000.0", "1,200,000", "1.200.000,00", "1,200,000.00", "12,00,000",
        "1'200'000", "1.2e6", "1,20E+06", "1.2M", "1,2 M", "1200k"}) {
    EXPECT_EQ(rows(text), 1'200'000) << text;
  }
  EXPECT_EQ(rows("1,200"), 1200);
  EXPECT_EQ(rows("1.1B"), 1'100'000'000);
}

TEST(ModelFile, KeepsAFirstTableWhoseNumbersHaveSuffixes) {
  EXPECT_EQ(Read("name,rows,dim\nusers,200M,1K\nitems,5000,128\nads,200,128\n").tables.size(), 3);
}

TEST(ModelFile, GivesATableSeveralFeatures) {
  for (const char* text :
       {R"([{"num_embeddings": 9, "embedding_dim": 4, "feature_names": ["seen", "bought"],
             "pooling_factors": [20.0, 1.5]}])",
        "rows,dim,feature_names,bag_size\n9,4,\"['seen', 'bought']\",\"[20, 1.5]\"\n",
        "rows,dim,column,bag_size\n9,4,seen|bought,20|1.5\n"}) {
    const std::vector<ModelFile::Feature> features = Read(text).tables.at(0).features;
    ASSERT_EQ(features.size(), 2) << text;
    EXPECT_EQ(features[1].column, "bought");
    EXPECT_EQ(features[1].bag_size, 1.5);
  }
}

TEST(ModelFile, ReadsFbgemmsDataConfig) {
  const ModelFile plain = Read(R"({"T": 4, "E": 25000, "D": 32, "mixed_dim": false,
      "batch_params": {"B": 64}, "pooling_params": {"L": 6}})");
  ASSERT_EQ(plain.tables.size(), 4);
  EXPECT_EQ(plain.batch_size, 64);
  EXPECT_EQ(plain.tables[3].rows, 25000);
  EXPECT_EQ(plain.tables[3].features.at(0).bag_size, 6);

  const ModelFile reported = Read(R"({"T": 3, "E": 40.0, "D": 7.0, "Es": [10, 100, 10],
      "Ds": [8, 4, 8], "mixed_dim": true, "weighted": true, "feature_table_map": [0, 1, 0],
      "embedding_specs": [[10, 8], [100, 4]],
      "batch_params": {"B": 8, "sigma_B": null, "Bs": [8, 8, 4]},
      "pooling_params": {"L": 2, "sigma_L": 1, "Ls": [1.5, 0, 3]},
      "indices_params": {"heavy_hitters": [], "zipf_q": 9, "zipf_s": 9},
      "indices_params_list": [{"heavy_hitters": [], "zipf_q": 1, "zipf_s": 1},
        {"heavy_hitters": [0.5, 0.25], "zipf_q": 0.1, "zipf_s": 0.7},
        {"heavy_hitters": [], "zipf_q": 1, "zipf_s": 2}]})");
  ASSERT_EQ(reported.tables.size(), 2);
  EXPECT_TRUE(reported.weighted);
  EXPECT_FALSE(reported.mixes_dims);
  ASSERT_EQ(reported.tables[0].features.size(), 2);
  EXPECT_EQ(reported.tables[0].features[1].bag_size, 1.5);
  const ZipfLaw law = reported.tables[1].features.at(0).law.value();
  EXPECT_THAT(law.heavy_hitters, ElementsAre(0.5, 0.25));
  EXPECT_EQ(law.offset, 0.1);
  EXPECT_EQ(law.alpha, 0.7);
}

TEST(ModelFile, SaysWhatItIgnored) {
  const ModelFile model = Read("rows,dim,pooling,owner\n10,4,None,me\n");
  EXPECT_EQ(model.tables.at(0).pooling, Pooling::kNone);
  EXPECT_THAT(model.notes, ElementsAre(HasSubstr("ignored the fields 'owner'")));
  EXPECT_THAT(Read("rows,dim,bag_size\n10,4,#N/A\n10,4,2\n").notes,
              ElementsAre(HasSubstr("bag_size is missing for 1 of 2 tables")));
}

TEST(ModelFile, RefusesWithThePlaceAndTheCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "input.txt: it is empty"},
      {"rows,dim\n", "lists no tables"},
      {"10,4\n20,8\n", "needs a header"},
      {"rows (M),dim\n10,4\n",
       "no field named rows or num_embeddings; its unknown ones are 'rows (M)'"},
      {"rows,dim\n10,4\n20,\n", "line 3: dim is missing"},
      {"rows,dim\n1.200,4\n", "line 2: rows '1.200' could be read in two ways"},
      {"rows,dim\n1.5,4\n", "not a whole number"},
      {"rows,dim\n0,4\n", "from 1 to"},
      {"rows,dim\nM,4\n", "not a whole number"},
      {"rows,dim\n10,9000\n", "dim '9000' is not a whole number from 1 to 8192"},
      {"rows,dim\n1e12,4\n1,4\n", "over 10^12 rows"},
      {"rows,dim,dtype\n10,4,int8\n", "dtype 'int8' is unknown; the choices are float32"},
      {"rows,dim,optimizer\n10,4,adam\n10,4,sgd\n", "line 3: optimizer 'sgd' differs"},
      {"rows,hash_size,dim\n10,20,4\n", "given twice"},
      {"name,rows,dim\na,10,4\na,10,4\n", "another table"},
      {R"([{"rows": 10, "dim": 4)", "not valid JSON"},
      {R"({"rows": 10, "dim": 4})", "no list \"tables\""},
      {R"([{"rows": 10, "dim": 4}, 5])", "entry 2 is not an object"},
      {R"([{"rows": 10, "dim": 4, "feature_names": ["a", "b"], "bag_size": [1, 2, 3]}])",
       "has 3 values for 2 features"},
      {R"({"tables": {"a": {"rows": 9, "dim": 4}, "a": {"rows": 5, "dim": 4}}})", "key 'a' twice"},
      {R"([{"rows": 9, "dim": 4, "rows": 5}])", "key 'rows' twice"},
      {R"({"tables": [{"rows": 9, "dim": 4}], "embeddings": []})", "a second list"},
      {"# mine\ntables:\n  - name: users\n    rows: 10\n", "it is YAML"},
      {"- name: users\n  rows: 10\n", "yaml.safe_load"},
      {R"({"T": 2, "E": 10})", "D is missing"},
      {R"({"T": 3, "Es": [1, 2], "D": 4})", "Es '[1,2]' has 2 entries for 3 features"},
      {R"({"T": 2, "Es": [1, 2], "D": 4, "feature_table_map": [0, 0]})", "another feature"},
      {R"({"T": 1, "E": 9, "D": 4, "feature_table_map": [1]})", "no feature for table 0"},
      {R"({"T": 1, "E": 9, "D": 4, "indices_params": {"zipf_s": 1}})", "zipf_q is missing"},
      {std::string(100'000, '['), "nested too deeply"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT([file = text] { Read(file); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace recperf::bench
