#include "bench/input/record_file.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "bench/input/cell_value.h"
#include "bench/input/log_reader.h"
#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/units.h"

namespace recperf::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostJsonBytes = 4 << 20;

bool IsNamed(const FieldNames& names, std::string_view name) {
  return std::ranges::count(names, FoldName(BareName(name)), FoldName) > 0;
}

// Maps the file's names to fields, and remembers which it has seen.
class Names {
 public:
  explicit Names(const std::vector<FieldNames>& fields) : fields_(fields) {}

  // Empty for a name that is no field's.
  std::string FieldOf(const std::string& name) {
    for (const FieldNames& field : fields_) {
      if (IsNamed(field, name)) return *found_.insert(field.front()).first;
    }
    if (!name.empty()) ignored_.insert(name);
    return "";
  }

  void Finish(size_t required, std::vector<std::string>& notes) const {
    constexpr size_t kMostListed = 300;
    std::string ignored;
    for (const std::string& name : ignored_) {
      if (ignored.size() < kMostListed) ignored += (ignored.empty() ? "" : ", ") + Quoted(name);
    }
    for (size_t i = 0; i < required; ++i) {
      if (found_.contains(fields_[i].front())) continue;
      throw InputError(StrFormat("it has no field named {} or {}{}", fields_[i][0], fields_[i][1],
                                 ignored.empty() ? "" : "; its unknown ones are " + ignored));
    }
    if (!ignored.empty()) notes.push_back("ignored the fields " + ignored);
  }

 private:
  const std::vector<FieldNames>& fields_;
  std::set<std::string> found_;
  std::set<std::string> ignored_;
};

Record& AddRecord(RecordFile& file, std::string where) {
  if (std::ssize(file.records) == kMostRecords) {
    throw InputError(StrFormat("it lists more than {} entries", kMostRecords));
  }
  return file.records.emplace_back(std::move(where));
}

void ReadDelimited(ByteStream bytes, const Cells& known, Names& names, RecordFile& file) {
  LogReader log(std::move(bytes), known, file.notes);
  if (!log.layout().has_header) throw InputError("it needs a header that names its columns");
  Cells fields;
  for (const std::string& name : log.layout().names) fields.push_back(names.FieldOf(name));
  while (log.Next()) {
    Record& record = AddRecord(file, StrFormat("line {}", log.line()));
    for (size_t i = 0; i < fields.size(); ++i) {
      if (!fields[i].empty()) record.Set(fields[i], std::string(log.cells()[i]));
    }
  }
}

Json ParseJson(ByteStream bytes) {
  LineReader lines(std::move(bytes));
  std::string text;
  while (const auto line = lines.Next()) {
    if (!line->starts_with("```")) text += *line;
    text += '\n';
    if (text.size() > kMostJsonBytes) throw InputError("it is over 4 MiB of JSON");
  }
  // The parser would keep only the last of two equal keys.
  std::vector<std::set<std::string>> keys;
  const auto check = [&keys](int depth, Json::parse_event_t event, Json& value) {
    if (depth > 16) throw InputError("its JSON is nested too deeply");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value).second)
      throw InputError(StrFormat("it has the key {} twice", Quoted(value.get<std::string>())));
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw InputError("it is not valid JSON: " + Printable(what.substr(what.find(' ') + 1, 200)));
  }
}

std::string TextOf(const Json& value) {
  if (value.is_array() && value.size() == 1) return TextOf(value.front());
  return value.is_string() ? std::string(Trim(value.get_ref<const std::string&>())) : value.dump();
}

void ReadJson(const Json& root, const FieldNames& list_names, Names& names, RecordFile& file) {
  const auto set = [&names](Record& record, const std::string& name, const Json& value) {
    if (const std::string field = names.FieldOf(name); !field.empty()) {
      record.Set(field, TextOf(value));
    }
  };
  const Json* list = root.is_array() ? &root : nullptr;
  if (root.is_object()) {
    for (const auto& [name, value] : root.items()) {
      if (IsNamed(list_names, name) && value.is_structured()) {
        if (list != nullptr)
          throw InputError(StrFormat("{} is a second list; join them", Quoted(name)));
        list = &value;
      } else {
        set(file.settings, name, value);
      }
    }
  }
  if (list == nullptr) throw InputError(StrFormat("it has no list \"{}\"", list_names.front()));
  for (const auto& [key, entry] : list->items()) {
    const std::string where = StrFormat("entry {}", file.records.size() + 1);
    if (!entry.is_object()) throw InputError(where + " is not an object");
    Record& record = AddRecord(file, where);
    for (const auto& [name, value] : entry.items()) set(record, name, value);
    if (list->is_object() && !record.Text("name")) record.Set("name", key);
  }
}

