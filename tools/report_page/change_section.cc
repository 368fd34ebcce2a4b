#include <algorithm>
#include <cmath>
#include <map>

#include "lib/core/text.h"
#include "lib/support/units.h"
#include "tools/gate/verdict/render.h"
#include "tools/report_page/sections.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

using verdict::Comparison;
using verdict::RowVerdict;
using verdict::Verdict;

std::string_view Style(Verdict verdict) {
  if (verdict <= Verdict::kRegression) return "worse";
  if (verdict <= Verdict::kNotComparable) return "unsure";
  return verdict == Verdict::kImprovement ? "better" : "neutral";
}

Html Tiles(const Comparison& comparison) {
  const int code = ExitCode(comparison);
  const char* undecided = comparison.not_comparable.empty() ? "Inconclusive" : "Not comparable";
  Html tiles = code == 0   ? Tile("better", "Pass", "verdict")
               : code == 1 ? Tile("worse", "Fail", "verdict")
                           : Tile("unsure", undecided, "verdict");
  std::map<Verdict, int64_t> counts;
  for (const RowVerdict& row : comparison.rows) ++counts[row.verdict];
  for (const auto& [verdict, count] : counts) {
    tiles.Add("{}", Tile(Style(verdict), std::to_string(count), VerdictName(verdict)));
  }
  return Html::Format(R"(<div class="tiles">{}</div>)", tiles);
}

// One logarithmic scale for all benchmarks, so that half and double are equally far from no change.
class IntervalPlot {
 public:
  explicit IntervalPlot(const Comparison& comparison) : threshold_(comparison.threshold) {
    reach_ = std::max(2 * std::log1p(threshold_), 0.02);
    for (const RowVerdict& row : comparison.rows) {
      if (!row.change) continue;
      const stats::Interval span = row.interval.value_or(stats::Interval{*row.change, *row.change});
      reach_ = std::max({reach_, -std::log1p(span.low), std::log1p(span.high)});
    }
    // One huge change must not squeeze the others into a dot.
    reach_ = std::min(reach_, std::log(4));
  }

  Html Scale() const {
    return Html::Format(R"(<div class="scale"><span>{}</span><span>0</span><span>{}</span></div>)",
                        Change(std::expm1(-reach_)), Change(std::expm1(reach_)));
  }

  Html Of(const RowVerdict& row) const {
    if (!row.change) return {};
    Html svg = Html::Format(R"(<rect class="band" x="{:.1f}" width="{:.1f}" height="24"/>)"
                            R"(<path class="mark setup" d="M120 0V24"/>)",
                            X(-threshold_), X(threshold_) - X(-threshold_));
    if (row.interval) {
      svg.Add(R"(<polyline points="{:.1f},12 {:.1f},12"/>)", X(row.interval->low),
              X(row.interval->high));
    }
    return Html::Format(R"(<svg class="interval {}" viewBox="0 0 240 24" aria-hidden="true">{})"
                        R"(<circle cx="{:.1f}" cy="12" r="3.5"/></svg>)",
                        Style(row.verdict), svg, X(*row.change));
  }

 private:
  double X(double change) const {
    return 120 + 114 * std::clamp(std::log1p(std::max(change, -1.0)) / reach_, -1.0, 1.0);
  }

  double threshold_;
  double reach_;
};

Html Details(const RowVerdict& row) {
  Html html;
  if (!row.note.empty()) html.Add("<small>{}</small>", row.note);
  for (const verdict::CounterChange& counter : row.counters) {
    html.Add(R"(<small class="{}">{} {} → {}</small>)", counter.worse ? "worse" : "better",
             counter.name, counter.base ? FormatCounter(*counter.base, counter.next) : "none",
             counter.next ? FormatCounter(*counter.next, counter.base) : "lost");
  }
  return html;
}

Html Line(const RowVerdict& row, verdict::Metric metric, const IntervalPlot& plot) {
  const auto format = metric == verdict::Metric::kSpeedup ? Factor : Duration;
  return Html::Format(
      R"(<tr><td><b class="badge {}">{}</b></td><td>{}{}</td><td class="number">{}</td>)"
      R"(<td class="number">{}</td><td class="number"><b>{}</b></td>)"
      R"(<td class="number muted">{}</td><td>{}</td></tr>)"
      "\n",
      Style(row.verdict), VerdictName(row.verdict), RowName(row.name, row.occurrence), Details(row),
      row.base ? format(*row.base) : "", row.next ? format(*row.next) : "",
      row.change ? Change(*row.change) : "",
      row.interval ? Change(row.interval->low) + " to " + Change(row.interval->high)
      : row.change ? "too few samples"
                   : "",
      plot.Of(row));
}

}  // namespace

Html ChangeSection(const Comparison& comparison) {
  Html html = Html::Format(R"(<p class="muted">From {} (BASE) to {} (NEW).</p>{})", comparison.base,
                           comparison.next, Tiles(comparison));
  for (const std::string& reason : comparison.not_comparable) {
    html.Add(R"(<p class="notice">Not comparable: {}</p>)", reason);
  }
  for (const std::string& failure : comparison.failures)
    html.Add(R"(<p class="notice">Failure: {}</p>)", failure);
  std::vector<RowVerdict> rows = comparison.rows;
  std::ranges::stable_sort(rows, {}, [](const RowVerdict& row) {
    const bool ranked = row.verdict != Verdict::kUnchanged && row.change > -1;
    return std::pair(row.verdict, ranked ? -std::abs(std::log1p(*row.change)) : 0);
  });
  rows.resize(std::min(rows.size(), kMostTableRows));
  const IntervalPlot plot(comparison);
  const bool any_change =
      std::ranges::any_of(rows, [](auto& row) { return row.change.has_value(); });
  html.Add(R"({}<div class="card"><table><thead><tr><th>Verdict</th><th>Benchmark</th>)"
           R"(<th class="number">Base</th><th class="number">New</th><th class="number">{}</th>)"
           R"(<th class="number">95% interval</th><th>{}</th></tr></thead><tbody>)",
           LeftOut(rows.size(), comparison.rows.size(), "benchmarks"),
           comparison.metric == verdict::Metric::kSpeedup ? "Speedup" : "Time",
           any_change ? plot.Scale() : Html());
  for (const RowVerdict& row : rows) html.Add("{}", Line(row, comparison.metric, plot));
  html.Add(R"(</tbody></table></div><p class="muted">{} The band marks the threshold.)",
           comparison.method);
  for (const std::string& note : comparison.notes) html.Add(" {}", note);
  html.Add(" {}</p>", Sensitivity(comparison));
  return html;
}

}  // namespace recperf::report
