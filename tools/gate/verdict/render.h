// A comparison as text. Benchmark names and messages stay text in every form.

#pragma once

#include <string>
#include <string_view>

#include "tools/gate/verdict/verdict.h"

namespace recperf::verdict {

// Lists every benchmark, the most urgent last, next to the closing summary.
std::string RenderConsole(const Comparison& comparison);

// GitHub's flavour, the most urgent benchmark first. Unchanged benchmarks are folded away, and only
// counted if there are over 500.
std::string RenderMarkdown(const Comparison& comparison);

// Text that Markdown shows as it is, in a table's cell too.
std::string EscapeMarkdown(std::string_view text);

// A sentence on how small a slowdown the evidence could show; empty if nothing was timed.
std::string Sensitivity(const Comparison& comparison);

// Strict JSON; docs/regression-gate.md describes it.
std::string RenderJson(const Comparison& comparison);

}  // namespace recperf::verdict