RecordFile Finished(RecordFile file, const Names& names, const RecordFormat& format) {
  if (file.records.empty()) throw InputError("it lists no " + format.list.front());
  names.Finish(format.required, file.notes);
  return file;
}

}  // namespace

void Record::Set(const std::string& field, std::string value) {
  if (value.empty()) return;
  if (values_.contains(field)) Refuse(field, "is given twice");
  values_[field] = std::move(value);
}

std::string Record::Verbatim(const std::string& field) const {
  const auto found = values_.find(field);
  return found == values_.end() ? "" : found->second;
}

std::optional<std::string> Record::Text(const std::string& field) const {
  std::string text = Verbatim(field);
  if (text.empty() || text == "-" || ParseCell(text).kind == CellValue::Kind::kMissing)
    return std::nullopt;
  return text;
}

std::vector<std::string> Record::List(const std::string& field) const {
  std::string text = Text(field).value_or("");
  std::vector<std::string> items;
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  ForEachInList(text, bracketed ? "," : "|", [&items](std::string_view item) {
    if (!item.empty()) items.emplace_back(item);
  });
  return items;
}

Record Record::With(const std::string& field, std::string value) const {
  Record changed = *this;
  changed.values_[field] = std::move(value);
  return changed;
}

std::optional<double> Record::Parse(const std::string& field, bool whole, double least,
                                    double most) const {
  std::optional<std::string> text = Text(field);
  if (!text) return std::nullopt;
  double number = NAN;
  try {
    number = ParseQuantity(*text, whole).value_or(NAN);
  } catch (const InputError& ambiguous) {
    Refuse(field, ambiguous.what());
  }
  if (!(number >= least && number <= most) ||
      (whole && std::abs(number - std::round(number)) > 1e-3)) {
    Refuse(field, StrFormat("is not a {}number from {} to {}", whole ? "whole " : "", least, most));
  }
  return number;
}

std::optional<int64_t> Record::Count(const std::string& field, int64_t least, int64_t most) const {
  const std::optional<double> number =
      Parse(field, /*whole=*/true, static_cast<double>(least), static_cast<double>(most));
  return number ? std::optional<int64_t>(std::llround(*number)) : std::nullopt;
}

std::optional<double> Record::Number(const std::string& field, double least, double most) const {
  return Parse(field, /*whole=*/false, least, most);
}

void Record::Refuse(const std::string& field, const std::string& why) const {
  const std::optional<std::string> value = Text(field);
  throw InputError(StrFormat("{}: {} {}{}", where_, field, value ? Quoted(*value) + " " : "", why));
}

std::optional<Json> ParseIfJson(ByteStream& bytes) {
  // Behind any comment or fence.
  const std::string text = TextAtStart(bytes.Peek(kStartBytes));
  if (text.find_first_of("{[/") != 0 && !text.starts_with("```json")) return std::nullopt;
  return std::make_optional(ParseJson(std::move(bytes)));
}

RecordFile RecordsOfJson(const Json& root, const RecordFormat& format) {
  RecordFile file;
  Names names(format.fields);
  ReadJson(root, format.list, names, file);
  return Finished(std::move(file), names, format);
}

RecordFile ReadDelimitedRecords(ByteStream bytes, const RecordFormat& format) {
  RecordFile file;
  Names names(format.fields);
  Cells known;
  for (const FieldNames& field : format.fields)
    known.insert(known.end(), field.begin(), field.end());
  ReadDelimited(std::move(bytes), known, names, file);
  return Finished(std::move(file), names, format);
}

}  // namespace recperf::bench
