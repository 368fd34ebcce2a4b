#include "bench/sizing/user_model.h"

#include <algorithm>
#include <random>
#include <utility>

#include "bench/harness/setting_text.h"
#include "bench/input/log_text.h"
#include "bench/input/reuse_histogram_file.h"
#include "lib/core/arithmetic.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

// As FBGEMM's benchmark: from half the dimension to one and a half times it, in multiples of 4.
void MixDimensions(ModelSpec& spec) {
  std::mt19937_64 random(spec.seed);
  for (TableSpec& table : spec.tables) {
    int64_t& dim = table.table.dim;
    dim =
        std::clamp<int64_t>(RoundUp(dim / 2 + static_cast<int64_t>(random() % dim), 4), 4, kMaxDim);
  }
}

}  // namespace

std::optional<std::string> FirstGiven(const Flags& flags,
                                      std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (flags.Given(name)) return name;
  }
  return std::nullopt;
}

void UserModel::AddFlags(Flags& flags) {
  flags_ = &flags;
  flags.Add("--model", &model_,
            "tbe: size the SSD TBE for the tables in this CSV or JSON file, with the fields " +
                ModelFieldsHelp());
  flags.Add("--trace,--requests_data_file", &trace_, "tbe: train on this id log or .pt trace");
  flags.Add("--columns", &trace_options_.columns, "tbe: the log's id columns, one table each")
      .CommaSeparated();
  flags.Add("--tables", &tables_, "tbe: the tables of a .pt trace, numbered from 0")
      .CommaSeparated();
  flags.Add("--bag-by", &trace_options_.bag_by,
            "tbe: lines with the same value in this column form a bag");
  flags.Add("--max-ids", &trace_options_.max_ids, "tbe: keep at most this many of the log's ids")
      .InRange(1, 1e18);
  flags.Add("--num-tables", &shape_.tables, "tbe: your own number of tables").InRange(1, 4096);
  flags.Add("--num-embeddings", &shape_.rows, "tbe: rows in each").InRange(1, 1e10);
  flags.Add("--embedding-dim", &shape_.dim, "tbe: their dimension").InRange(1, kMaxDim);
  flags.Add("--mixed", &mixed_, "tbe: draw each table's dimension from 0.5 to 1.5 times that");
  flags.Add("--weights-precision", &precision_, "tbe: float32, float16 or bfloat16");
  flags.Add("--stoc,!--no-stoc", &stochastic_rounding_,
            "tbe: round 16-bit weights stochastically, which is the default, or to nearest");
  flags.Add("--optimizer", &optimizer_,
            "tbe: sgd, adagrad, rowwise_adagrad, partial_rowwise_adam or adam");
  flags.Add("--pooling", &pooling_, "tbe: sum, mean or none");
  flags.Add("--weighted", &weighted_, "tbe: give each id a per-sample weight");
  flags.Add("--batch-size", &shape_.batch_size, "tbe: bags per table and step").InRange(1, 1 << 18);
  flags.Add("--bag-size", &shape_.bag_size, "tbe: ids per bag").InRange(1, 4096);
  flags.Add("--alpha", &alpha_, "tbe: Zipf exponent; 1 or less is uniform, as in FBGEMM")
      .InRange(0, 10);
  flags.Add("--locality", &locality_,
            "tbe: draw ids with the reuse in this file of Meta's statistics");
  flags.Add("--reuse", &reuse_, "tbe: share of the ids that repeat the batch before").Share();
}

std::string UserModel::Kind() const {
  const auto log_flag = FirstGiven(*flags_, {"--columns", "--tables", "--bag-by", "--max-ids"});
  if (log_flag && !flags_->Given("--trace")) throw InputError(*log_flag + " needs --trace");
  if (flags_->Given("--model")) return "model";
  if (flags_->Given("--trace")) return "trace";
  return FirstGiven(*flags_,
                    {"--num-tables", "--num-embeddings", "--embedding-dim", "--mixed",
                     "--weights-precision", "--stoc", "--optimizer", "--pooling", "--weighted",
                     "--batch-size", "--bag-size", "--alpha", "--locality", "--reuse"})
             ? "custom"
             : "";
}

void UserModel::RefuseWith(const char* flag, std::initializer_list<const char*> others) const {
  if (const auto other = FirstGiven(*flags_, others); other && flags_->Given(flag)) {
    throw InputError(StrFormat("{} cannot go with {}, which decides that itself", *other, flag));
  }
}

IdKind UserModel::Ids(std::optional<double> alpha) const {
  if (!locality_.empty()) {
    const ReuseHistogram reuse = ReadReuseHistogram(locality_);
    const std::string content = Fingerprint(as_bytes(std::span(reuse.buckets)));
    return ReuseIds("ids with the reuse of --locality " + content, reuse);
  }
  return IdsOfAlpha(flags_->Given("--alpha") ? alpha_ : alpha.value_or(alpha_));
}

int64_t UserModel::GivenBatchSize(int64_t otherwise) const {
  return flags_->Given("--batch-size") ? shape_.batch_size : otherwise;
}

