#include "bench/input/json_lines.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <nlohmann/json.hpp>
#include <utility>

#include "bench/input/line_reader.h"
#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostColumns = 16'384;
constexpr size_t kMostDepth = 32;
constexpr size_t kSampleRows = 100;

bool IsComment(std::string_view line) {
  return line.starts_with('#') || line.starts_with("//") || line.starts_with("```");
}

// Sorts one line's values into columns as they are parsed. A parsed document would have rounded the
// long ids, and dropped one of two equal keys.
class LineParser final : public Json::json_sax_t {
 public:
  struct Column {
    std::vector<std::string> cells;
    int64_t line = 0;  // that `cells` are from
  };

  std::vector<Column> columns;
  Cells names;
  bool adds_columns = true;
  std::string unknown_key;  // the first one, once no columns are added

  void AddColumn(const std::string& name) {
    if (names.size() == kMostColumns) Refuse(StrFormat("brings the keys to over {}", kMostColumns));
    places_.emplace(name, names.size());
    names.push_back(name);
    columns.emplace_back();
  }

  void Parse(std::string_view text, int64_t line) {
    line_ = line;
    if (!text.starts_with('{')) Refuse("is not a JSON object");
    Json::sax_parse(text, this);
  }

  bool null() override { return Add(""); }
  bool boolean(bool value) override { return Add(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return Add(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return Add(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return Add(text); }
  bool string(std::string& text) override { return Add(Trim(text)); }
  bool binary(Json::binary_t& /*value*/) override { return true; }

  bool start_object(size_t /*size*/) override {
    CheckDepth();
    prefixes_.push_back(path_.size());
    return true;
  }
  bool key(std::string& name) override {
    path_.resize(prefixes_.back());
    if (prefixes_.size() > 1) path_ += '.';
    path_ += name;
    looked_up_ = false;
    return true;
  }
  bool end_object() override {
    path_.resize(prefixes_.back());
    prefixes_.pop_back();
    looked_up_ = false;
    return true;
  }
  bool start_array(size_t /*size*/) override {
    CheckDepth();
    ++arrays_;
    array_is_empty_ = true;
    return true;
  }
  bool end_array() override {
    if (array_is_empty_) Add("");
    --arrays_;
    return true;
  }

  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view what = error.what();
    Refuse("is not valid JSON: " + Printable(what.substr(what.find(": ") + 2, 200)));
  }

 private:
  [[noreturn]] void Refuse(const std::string& why) const {
    throw InputError(StrFormat("line {} {}", line_, why));
  }

  void CheckDepth() const {
    if (prefixes_.size() + arrays_ == kMostDepth)
      Refuse(StrFormat("is nested more than {} deep", kMostDepth));
  }

  Column* Find() {
    if (!places_.contains(path_) && adds_columns) AddColumn(path_);
    const auto found = places_.find(path_);
    return found == places_.end() ? nullptr : &columns[found->second];
  }

  bool Add(std::string_view cell) {
    array_is_empty_ = false;
    if (!std::exchange(looked_up_, true)) column_ = Find();
    if (column_ == nullptr) {
      if (unknown_key.empty() && !cell.empty()) unknown_key = path_;
      return true;
    }
    if (std::exchange(column_->line, line_) != line_) {
      column_->cells.clear();
    } else if (arrays_ == 0) {
      Refuse(StrFormat("has the key {} twice", Quoted(path_)));
    }
    column_->cells.emplace_back(cell);
    return true;
  }

  boost::unordered_flat_map<std::string, size_t> places_;
  int64_t line_ = 0;
  std::string path_;
  std::vector<size_t> prefixes_;  // of path_, for each open object
  size_t arrays_ = 0;
  bool array_is_empty_ = false;
  bool looked_up_ = false;
  Column* column_ = nullptr;
};

class JsonLines final : public LogRows {
 public:
  JsonLines(ByteStream bytes, std::vector<std::string>& notes, const Cells& names)
      : notes_(notes), lines_(std::move(bytes)) {
    for (const std::string& name : names) parser_.AddColumn(name);
    if (names.empty()) Sample();
    parser_.adds_columns = false;
    noted_unknown_key_ = !names.empty();
    layout_.names = parser_.names;
    layout_.has_header = true;
    cells_.resize(layout_.names.size());
  }

  const LogLayout& layout() const override { return layout_; }

  bool Next() override {
    std::string_view text;
    while (text.empty() || IsComment(text)) {
      const std::optional<std::string_view> next = lines_.Next();
      if (!next) return false;
      ++line_;
      text = Trim(*next);
      if (IsComment(text) && !std::exchange(noted_comments_, true))
        notes_.push_back(StrFormat("skipped comments, from line {}", line_));
    }
    parser_.Parse(text, line_);
    if (!parser_.unknown_key.empty() && !std::exchange(noted_unknown_key_, true)) {
      notes_.push_back(
          StrFormat("left out the keys that the first lines lack, such as {} in line {}",
                    Quoted(parser_.unknown_key), line_));
    }
    return true;
  }

  std::span<const std::string_view> CellsOf(size_t column) const override {
    const LineParser::Column& found = parser_.columns[column];
    if (found.line != line_) return {};
    cells_[column].assign(found.cells.begin(), found.cells.end());
    return cells_[column];
  }

  int64_t line() const override { return line_; }

 private:
  void Sample() {
    const std::vector<std::string>& first = lines_.PeekFirstLines();
    for (size_t i = 0; i < first.size(); ++i) {
      const std::string_view text = Trim(first[i]);
      if (text.empty() || IsComment(text)) continue;
      const auto line = static_cast<int64_t>(i) + 1;
      parser_.Parse(text, line);
      if (layout_.sample.size() == kSampleRows) continue;
      Cells& row = layout_.sample.emplace_back();
      for (const LineParser::Column& column : parser_.columns)
        row.push_back(column.line == line ? column.cells.front() : "");
    }
    if (parser_.names.empty()) throw InputError("its first lines hold no key");
    for (Cells& row : layout_.sample) row.resize(parser_.names.size());
    for (LineParser::Column& column : parser_.columns) column.line = 0;
  }

  std::vector<std::string>& notes_;
  LineReader lines_;
  LineParser parser_;
  LogLayout layout_;
  int64_t line_ = 0;
  bool noted_comments_ = false;
  bool noted_unknown_key_ = false;
  mutable std::vector<std::vector<std::string_view>> cells_;
};

}  // namespace

bool IsJsonLines(std::string_view start) {
  const std::string text = TextAtStart(start);
  std::string_view rest = text;
  while (IsComment(rest)) {
    const size_t next = rest.find_first_not_of(" \t\r\n", rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(next, rest.size()));
  }
  if (!rest.starts_with('{')) return false;
  rest = Trim(rest.substr(1));
  return rest.starts_with('"') || rest.starts_with('}');
}

std::unique_ptr<LogRows> OpenJsonLines(ByteStream bytes, std::vector<std::string>& notes,
                                       const Cells& names) {
  return std::make_unique<JsonLines>(std::move(bytes), notes, names);
}

}  // namespace recperf::bench
