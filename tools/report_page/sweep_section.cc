#include <algorithm>
#include <cmath>

#include "tools/report_page/charts.h"
#include "tools/report_page/sections.h"
#include "tools/report_page/sweeps.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

// Values that span a wide range are spaced by their logarithm, or evenly if one is not positive.
std::vector<ChartX> PlaceValues(const Sweep& sweep, std::string* scale) {
  const double first = sweep.points.front().number;
  const double last = sweep.points.back().number;
  const auto gap = [&](size_t i) { return sweep.points[i].number - sweep.points[i - 1].number; };
  const bool spreads = sweep.numeric && gap(sweep.points.size() - 1) > 3 * gap(1);
  const bool even = !sweep.numeric || first == last || (spreads && !IsPositive(first));
  if (spreads) *scale = even ? " (not to scale)" : " (log scale)";

  std::vector<ChartX> xs;
  for (const SweepPoint& point : sweep.points) {
    const double share = spreads ? std::log(point.number / first) / std::log(last / first)
                                 : (point.number - first) / (last - first);
    xs.push_back({point.value, even ? SlotPosition(xs.size(), sweep.points.size())
                                    : std::lerp(0.05, 0.95, share)});
  }
  return xs;
}

Chart MakeChart(const Sweep& sweep) {
  Chart chart{.x_title = sweep.parameter,
              .series = {{"ours", "ours"}, {"baseline", "baseline"}, {"ceiling", "ceiling"}},
              .format = Duration};
  chart.xs = PlaceValues(sweep, &chart.x_scale);
  for (size_t x = 0; x < sweep.points.size(); ++x) {
    const results::Row& row = *sweep.points[x].row;
    const double factors[] = {1, row.Counter("speedup").value_or(0),
                              row.Counter("of_ceiling").value_or(0)};
    for (size_t i = 0; i < chart.series.size(); ++i) {
      const double time = row.real_ns.Typical() * factors[i];
      if (IsPositive(time)) chart.series[i].points.push_back({x, time});
    }
  }
  std::erase_if(chart.series, [](const ChartSeries& series) { return series.points.empty(); });
  if (chart.series.size() == 1) chart.series[0].name = "time";
  return chart;
}

}  // namespace

Html SweepSection(const Run& run) {
  std::vector<Sweep> sweeps = FindSweeps(run.rows);
  if (sweeps.empty()) return {};
  // Line plots are all one height, so together they make even rows.
  std::ranges::stable_partition(sweeps, &Sweep::numeric);
  Html plots;
  for (const Sweep& sweep : std::span(sweeps).first(std::min(sweeps.size(), kMostPlots))) {
    const Chart chart = MakeChart(sweep);
    Html legend;
    for (const ChartSeries& series : chart.series) {
      legend.Add("{}", LegendKey(series.color, series.name));
    }
    plots.Add(
        R"(<figure class="card"><figcaption>{}</figcaption><p class="legend">{}</p>{}</figure>)"
        "\n",
        RowName(sweep.pattern, sweep.points[0].row->occurrence), legend,
        sweep.numeric ? LineChart(chart) : BarChart(chart));
  }
  return Html::Format(
      R"(<p class="muted">Time for one iteration; lower is better.</p>{}<div class="plots">{}</div>)",
      LeftOut(kMostPlots, sweeps.size(), "plots"), plots);
}

}  // namespace recperf::report
