#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "lib/core/text.h"
#include "lib/support/units.h"
#include "tools/gate/verdict/render.h"

namespace recperf::verdict {
namespace {

// GitHub drops a job summary above 1 MiB.
constexpr size_t kMostUnchangedInMarkdown = 500;

using Cells = std::vector<std::string>;

std::string Percent(double fraction) { return StrFormat("{:+.1f}%", 100 * fraction); }

std::string Value(std::optional<double> value, Metric metric) {
  if (!value) return "";
  if (metric == Metric::kSpeedup) return StrFormat("{:.3f}x", *value);
  return WithoutTrailingZeros(FormatNanoseconds(*value, 4));
}

std::string Details(const RowVerdict& row) {
  std::string text = row.note;
  for (const CounterChange& counter : row.counters) {
    text += StrFormat("{}{} {} -> {}", text.empty() ? "" : "; ", counter.name,
                      counter.base ? FormatCounter(*counter.base, counter.next) : "none",
                      counter.next ? FormatCounter(*counter.next, counter.base) : "lost");
  }
  return text;
}

std::string Time(double ns) { return FormatNanoseconds(std::abs(ns)); }
std::string Signed(double ns) { return (ns < 0 ? "-" : "+") + Time(ns); }

Cells Reasons(const RowVerdict& row) {
  Cells lines;
  for (const Cause& cause : row.causes) {
    lines.push_back(StrFormat("{} in {}", Signed(cause.change_ns), cause.range));
    if (!cause.interval) continue;
    lines.back() +=
        StrFormat(" ({} to {})", Signed(cause.interval->low), Signed(cause.interval->high));
  }
  for (const StageChange& stage : row.stages) {
    lines.push_back(StrFormat("{} in the stage {} ({} -> {})",
                              Signed(stage.next_ns - stage.base_ns), stage.name,
                              Time(stage.base_ns), Time(stage.next_ns)));
  }
  return lines;
}

// The columns between the verdict and the name.
class Figures {
 public:
  explicit Figures(const Comparison& comparison)
      : metric_(comparison.metric), cpu_(std::ranges::any_of(comparison.rows, [](const auto& row) {
          return row.cpu_change.has_value();
        })) {}

  Cells Header() const { return Trim({"base", "new", "change", "interval", "n", "cpu time"}); }

  Cells Of(const RowVerdict& row) const {
    Cells cells = {Value(row.base, metric_), Value(row.next, metric_), "", "", "", ""};
    if (row.change) cells[2] = Percent(*row.change);
    if (row.interval) cells[3] = Percent(row.interval->low) + " to " + Percent(row.interval->high);
    if (row.base_count > 0) cells[4] = std::to_string(row.base_count);
    if (row.next_count != row.base_count) cells[4] += StrFormat("/{}", row.next_count);
    if (row.cpu_change) cells[5] = Percent(*row.cpu_change);
    return Trim(std::move(cells));
  }

 private:
  Cells Trim(Cells cells) const {
    if (metric_ == Metric::kCountersOnly) return {};
    if (!cpu_) cells.pop_back();
    return cells;
  }

