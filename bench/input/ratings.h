// Reads a delimited log of who gave which item what rating, in the forms that ReadTrace accepts.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace recperf::bench {

struct Ratings {
  // One entry a line. Users and items are renumbered from 0.
  std::vector<int64_t> users;
  std::vector<int64_t> items;
  std::vector<float> values;
  int64_t unique_users = 0;
  int64_t unique_items = 0;
  // The assumptions made, for the caller to print. They hold no control characters.
  std::vector<std::string> notes;
};

// `columns` are those of user, item and rating, by name or number. If it is empty they are found by
// their usual names, or are the first three of a log without names. A line that lacks one of the
// three is skipped. Throws InputError as ReadTrace does, and for a rating that is no number.
Ratings ReadRatings(const std::filesystem::path& path, const std::vector<std::string>& columns);

}  // namespace recperf::bench