Trace UserModel::ReadLog() {
  for (const std::string& table : tables_) trace_options_.columns.push_back("table_" + table);
  Trace trace = ReadTrace(trace_, trace_options_);
  int64_t ids = 0;
  int64_t distinct = 0;
  int64_t tables = 0;
  for (const TraceTable& table : trace.tables) {
    ids += std::ssize(table.ids);
    distinct += table.unique_ids;
    tables += table.ids.empty() ? 0 : 1;
  }
  lines_.push_back(StrFormat("trace   {} ids, {} distinct, in {} bags and {} table{}", ids,
                             distinct, trace.bags, tables, tables == 1 ? "" : "s"));
  for (const std::string& note : trace.notes) lines_.push_back("        " + note);
  return trace;
}

ModelSpec UserModel::FromModelFile() {
  const ModelFile file = ReadModelFile(model_);
  ModelSpec spec{.batch_size = GivenBatchSize(file.batch_size.value_or(shape_.batch_size))};
  spec.optimizer.kind = file.optimizer.value_or(spec.optimizer.kind);
  const IdKind usual_ids = Ids(std::nullopt);
  for (const ModelFile::Table& table : file.tables) {
    const bool own_bags = table.bag_size && !flags_->Given("--bag-size");
    spec.tables.push_back(
        {.table = {.rows = table.rows,
                   .dim = flags_->Given("--embedding-dim") ? shape_.dim : table.dim,
                   .name = table.name,
                   .pooling = table.pooling.value_or(Pooling::kSum),
                   .precision = table.precision.value_or(Precision::kFloat32)},
         .bag_size = own_bags ? *table.bag_size : static_cast<double>(shape_.bag_size),
         .ids = table.alpha && locality_.empty() ? Ids(table.alpha) : usual_ids});
  }
  lines_.push_back("model   " + Printable(model_.string()));
  for (const std::string& note : file.notes) lines_.push_back("        " + note);
  if (flags_->Given("--trace")) {
    AttachLog(file, spec);
  } else if (std::ranges::any_of(file.tables,
                                 [](auto& table) { return table.column.has_value(); })) {
    lines_.emplace_back("        it names log columns, but there is no --trace: ids are generated");
  }
  return spec;
}

void UserModel::AttachLog(const ModelFile& file, ModelSpec& spec) {
  const bool by_name =
      std::ranges::none_of(file.tables, [](auto& table) { return table.column.has_value(); });
  std::vector<std::string>& columns = trace_options_.columns;
  for (size_t t = 0; t < file.tables.size(); ++t) {
    const std::string column = by_name ? file.tables[t].name : file.tables[t].column.value_or("");
    if (column.empty()) continue;
    const auto found = std::ranges::find(columns, FoldName(column), FoldName);
    spec.tables[t].log_table = found - columns.begin();
    if (found == columns.end()) columns.push_back(column);
  }
  if (columns.empty()) throw InputError("--trace needs tables with a column or a name in --model");
  spec.log = std::make_shared<const Trace>(ReadLog());
  spec.batch_size = BatchSizeFor(*spec.log, GivenBatchSize(file.batch_size.value_or(0)));
  for (const TableSpec& table : spec.tables) {
    if (!table.log_table) continue;
    const TraceTable& log = spec.log->tables[*table.log_table];
    if (log.unique_ids <= table.table.rows) continue;
    lines_.push_back(StrFormat("        folded the {} ids of column {} onto its table's {} rows",
                               log.unique_ids, Quoted(log.name), table.table.rows));
  }
}

void UserModel::ApplyFlags(ModelSpec& spec) const {
  for (TableSpec& table : spec.tables) {
    if (flags_->Given("--weights-precision")) table.table.precision = Parse<Precision>(precision_);
    if (flags_->Given("--pooling")) table.table.pooling = Parse<Pooling>(pooling_);
  }
  if (flags_->Given("--optimizer")) spec.optimizer.kind = Parse<OptimizerKind>(optimizer_);
  if (mixed_) MixDimensions(spec);
  spec.stochastic_rounding = stochastic_rounding_;
  spec.weighted = weighted_;
  spec.reuse = reuse_;
}

ModelSpec UserModel::Build(const Options& options) {
  RefuseWith("--locality", {"--alpha"});
  RefuseWith("--columns", {"--tables"});
  RefuseWith("--model", {"--num-tables", "--num-embeddings", "--columns", "--tables"});
  const std::string kind = Kind();
  ModelSpec spec;
  if (kind == "model") {
    spec = FromModelFile();
  } else if (kind == "trace") {
    RefuseWith("--trace", {"--num-tables", "--num-embeddings", "--bag-size", "--alpha",
                           "--locality", "--reuse"});
    spec = TraceSpec(ReadLog(), shape_.dim, GivenBatchSize(0), options.seed);
  } else if (shape_.tables * shape_.rows > kMostModelRows) {
    throw InputError("--num-tables times --num-embeddings is over 10^12 rows");
  } else {
    spec = GeneratedSpec(shape_, Ids(std::nullopt), options.seed);
  }
  spec.seed = options.seed;
  spec.gpu = options.gpu;
  ApplyFlags(spec);

  const Model model = BuildModel(spec);
  Validated(model.config);
  if (model.ids_per_batch == 0) throw InputError("a batch holds no id; raise --batch-size");
  if (spec.log) {
    lines_.push_back(StrFormat("        replayed in a loop of {} batches of up to {} bags",
                               model.period, model.batch_size));
  }
  return spec;
}

}  // namespace recperf::bench
