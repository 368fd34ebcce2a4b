#include "bench/sizing/user_model.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <utility>

#include "bench/harness/setting_text.h"
#include "bench/input/log_text.h"
#include "bench/input/reuse_histogram_file.h"
#include "bench/input/trace_flags.h"
#include "lib/core/arithmetic.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/tbe/names.h"

namespace recperf::bench {
namespace {

// As FBGEMM's benchmark: from half the dimension to one and a half times it, in multiples of 4.
void MixDimensions(ModelSpec& spec) {
  std::mt19937_64 random(spec.seed);
  int64_t drawn = 0;
  for (TableSpec& table : spec.tables) {
    int64_t& dim = table.table.dim;
    if (!table.shares_table) drawn = dim / 2 + static_cast<int64_t>(random() % dim);
    dim = std::clamp<int64_t>(RoundUp(drawn, 4), 4, kMaxDim);
  }
}

// An id is the same row in all columns that feed one table. A column may also feed two tables,
// whose columns then all belong together.
void ShareIdsOfFeatures(const ModelSpec& spec, Trace& trace) {
  std::vector<size_t> group(trace.tables.size());
  std::iota(group.begin(), group.end(), 0);
  std::optional<size_t> earlier;
  for (const TableSpec& table : spec.tables) {
    if (!table.shares_table) earlier.reset();
    if (!table.log_table) continue;
    if (earlier)
      std::ranges::replace(group, size_t{group[*table.log_table]}, size_t{group[*earlier]});
    earlier = table.log_table;
  }
  std::map<size_t, std::vector<size_t>> members;
  for (size_t t = 0; t < group.size(); ++t) members[group[t]].push_back(t);
  for (const auto& [first, tables] : members) {
    if (tables.size() > 1) ShareIds(trace, tables);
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
  flags.Add("--trace,--requests_data_file", &trace_, "tbe: train on this id log or trace");
  AddTraceFlags(flags, trace_options_, "tbe: ");
  flags.Add("--tables", &tables_, "tbe: the tables of a .pt trace, numbered from 0")
      .CommaSeparated();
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
  flags.Add("--batch-size", &shape_.batch_size, "tbe: bags per table and step")
      .InRange(1, kMostBatchSize);
  flags.Add("--bag-size", &shape_.bag_size, "tbe: ids per bag").InRange(1, 4096);
  flags.Add("--alpha", &alpha_, "tbe: Zipf exponent; 1 or less is uniform, as in FBGEMM")
      .InRange(0, 10);
  flags.Add("--locality", &locality_,
            "tbe: draw ids with the reuse in this file of Meta's statistics");
  flags.Add("--reuse", &reuse_, "tbe: share of the ids that repeat the batch before").Share();
}

std::string UserModel::Kind() const {
  const auto log_flag = flags_->Given("--tables") ? "--tables" : GivenTraceFlag(*flags_);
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

IdKind UserModel::IdsOf(const ModelFile::Feature& feature, const IdKind& usual) const {
  if (!locality_.empty() || flags_->Given("--alpha")) return usual;
  if (!feature.law) return feature.alpha ? Ids(feature.alpha) : usual;
  const ZipfLaw& law = *feature.law;
  return ZipfIds(StrFormat("Zipf {:.6g} ids with offset {:.6g} and heavy hitters {}", law.alpha,
                           law.offset, Fingerprint(as_bytes(std::span(law.heavy_hitters)))),
                 law);
}

ModelSpec UserModel::FromModelFile() {
  const ModelFile file = ReadModelFile(model_);
  ModelSpec spec{.batch_size = GivenBatchSize(file.batch_size.value_or(shape_.batch_size))};
  spec.optimizer.kind = file.optimizer.value_or(spec.optimizer.kind);
  weighted_ |= file.weighted;
  mixed_ |= file.mixes_dims;
  const IdKind usual_ids = Ids(std::nullopt);
  bool names_columns = false;
  for (const ModelFile::Table& table : file.tables) {
    for (const ModelFile::Feature& feature : table.features) {
      const bool own_bags = feature.bag_size && !flags_->Given("--bag-size");
      names_columns |= feature.column.has_value();
      spec.tables.push_back(
          {.table = {.rows = table.rows,
                     .dim = flags_->Given("--embedding-dim") ? shape_.dim : table.dim,
                     .name = table.name,
                     .pooling = table.pooling.value_or(Pooling::kSum),
                     .precision = table.precision.value_or(Precision::kFloat32)},
           .bag_size = own_bags ? *feature.bag_size : static_cast<double>(shape_.bag_size),
           .ids = IdsOf(feature, usual_ids),
           .shares_table = &feature != &table.features.front()});
    }
  }
  lines_.push_back("model   " + Printable(model_.string()));
  for (const std::string& note : file.notes) lines_.push_back("        " + note);
  if (flags_->Given("--trace")) {
    ChooseColumns(file, names_columns, spec);
    AttachLog(file, spec);
  } else if (names_columns) {
    lines_.emplace_back("        it names log columns, but there is no --trace: ids are generated");
  }
  return spec;
}

void UserModel::ChooseColumns(const ModelFile& file, bool named, ModelSpec& spec) {
  std::vector<std::string>& columns = trace_options_.columns;
  auto next = spec.tables.begin();
  for (const ModelFile::Table& table : file.tables) {
    for (const ModelFile::Feature& feature : table.features) {
      TableSpec& reader = *next++;
      const std::string column = named ? feature.column.value_or("") : table.name;
      if (column.empty()) continue;
      const auto found = std::ranges::find(columns, FoldName(column), FoldName);
      reader.log_table = found - columns.begin();
      if (found == columns.end()) columns.push_back(column);
    }
  }
  if (columns.empty()) throw InputError("--trace needs tables with a column or a name in --model");
  if (!trace_options_.format.bag_per_line) return;
  if (columns.size() > 1)
    throw InputError("--bag-per-line gives one column; in --model, give only its table a column");
  columns.clear();
}

void UserModel::AttachLog(const ModelFile& file, ModelSpec& spec) {
  trace_options_.keep_values = std::ranges::any_of(spec.tables, &TableSpec::shares_table);
  Trace trace = ReadLog();
  ShareIdsOfFeatures(spec, trace);
  spec.batch_size =
      trace.BatchSize(GivenBatchSize(trace.batch_ends.empty() ? file.batch_size.value_or(0) : 0));
  spec.log = std::make_shared<const Trace>(std::move(trace));
  for (const TableSpec& table : spec.tables) {
    if (!table.log_table) continue;
    const TraceTable& log = spec.log->tables[*table.log_table];
    if (log.unique_ids > table.table.rows) {
      lines_.push_back(StrFormat("        folded the {} ids of column {} onto its table's {} rows",
                                 log.unique_ids, Quoted(log.name), table.table.rows));
    } else if (spec.log->has_real_ids && !KeepsRealIds(spec, table)) {
      lines_.push_back(
          StrFormat("        renumbered the ids of {}, as some are outside its table's {} rows",
                    Quoted(log.name), table.table.rows));
    }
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
