#include "tools/gate/verdict/row_rules.h"

#include <fnmatch.h>
#include <regex.h>

#include <algorithm>
#include <array>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::verdict {
namespace {

bool Matches(const std::string& pattern, const std::string& name) {
  // Names often hold brackets, so only "*" stays special.
  std::string glob;
  for (const char c : pattern) {
    if (c == '[' || c == '?' || c == '\\') glob += '\\';
    glob += c;
  }
  if (glob.ends_with('/')) glob.pop_back();
  return fnmatch(glob.c_str(), name.c_str(), FNM_LEADING_DIR) == 0;
}

}  // namespace

std::string RowRules::Renamed(const std::string& base_name) const {
  for (const auto& [from, to] : renames) {
    if (!base_name.starts_with(from)) continue;
    const std::string rest = base_name.substr(from.size());
    if (rest.empty() || rest.starts_with('/') || from.ends_with('/')) return to + rest;
  }
  return base_name;
}

bool RowRules::Accepts(const std::string& name) const {
  return std::ranges::any_of(accepted, [&](const auto& pattern) { return Matches(pattern, name); });
}

void RowRules::Accept(Comparison* comparison) const {
  std::vector<bool> used(accepted.size());
  for (RowVerdict& row : comparison->rows) {
    const Verdict found = row.verdict;
    if (found < Verdict::kMissing || found > Verdict::kInconclusive) continue;
    for (size_t i = 0; i < accepted.size(); ++i) {
      if (!Matches(accepted[i], row.name)) continue;
      used[i] = true;
      row.verdict = Verdict::kAccepted;
    }
    if (row.verdict == found) continue;
    row.note = StrFormat("{}{}{}", VerdictName(found), row.note.empty() ? "" : ": ", row.note);
  }
  for (size_t i = 0; i < accepted.size(); ++i) {
    if (used[i]) continue;
    comparison->warnings.push_back(StrFormat("--accept {} excuses no benchmark", accepted[i]));
  }
}

struct RowFilter::Pattern {
  regex_t regex;
};

RowFilter::RowFilter(const std::string& filter) : inverted_(filter.starts_with('-')) {
  if (filter.empty() || filter == "all") return;
  pattern_ = std::make_unique<Pattern>();
  const int error =
      regcomp(&pattern_->regex, filter.c_str() + (inverted_ ? 1 : 0), REG_EXTENDED | REG_NOSUB);
  if (error == 0) return;
  std::array<char, 256> cause{};
  regerror(error, &pattern_->regex, cause.data(), cause.size());
  throw InputError(StrFormat("the filter '{}' is no regular expression: {}", filter, cause.data()));
}

RowFilter::~RowFilter() {
  if (pattern_) regfree(&pattern_->regex);
}

bool RowFilter::Keeps(const std::string& name) const {
  return !pattern_ || (regexec(&pattern_->regex, name.c_str(), 0, nullptr, 0) == 0) != inverted_;
}

std::string FilterForName(std::string_view name) {
  std::string filter = "^";
  for (const char c : name) {
    if (std::string_view(R"(.[\()*+?{|^$)").find(c) != std::string_view::npos) filter += '\\';
    filter += c;
  }
  return filter + '$';
}

}  // namespace recperf::verdict
