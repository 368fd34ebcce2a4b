#include <algorithm>

#include "lib/core/text.h"
#include "lib/support/statistics.h"
#include "tools/report_page/charts.h"
#include "tools/report_page/sections.h"
#include "tools/report_page/steps.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

struct TrendPlot {
  const Trend* trend;
  std::vector<ChartSeries> series;
  std::vector<ChartMark> marks;

  bool Has(std::string_view style) const {
    return std::ranges::find(marks, style, &ChartMark::style) != marks.end();
  }
};

// Each setup has a line of its own, so a change of machine or libtorch is never taken for a step.
TrendPlot PlotTrend(const History& history, const Trend& trend, bool more_is_worse,
                    double threshold) {
  TrendPlot plot{&trend};
  const TrendLine* before = nullptr;
  for (const TrendLine& line : trend.lines) {
    const auto& [setup_index, disk, workload, by_commit] = line;
    const Setup& setup = history.setups[setup_index];
    ChartSeries series{StrFormat("setup {}", setup_index + 1), PaletteColor(setup_index)};
    std::vector<double> values;
    for (const auto& [commit, processes] : by_commit) {
      values.push_back(stats::Median(processes));
      series.points.push_back({commit, values.back()});
    }
    for (const Step& step : FindSteps(values, threshold)) {
      const size_t x = series.points[step.first].x;
      plot.marks.push_back({x, (step.change > 0) == more_is_worse ? "worse" : "better",
                            Change(step.change),
                            StrFormat("{} at {}", Change(step.change), history.commits[x])});
    }
    if (const size_t x = series.points.front().x; before != nullptr && x > 0) {
      const std::string change = setup_index != before->setup
                                     ? setup.ChangeFrom(history.setups[before->setup])
                                 : disk != before->disk ? "disk"
                                                        : "workload";
      plot.marks.push_back(
          {x, "setup", change,
           StrFormat("from {}: {} {}", history.commits[x], setup.Describe(), disk)});
    }
    before = &line;
    plot.series.push_back(std::move(series));
  }
  return plot;
}

Html StepList(const TrendPlot& plot) {
  Html list;
  for (const ChartMark& mark : plot.marks) {
    if (mark.style != "setup") list.Add(R"(<b class="badge {}">{}</b> )", mark.style, mark.tooltip);
  }
  return list;
}

}  // namespace

Html HistorySection(const History& history, verdict::Metric metric, double threshold) {
  const bool by_time = metric == verdict::Metric::kTime;
  if (history.trends.empty()) {
    return Html::Format(R"(<p class="notice">No benchmark of the history has a {}.</p>)",
                        by_time ? "time" : "speedup");
  }
  std::vector<TrendPlot> plots;
  plots.reserve(history.trends.size());
  for (const Trend& trend : history.trends) {
    plots.push_back(PlotTrend(history, trend, by_time, threshold));
  }
  std::ranges::stable_sort(plots, {}, [](const TrendPlot& plot) {
    return plot.Has("worse") ? 0 : plot.Has("better") ? 1 : 2;
  });
  const auto count = [&](std::string_view style, std::string_view caption) {
    const auto rows = std::ranges::count_if(plots, [&](auto& plot) { return plot.Has(style); });
    return Tile(rows > 0 ? style : "", std::to_string(rows), caption);
  };

  Html html = Html::Format(
      R"(<p class="muted">{} is better. In order of {}; benchmarks with a step of over {}% come first.)"
      R"(</p><div class="tiles">{}{}{}</div><p class="legend">)",
      by_time ? "Time for one iteration; lower" : "Speedup over the baseline; higher",
      history.order, StrFormat("{:g}", 100 * threshold),
      Tile("", std::to_string(history.commits.size()), "commits"),
      count("worse", "with a step for the worse"), count("better", "with a step for the better"));
  for (size_t i = 0; i < history.setups.size(); ++i) {
    html.Add("{}", LegendKey(PaletteColor(i),
                             StrFormat("setup {}: {}", i + 1, history.setups[i].Describe())));
  }
  html.Add(R"(</p>{}<div class="plots">)", LeftOut(kMostPlots, plots.size(), "benchmarks"));

  Chart chart{.x_title = "commit", .format = by_time ? Duration : Factor};
  for (const std::string& commit : history.commits) {
    chart.xs.push_back({commit, SlotPosition(chart.xs.size(), history.commits.size())});
  }
  for (const TrendPlot& plot : std::span(plots).first(std::min(plots.size(), kMostPlots))) {
    chart.series = plot.series;
    chart.marks = plot.marks;
    html.Add(R"(<figure class="card"><figcaption>{}</figcaption>{}<p class="steps">{}</p></figure>)"
             "\n",
             RowName(plot.trend->name, plot.trend->occurrence), LineChart(chart), StepList(plot));
  }
  html.Add("</div>");
  return html;
}

}  // namespace recperf::report
