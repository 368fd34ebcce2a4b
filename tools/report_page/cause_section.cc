#include <algorithm>
#include <cmath>

#include "tools/report_page/sections.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

using verdict::Cause;

std::string Signed(double ns) { return (ns < 0 ? "−" : "+") + Duration(std::abs(ns)); }

// Bars from a common zero, with the whole benchmark's change first.
Html Card(const verdict::RowVerdict& row, std::vector<Cause> causes, bool has_time) {
  if (has_time) causes.insert(causes.begin(), {"whole benchmark", *row.next - *row.base});
  double least = 0;
  double most = 0;
  for (const Cause& cause : causes) {
    const stats::Interval span = cause.interval.value_or(stats::Interval{});
    least = std::min({least, cause.change_ns, span.low});
    most = std::max({most, cause.change_ns, span.high});
  }
  if (!IsPositive(most - least)) return {};
  const auto x = [&](double ns) {
    return 6 + 228 * std::clamp((ns - least) / (most - least), 0.0, 1.0);
  };
  Html lines;
  for (const Cause& cause : causes) {
    const bool whole = has_time && &cause == &causes.front();
    Html svg = Html::Format(R"(<rect x="{:.1f}" y="6" width="{:.1f}" height="12"/>)",
                            x(std::min(cause.change_ns, 0.0)), std::abs(x(cause.change_ns) - x(0)));
    if (cause.interval) {
      svg.Add(R"(<path class="tick" d="M{0:.1f} 8V16M{0:.1f} 12H{1:.1f}M{1:.1f} 8V16"/>)",
              x(cause.interval->low), x(cause.interval->high));
    }
    lines.Add(
        R"(<tr><td>{}</td><td class="number"><b>{}</b></td><td class="number muted">{}</td>)"
        R"(<td><svg class="interval {}" viewBox="0 0 240 24" aria-hidden="true">{}</svg></td></tr>)"
        "\n",
        cause.range, Signed(cause.change_ns),
        cause.interval ? Signed(cause.interval->low) + " to " + Signed(cause.interval->high) : "",
        whole                 ? "neutral"
        : cause.change_ns > 0 ? "worse"
                              : "better",
        svg);
  }
  return Html::Format(
      R"(<figure class="card"><figcaption>{}</figcaption><table><tbody>{}</tbody></table></figure>)",
      RowName(row.name, row.occurrence), lines);
}

}  // namespace

Html CauseSection(const verdict::Comparison& comparison) {
  Html cards;
  size_t count = 0;
  for (const verdict::RowVerdict& row : comparison.rows) {
    std::vector<Cause> causes = row.causes;
    for (const verdict::StageChange& stage : row.stages)
      causes.push_back({"stage " + stage.name, stage.next_ns - stage.base_ns});
    if (causes.empty() || ++count > kMostPlots) continue;
    cards.Add("{}", Card(row, causes,
                         comparison.metric == verdict::Metric::kTime && row.base && row.next));
  }
  if (cards.empty()) return {};
  return Html::Format(
      R"(<p class="muted">The change in each range's self time or in each stage, for one iteration, )"
      R"(with any 95% interval. Ranges on other threads overlap, so they need not add up.</p>{}{})",
      LeftOut(kMostPlots, count, "benchmarks"), cards);
}

}  // namespace recperf::report
