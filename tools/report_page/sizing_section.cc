#include <algorithm>
#include <cmath>
#include <map>

#include "lib/core/text.h"
#include "tools/report_page/charts.h"
#include "tools/report_page/sections.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

// From a cache's share of the rows to a figure.
using Curve = std::map<double, double>;
// By setting, such as "store:rocksdb/offload:on".
using Curves = std::map<std::string, Curve>;

// The counters are named cache:SHARE:FIGURE.
Curves CurvesOf(const Run& run, std::string_view figure) {
  constexpr std::string_view kPrefix = "cache:";
  constexpr size_t kMostCurves = 8;
  Curves curves;
  for (const results::Row& row : run.rows) {
    const size_t first = row.name.find("store:");
    const size_t last = row.name.find("/cache:", first);
    if (last == std::string::npos || curves.size() == kMostCurves) continue;
    for (const auto& [name, series] : row.counters) {
      const size_t colon = name.find(':', kPrefix.size());
      if (!name.starts_with(kPrefix) || colon == std::string::npos ||
          name.substr(colon + 1) != figure)
        continue;
      const double share =
          ParseNumber<double>(name.substr(kPrefix.size(), colon - kPrefix.size())).value_or(0);
      if (IsPositive(share) && IsPositive(series.Typical()))
        curves[row.name.substr(first, last - first)][share] = series.Typical();
    }
  }
  return curves;
}

Html Plot(std::string_view caption, const Curves& curves, std::string (*format)(double)) {
  std::map<double, size_t> places;
  for (const auto& [name, curve] : curves) {
    for (const auto& [share, value] : curve) places[share] = 0;
  }
  if (places.empty()) return {};
  Chart chart{.x_title = "cached share of the rows", .x_scale = " (log scale)", .format = format};
  const double least = places.begin()->first;
  const double span = std::log(places.rbegin()->first / least);
  for (auto& [share, place] : places) {
    place = chart.xs.size();
    chart.xs.push_back({StrFormat("{:.3g}%", 100 * share),
                        span > 0 ? std::lerp(0.05, 0.95, std::log(share / least) / span) : 0.5});
  }
  Html legend;
  for (const auto& [name, curve] : curves) {
    ChartSeries series{name, PaletteColor(chart.series.size())};
    for (const auto& [share, value] : curve) series.points.push_back({places.at(share), value});
    legend.Add("{}", LegendKey(series.color, series.name));
    chart.series.push_back(std::move(series));
  }
  return Html::Format(
      R"(<figure class="card"><figcaption>{}</figcaption><p class="legend">{}</p>{}</figure>)"
      "\n",
      caption, legend, LineChart(chart));
}

}  // namespace

Html SizingSection(const Run& run) {
  const Curves hit_rates = CurvesOf(run, "hit_rate");
  if (hit_rates.empty()) return {};
  // Neither the store nor offloading changes a hit.
  const Html hits = Plot("Hit rate, simulated", {{"any store", hit_rates.begin()->second}},
                         [](double rate) { return StrFormat("{:.3g}%", 100 * rate); });
  const Html steps = Plot("Step time, derived", CurvesOf(run, "step_seconds"),
                          [](double seconds) { return Duration(seconds * 1e9); });
  const Html bytes = Plot("The cache's memory", CurvesOf(run, "bytes"),
                          [](double size) { return Scaled(size, "B"); });
  return Html::Format(
      R"(<p class="muted">The model at full size. Its cache is simulated on its ids, and a step is )"
      R"(derived from the measured costs of a hit, a miss and a write-back.</p>)"
      R"(<div class="plots">{}{}{}</div>)",
      hits, steps, bytes);
}

}  // namespace recperf::report