  Metric metric_;
  bool cpu_;
};

std::string Name(const RowVerdict& row) {
  return row.occurrence == 0 ? row.name : StrFormat("{} (#{})", row.name, row.occurrence + 1);
}

std::map<Verdict, std::vector<const RowVerdict*>> ByVerdict(const Comparison& comparison) {
  std::map<Verdict, std::vector<const RowVerdict*>> groups;
  for (const RowVerdict& row : comparison.rows) groups[row.verdict].push_back(&row);
  return groups;
}

std::string Headline(const Comparison& comparison) {
  const int code = ExitCode(comparison);
  std::string text = code == 0 ? "PASS" : code == 1 ? "FAIL" : "INCONCLUSIVE";
  if (code == 3 && !comparison.not_comparable.empty()) text = "NOT COMPARABLE";
  const char* separator = ": ";
  for (const auto& [verdict, rows] : ByVerdict(comparison)) {
    text += StrFormat("{}{} {}", separator, rows.size(), VerdictName(verdict));
    separator = ", ";
  }
  return text;
}

Cells Remarks(const Comparison& comparison) {
  Cells lines;
  for (const std::string& text : comparison.failures) lines.push_back("Failure: " + text);
  for (const std::string& text : comparison.not_comparable) {
    lines.push_back("Not comparable: " + text);
  }
  for (const std::string& text : comparison.warnings) lines.push_back("Warning: " + text);
  lines.insert(lines.end(), comparison.notes.begin(), comparison.notes.end());
  lines.push_back(comparison.method);
  if (std::string text = Sensitivity(comparison); !text.empty()) lines.push_back(std::move(text));
  return lines;
}

std::string MarkdownTable(const Figures& figures, const std::vector<const RowVerdict*>& rows) {
  std::string text = "| verdict | benchmark |";
  std::string rule = "|---|---|";
  for (const std::string& cell : figures.Header()) {
    text += StrFormat(" {} |", cell);
    rule += "--:|";
  }
  text += " details |\n" + rule + "---|\n";
  for (const RowVerdict* row : rows) {
    text += StrFormat("| {} | {} |", VerdictName(row->verdict), EscapeMarkdown(Name(*row)));
    for (const std::string& cell : figures.Of(*row)) text += StrFormat(" {} |", cell);
    std::string details = Details(*row);
    for (const std::string& reason : Reasons(*row))
      details += (details.empty() ? "" : "; ") + reason;
    text += StrFormat(" {} |\n", EscapeMarkdown(details));
  }
  return text + "\n";
}

}  // namespace

std::string Sensitivity(const Comparison& comparison) {
  std::vector<double> limits;
  for (const RowVerdict& row : comparison.rows) {
    if (row.detectable) limits.push_back(100 * *row.detectable);
  }
  if (limits.empty()) return "";
  const std::string least = FormatDigits(std::ranges::min(limits), 2);
  const std::string most = FormatDigits(std::ranges::max(limits), 2);
  return StrFormat(
      "This much evidence could have seen a slowdown of {}%{}, 9 times in 10.", least,
      least == most ? "" : StrFormat(" in the steadiest benchmark and {}% in the noisiest", most));
}

std::string EscapeMarkdown(std::string_view text) {
  std::string escaped;
  char previous = 0;
  for (const char c : Printable(text)) {
    if (c == '<' || c == '>' || c == '&') {
      escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;";
    } else {
      // "://" and "www." would start a link.
      const bool links = (c == '/' && previous == ':') || (c == '.' && previous == 'w');
      if (links || std::string_view("\\`*_[]|~$#@!").find(c) != std::string_view::npos) {
        escaped += '\\';
      }
      escaped += c;
    }
    previous = c;
  }
  return escaped;
}

std::string RenderConsole(const Comparison& comparison) {
  const Figures figures(comparison);
  std::vector<Cells> lines = {figures.Header()};
  lines[0].insert(lines[0].begin(), "verdict");
  lines[0].emplace_back("benchmark");
  const auto groups = ByVerdict(comparison);
  for (const auto& [verdict, rows] : std::views::reverse(groups)) {
    for (const RowVerdict* row : rows) {
      Cells& cells = lines.emplace_back(figures.Of(*row));
      cells.emplace(cells.begin(), VerdictName(verdict));
      const std::string details = Details(*row);
      cells.push_back(Printable(details.empty() ? Name(*row) : Name(*row) + "  (" + details + ")"));
      for (const std::string& reason : Reasons(*row)) cells.back() += "\n    " + Printable(reason);
    }
  }
  std::vector<size_t> widths(lines[0].size() - 1);
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }

  std::string text =
      StrFormat("BASE {}\nNEW  {}\n\n", Printable(comparison.base), Printable(comparison.next));
  for (const Cells& cells : lines) {
    text += cells[0] + std::string(widths[0] - cells[0].size(), ' ');
    for (size_t i = 1; i < widths.size(); ++i) {
      text += std::string(widths[i] - cells[i].size() + 2, ' ') + cells[i];
    }
    text += "  " + cells.back() + "\n";
  }
  text += "\n";
  for (const std::string& line : Remarks(comparison)) text += Printable(line) + "\n";
  return text + Headline(comparison) + "\n";
}

std::string RenderMarkdown(const Comparison& comparison) {
  std::string text = StrFormat("### {}\n\n- BASE: {}\n- NEW: {}\n\n", Headline(comparison),
                               EscapeMarkdown(comparison.base), EscapeMarkdown(comparison.next));
  const Figures figures(comparison);
  std::vector<const RowVerdict*> changed;
  std::vector<const RowVerdict*> unchanged;
  for (const auto& [verdict, rows] : ByVerdict(comparison)) {
    auto& list = verdict == Verdict::kUnchanged ? unchanged : changed;
    list.insert(list.end(), rows.begin(), rows.end());
  }
  if (!changed.empty()) text += MarkdownTable(figures, changed);
  if (!unchanged.empty() && unchanged.size() <= kMostUnchangedInMarkdown) {
    text += StrFormat("<details><summary>{} unchanged</summary>\n\n{}</details>\n\n",
                      unchanged.size(), MarkdownTable(figures, unchanged));
  }
  for (const std::string& line : Remarks(comparison)) text += EscapeMarkdown(line) + "\n\n";
  return text;
}

}  // namespace recperf::verdict
