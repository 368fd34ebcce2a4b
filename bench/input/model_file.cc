#include "bench/input/model_file.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>

#include "bench/input/line_reader.h"
#include "bench/input/log_text.h"
#include "bench/input/record_file.h"
#include "bench/input/tbe_data_config.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

// Besides ours, the names of TorchRec's EmbeddingBagConfig and of FBGEMM's flags.
const std::vector<FieldNames> kFields = {
    {"rows", "num_embeddings", "num_rows", "hash_size", "cardinality", "vocab_size"},
    {"dim", "embedding_dim", "dimension", "dims", "emb_dim"},
    {"name", "table", "table_name"},
    {"dtype", "data_type", "weights_precision", "precision"},
    {"pooling", "pooling_mode"},
    {"column", "log_column", "feature", "feature_name", "feature_names"},
    {"bag_size", "pooling_factor", "pooling_factors"},
    {"alpha", "zipf"},
    {"optimizer", "optimiser"},
    {"batch_size", "batch"},
};

template <class Enum>
std::optional<Enum> Choice(const Record& record, const std::string& field) {
  // "None" is a way of pooling, and otherwise marks a missing value.
  const std::string text = record.Verbatim(field);
  try {
    return Parse<Enum>(Printable(text.substr(text.rfind('.') + 1)));  // as in DataType.FP16
  } catch (const InputError& error) {
    if (!record.Text(field)) return std::nullopt;
    const std::string what = error.what();
    record.Refuse(field, "is unknown" + what.substr(what.rfind(';')));
  }
}

// A delimited file can give the model's settings only as columns, in any or all of its lines.
void TakeModelSettings(const Record& record, ModelFile& model) {
  const auto take = [&record](const char* field, const auto& value, auto& setting) {
    if (value && setting && value != setting) record.Refuse(field, "differs from an earlier one");
    if (value) setting = value;
  };
  take("optimizer", Choice<OptimizerKind>(record, "optimizer"), model.optimizer);
  take("batch_size", record.Count("batch_size", 1, kMostBatchSize), model.batch_size);
}

// A list has a number for each feature.
std::optional<double> NumberOf(const Record& record, const char* field, double least, double most,
                               size_t feature, size_t features) {
  const std::vector<std::string> items = record.List(field);
  if (items.empty()) return std::nullopt;
  if (items.size() > 1 && items.size() != features)
    record.Refuse(field, StrFormat("has {} values for {} features", items.size(), features));
  return record.With(field, items[feature % items.size()]).Number(field, least, most);
}

std::vector<ModelFile::Feature> FeaturesOf(const Record& record, const Record& bags,
                                           const Record& skews) {
  const std::vector<std::string> columns = record.List("column");
  if (std::ssize(columns) > kMostRecords) record.Refuse("column", "lists too many features");
  std::vector<ModelFile::Feature> features(std::max<size_t>(columns.size(), 1));
  for (size_t f = 0; f < features.size(); ++f) {
    if (!columns.empty()) features[f].column = columns[f];
    features[f].bag_size = NumberOf(bags, "bag_size", 0.01, kMostBagSize, f, features.size());
    features[f].alpha = NumberOf(skews, "alpha", 0, 10, f, features.size());
  }
  return features;
}

// `defaults` are the settings beside a JSON list.
ModelFile::Table TableOf(const Record& record, const Record& defaults) {
  const auto with = [&](const char* field) -> const Record& {
    return record.Text(field) || !defaults.Text(field) ? record : defaults;
  };
  for (const char* field : {"rows", "dim"}) {
    if (!with(field).Text(field)) record.Refuse(field, "is missing");
  }
  return {.name = record.Text("name").value_or(""),
          .rows = *with("rows").Count("rows", 1, kMostModelRows),
          .dim = *with("dim").Count("dim", 1, kMaxDim),
          .precision = Choice<Precision>(with("dtype"), "dtype"),
          .pooling = Choice<Pooling>(with("pooling"), "pooling"),
          .features = FeaturesOf(record, with("bag_size"), with("alpha"))};
}

// A gap in a field that other tables have may be a mistake.
void NoteGaps(ModelFile& model) {
  const auto note = [&model](const char* name, auto field) {
    const auto gaps = std::ranges::count_if(model.tables, [field](const ModelFile::Table& table) {
      return !std::invoke(field, table);
    });
    if (gaps == 0 || gaps == std::ssize(model.tables)) return;
    model.notes.push_back(StrFormat("{} is missing for {} of {} tables; they take the default",
                                    name, gaps, model.tables.size()));
  };
  note("dtype", &ModelFile::Table::precision);
  note("pooling", &ModelFile::Table::pooling);
  note("bag_size", [](const ModelFile::Table& table) { return table.features[0].bag_size; });
  note("alpha", [](const ModelFile::Table& table) { return table.features[0].alpha; });
}

ModelFile ModelOf(const RecordFile& file) {
  ModelFile model{.notes = file.notes};
  TakeModelSettings(file.settings, model);
  std::set<std::string> names;
  for (const Record& record : file.records) {
    const std::string name = FoldName(record.Text("name").value_or(""));
    if ((name == "total" || name == "total:" || name == "sum") && &record == &file.records.back()) {
      model.notes.emplace_back("skipped the last entry, which is a total");
      continue;
    }
    TakeModelSettings(record, model);
    const ModelFile::Table& table = model.tables.emplace_back(TableOf(record, file.settings));
    if (!table.name.empty() && !names.insert(table.name).second) {
      record.Refuse("name", "is already that of another table");
    }
  }
  if (model.tables.empty()) throw InputError("it lists no tables");
  NoteGaps(model);
  return model;
}

ModelFile Read(const std::filesystem::path& path) {
  const RecordFormat format{kFields, /*required=*/2, {"tables", "embedding_tables", "embeddings"}};
  ByteStream bytes(path);
  RefuseYaml(path, bytes.Peek(kStartBytes),
             "save it as JSON, as with json.dump(yaml.safe_load(file), out) in Python");
  const auto json = ParseIfJson(bytes);
  ModelFile model = !json ? ModelOf(ReadDelimitedRecords(std::move(bytes), format))
                    : IsTbeDataConfig(*json) ? ReadTbeDataConfig(*json)
                                             : ModelOf(RecordsOfJson(*json, format));
  int64_t rows = 0;
  int64_t features = 0;
  for (const ModelFile::Table& table : model.tables) {
    rows += table.rows;
    features += std::ssize(table.features);
  }
  if (rows > kMostModelRows) throw InputError("its tables have over 10^12 rows");
  if (features > kMostRecords) throw InputError(StrFormat("it has over {} features", kMostRecords));
  return model;
}

}  // namespace

ModelFile ReadModelFile(const std::filesystem::path& path) {
  try {
    return Read(path);
  } catch (const InputError& error) {
    throw InputError(StrFormat("{}: {}", Printable(path.string()), error.what()));
  }
}

std::string ModelFieldsHelp() {
  std::string text = kFields[0][0] + " and " + kFields[1][0] + ", and optionally";
  for (size_t i = 2; i < kFields.size(); ++i) text += (i == 2 ? " " : ", ") + kFields[i][0];
  return text;
}

}  // namespace recperf::bench
