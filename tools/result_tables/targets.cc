#include "tools/result_tables/targets.h"

#include <algorithm>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::result_tables {

Targets::Targets(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string kind;
    if (!(words >> kind) || kind.starts_with('#')) continue;
    std::string pattern;
    std::string extra;
    Target target{};
    if (!(words >> pattern >> target.counter >> target.least) || words >> extra ||
        (kind != "each" && (kind != "mean" || target.counter != "speedup"))) {
      throw InputError(StrFormat(
          "the target '{}' is neither 'each REGEX COUNTER LEAST' nor 'mean REGEX speedup LEAST'",
          line));
    }
    try {
      (kind == "each" ? each_ : means_).push_back({std::regex(pattern), target});
    } catch (const std::regex_error& error) {
      throw InputError(StrFormat("the target '{}' has a bad expression: {}", line, error.what()));
    }
  }
}

std::vector<Target> Targets::OfRow(const std::string& row) const {
  std::vector<Target> targets;
  for (const auto& [rows, target] : each_) {
    if (std::ranges::count(targets, target.counter, &Target::counter) == 0 &&
        std::regex_search(row, rows)) {
      targets.push_back(target);
    }
  }
  return targets;
}

Group Targets::GroupOf(const std::string& row) const {
  for (const auto& [rows, target] : means_) {
    if (std::smatch match; std::regex_search(row, match, rows)) return {match.str(), target.least};
  }
  return {row.substr(0, row.rfind('/', row.find(':')))};
}

}  // namespace recperf::result_tables
