// Reads a short list of records that a person wrote, such as the tables of a model. It is either a
// delimited file with a header, in any form that an id log may have, or JSON: a list of objects, or
// an object that has such a list beside other settings.

#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "bench/input/byte_stream.h"

namespace recperf::bench {

inline constexpr int64_t kMostRecords = 16'384;

// A field's name, then the other names that it may go by. They match as column names do.
using FieldNames = std::vector<std::string>;

// Each getter returns nothing for a field that is absent, empty or marked as missing (NA, None, -),
// and throws InputError for a value that is unusable.
class Record {
 public:
  explicit Record(std::string where) : where_(std::move(where)) {}

  // Throws InputError if the field already has a value.
  void Set(const std::string& field, std::string value);

  // Even if it is such a mark.
  std::string Verbatim(const std::string& field) const;
  std::optional<std::string> Text(const std::string& field) const;
  // The items of [a, b], ["a", "b"] or a|b. Any other text is one item.
  std::vector<std::string> List(const std::string& field) const;
  // The same record with another value.
  Record With(const std::string& field, std::string value) const;
  // 2500000, 2,500,000, 2_500_000, 2.5e6 or 2.5M.
  std::optional<int64_t> Count(const std::string& field, int64_t least, int64_t most) const;
  // 2.5 or 2,5.
  std::optional<double> Number(const std::string& field, double least, double most) const;

  // Throws InputError, saying where the record is and what the field holds.
  [[noreturn]] void Refuse(const std::string& field, const std::string& why) const;

 private:
  std::optional<double> Parse(const std::string& field, bool whole, double least,
                              double most) const;

  std::string where_;
  std::map<std::string, std::string> values_;
};

struct RecordFile {
  Record settings{"the top level"};  // what JSON has beside the list
  std::vector<Record> records;
  std::vector<std::string> notes;  // assumptions, and the fields that were ignored
};

struct RecordFormat {
  std::vector<FieldNames> fields;
  size_t required;  // the file must have each of the first so many
  FieldNames list;  // names the list in a JSON object
};

// These throw InputError, which does not name the file.

// Nothing, and `bytes` is left alone, if it is not JSON.
std::optional<nlohmann::ordered_json> ParseIfJson(ByteStream& bytes);
RecordFile RecordsOfJson(const nlohmann::ordered_json& root, const RecordFormat& format);
RecordFile ReadDelimitedRecords(ByteStream bytes, const RecordFormat& format);

}  // namespace recperf::bench
