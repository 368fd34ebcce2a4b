#include "bench/input/model_file.h"

#include <algorithm>
#include <set>

#include "bench/input/log_text.h"
#include "bench/input/record_file.h"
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
    {"bag_size", "pooling_factor"},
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
  take("batch_size", record.Count("batch_size", 1, 1 << 18), model.batch_size);
}

// `defaults` are the settings beside a JSON list.
ModelFile::Table TableOf(const Record& record, const Record& defaults) {
  const auto with = [&](const char* field) -> const Record& {
    return record.Text(field) || !defaults.Text(field) ? record : defaults;
  };
  for (const char* field : {"rows", "dim"}) {
    if (!with(field).Text(field)) record.Refuse(field, "is missing");
  }
  if (record.Text("column").value_or("").starts_with('[')) {
    record.Refuse("column", "is a list, but a table reads one column");
  }
  return {.name = record.Text("name").value_or(""),
          .rows = *with("rows").Count("rows", 1, kMostModelRows),
          .dim = *with("dim").Count("dim", 1, kMaxDim),
          .precision = Choice<Precision>(with("dtype"), "dtype"),
          .pooling = Choice<Pooling>(with("pooling"), "pooling"),
          .column = record.Text("column"),
          .bag_size = with("bag_size").Number("bag_size", 0.01, 4096),
          .alpha = with("alpha").Number("alpha", 0, 10)};
}

// A gap in a field that other tables have may be a mistake.
void NoteGaps(ModelFile& model) {
  const auto note = [&model](const char* name, auto field) {
    const auto gaps = std::ranges::count_if(
        model.tables, [field](const ModelFile::Table& table) { return !(table.*field); });
    if (gaps == 0 || gaps == std::ssize(model.tables)) return;
    model.notes.push_back(StrFormat("{} is missing for {} of {} tables; they take the default",
                                    name, gaps, model.tables.size()));
  };
  note("dtype", &ModelFile::Table::precision);
  note("pooling", &ModelFile::Table::pooling);
  note("bag_size", &ModelFile::Table::bag_size);
  note("alpha", &ModelFile::Table::alpha);
}

ModelFile Read(const std::filesystem::path& path) {
  const RecordFile file =
      ReadRecordFile(path, kFields, /*required=*/2, {"tables", "embedding_tables", "embeddings"});
  ModelFile model{.notes = file.notes};
  TakeModelSettings(file.settings, model);
  std::set<std::string> names;
  int64_t rows = 0;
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
    rows += table.rows;
    if (rows > kMostModelRows) record.Refuse("rows", "brings the model to over 10^12 rows");
  }
  if (model.tables.empty()) throw InputError("it lists no tables");
  NoteGaps(model);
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
