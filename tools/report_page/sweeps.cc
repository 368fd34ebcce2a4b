#include "tools/report_page/sweeps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "lib/core/text.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

// Each parameter costs a copy of the name, so a name's further ones are not looked at.
constexpr int kMostParameters = 32;

double ToNumber(const std::string& text) {
  const double number = ParseNumber<double>(text).value_or(NAN);
  return std::abs(number) < 1e100 ? number : NAN;
}

// Where the value starts in a "name:value" part, or 0. The colons of std::string do not count.
size_t ValueStart(const std::string& part) {
  const size_t colon = part.find(':');
  const bool named =
      colon != std::string::npos && colon > 0 && !part.substr(colon).starts_with("::");
  return named ? colon + 1 : 0;
}

}  // namespace

std::vector<Sweep> FindSweeps(std::span<const results::Row> rows) {
  std::vector<Sweep> sweeps;
  std::map<std::tuple<std::string_view, std::string_view, int>, size_t> positions;
  for (const results::Row& row : rows) {
    if (row.status != results::RowStatus::kMeasured || !IsPositive(row.real_ns.Typical())) continue;
    const std::string_view name = row.name;
    int argument = 0;
    for (size_t slash = name.find('/'); slash < name.size() && argument < kMostParameters;) {
      const size_t begin = slash + 1;
      slash = std::min(name.find('/', begin), name.size());
      const std::string part(name.substr(begin, slash - begin));
      const size_t start = ValueStart(part);
      const double number = ToNumber(part.substr(start));
      if (start == 0 && std::isnan(number)) continue;
      ++argument;

      const std::string_view before = name.substr(0, begin + start);
      const std::string_view after = name.substr(slash);
      const auto [at, is_new] =
          positions.try_emplace({before, after, row.occurrence}, sweeps.size());
      if (is_new) {
        sweeps.push_back(
            {StrFormat("{}*{}", before, after),
             start > 0 ? part.substr(0, start - 1) : StrFormat("argument {}", argument)});
      }
      sweeps[at->second].numeric &= !std::isnan(number);
      sweeps[at->second].points.push_back({part.substr(start), number, &row});
    }
  }
  std::erase_if(sweeps, [](const Sweep& sweep) { return sweep.points.size() < 2; });
  for (Sweep& sweep : sweeps) {
    if (sweep.numeric) std::ranges::stable_sort(sweep.points, {}, &SweepPoint::number);
  }
  return sweeps;
}

}  // namespace recperf::report
