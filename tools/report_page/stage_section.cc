#include <algorithm>
#include <map>

#include "lib/core/text.h"
#include "tools/report_page/sections.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

using results::Row;

struct Breakdown {
  const Row* row;
  std::map<std::string, double> stage_ns;
  double stages_ns = 0;

  // The stages are timed apart from the step, so their sum may be a little over or under.
  double Whole() const { return std::max(stages_ns, row->real_ns.Typical()); }
};

Breakdown BreakDown(const Row& row) {
  Breakdown breakdown{&row};
  for (const auto& [stage, ns] : row.StageNanoseconds()) {
    if (!IsPositive(ns)) continue;
    breakdown.stage_ns[stage] = ns;
    breakdown.stages_ns += ns;
  }
  return breakdown;
}

// The stage that takes the largest share over all benchmarks comes first.
std::vector<std::string> StageOrder(const std::vector<Breakdown>& breakdowns) {
  std::map<std::string, double> shares;
  for (const Breakdown& breakdown : breakdowns) {
    for (const auto& [stage, ns] : breakdown.stage_ns) shares[stage] += ns / breakdown.Whole();
  }
  std::vector<std::string> stages;
  stages.reserve(shares.size());
  for (const auto& [stage, share] : shares) stages.push_back(stage);
  std::ranges::stable_sort(stages, std::greater<>(), [&](const auto& s) { return shares.at(s); });
  return stages;
}

Html Segment(const std::string& color, const std::string& stage, double ns, double whole) {
  const double percent = 100 * ns / whole;
  // A character takes a little over 1% of the bar.
  const std::string full = StrFormat("{} {:.0f}%", stage, percent);
  const std::string label = percent > 1.2 * static_cast<double>(full.size()) ? full
                            : percent > 4.5 ? StrFormat("{:.0f}%", percent)
                                            : "";
  return Html::Format(
      R"x(<span class="{}" style="width:{:.2f}%" title="{}: {} ({:.1f}%)">{}</span>)x", color,
      percent, stage, Duration(ns), percent, label);
}

}  // namespace

Html StageSection(const Run& run) {
  std::vector<Breakdown> breakdowns;
  for (const Row& row : run.rows) {
    if (row.status != results::RowStatus::kMeasured || !IsPositive(row.real_ns.Typical())) continue;
    Breakdown breakdown = BreakDown(row);
    if (!breakdown.stage_ns.empty()) breakdowns.push_back(std::move(breakdown));
  }
  if (breakdowns.empty()) return {};
  const Html left_out = LeftOut(kMostPlots, breakdowns.size(), "benchmarks");
  breakdowns.resize(std::min(breakdowns.size(), kMostPlots));

  const std::vector<std::string> stages = StageOrder(breakdowns);
  Html legend;
  for (size_t i = 0; i < stages.size(); ++i)
    legend.Add("{}", LegendKey(PaletteColor(i), stages[i]));
  Html rows;
  bool any_rest = false;
  for (const Breakdown& step : breakdowns) {
    Html bar;
    for (size_t i = 0; i < stages.size(); ++i) {
      const auto stage = step.stage_ns.find(stages[i]);
      if (stage == step.stage_ns.end()) continue;
      bar.Add("{}", Segment(PaletteColor(i), stages[i], stage->second, step.Whole()));
    }
    if (const double rest = step.Whole() - step.stages_ns; rest > 0.005 * step.Whole()) {
      bar.Add("{}", Segment("rest", "in no stage", rest, step.Whole()));
      any_rest = true;
    }
    rows.Add(R"(<tr><td>{}</td><td class="number">{}</td><td class="stack"><div>{}</div></td></tr>)"
             "\n",
             RowName(step.row->name, step.row->occurrence), Duration(step.row->real_ns.Typical()),
             bar);
  }
  if (any_rest) legend.Add("{}", LegendKey("rest", "in no stage"));
  return Html::Format(
      R"(<p class="muted">Where the calling thread spends a step.</p>{}<div class="card">)"
      R"(<p class="legend">{}</p><table><tbody>{}</tbody></table></div>)",
      left_out, legend, rows);
}

}  // namespace recperf::report
