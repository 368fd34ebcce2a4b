// The contents of the page's sections. Each is empty if there is nothing to show.

#pragma once

#include "tools/gate/verdict/verdict.h"
#include "tools/report_page/history.h"
#include "tools/report_page/html.h"
#include "tools/report_page/run.h"

namespace recperf::report {

Html SummarySection(const Run& run);
Html SizingSection(const Run& run);
Html SweepSection(const Run& run);
Html StageSection(const Run& run);
Html ChangeSection(const verdict::Comparison& comparison);
Html CauseSection(const verdict::Comparison& comparison);
Html HistorySection(const History& history, verdict::Metric metric, double threshold);

// One headline figure. `style` is "", "worse", "better" or "unsure".
inline Html Tile(std::string_view style, std::string_view figure, std::string_view caption) {
  return Html::Format(R"(<div class="tile"><b class="{}">{}</b>{}</div>)", style, figure, caption);
}

}  // namespace recperf::report
