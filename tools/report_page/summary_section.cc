#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "lib/core/text.h"
#include "lib/support/statistics.h"
#include "tools/report_page/sections.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

using results::Row;
using results::RowStatus;

std::vector<double> CounterValues(const Run& run, std::string_view counter) {
  std::vector<double> values;
  for (const Row& row : run.rows) {
    const double value = row.Counter(counter).value_or(0);
    if (row.status == RowStatus::kMeasured && IsPositive(value)) values.push_back(value);
  }
  return values;
}

std::string Share(double fraction) {
  return fraction < 0.01 ? "<1%" : Figure(std::round(100 * fraction)) + "%";
}

Html Tiles(const Run& run) {
  const auto count = [&](RowStatus status) {
    return std::to_string(std::ranges::count(run.rows, status, &Row::status));
  };
  Html tiles = Tile("", count(RowStatus::kMeasured), "measured");
  if (const std::string n = count(RowStatus::kFailed); n != "0") {
    tiles.Add("{}", Tile("worse", n, "failed"));
  }
  if (const std::string n = count(RowStatus::kSkipped); n != "0") {
    tiles.Add("{}", Tile("", n, "skipped"));
  }
  if (const std::vector<double> speedups = CounterValues(run, "speedup"); !speedups.empty()) {
    const auto [least, most] = std::ranges::minmax(speedups);
    const auto faster = std::ranges::count_if(speedups, [](double s) { return s > 1; });
    tiles.Add("{}{}",
              Tile("", Factor(stats::Median(speedups)),
                   StrFormat("median speedup, {} to {}", Factor(least), Factor(most))),
              Tile("", StrFormat("{} of {}", faster, speedups.size()), "faster than baseline"));
  }
  if (const std::vector<double> shares = CounterValues(run, "of_ceiling"); !shares.empty()) {
    tiles.Add("{}", Tile("", Share(stats::Median(shares)), "median share of ceiling"));
  }
  return Html::Format(R"(<div class="tiles">{}</div>)", tiles);
}

std::string Throughput(const Row& row) {
  if (const auto bytes = row.Counter("bytes_per_second")) return Scaled(*bytes, "B/s");
  if (const auto items = row.Counter("items_per_second")) return Scaled(*items, " items/s");
  return "";
}

// The standard deviation over the mean.
std::string Spread(const results::Series& series) {
  stats::Summary summary = stats::Summarize(series.samples);
  if (series.aggregates) summary = {series.aggregates->mean, series.aggregates->stddev};
  const double spread = summary.stddev / summary.mean;
  return std::isfinite(spread) ? StrFormat("±{:.1f}%", 100 * spread) : "";
}

// A bar between two shares of the cell, with a tick at `tick`.
Html Meter(std::string_view color, double from, double to, double tick) {
  return Html::Format(R"(<td class="meter"><div><i class="{}" style="left:{:.1f}%;width:{:.1f}%">)"
                      R"(</i><u style="left:{:.1f}%"></u></div></td>)",
                      color, 100 * std::min(from, to), 100 * std::abs(to - from), 100 * tick);
}

Html NameCell(const Row& row, const Row* above) {
  Html counters;
  for (const auto& [name, series] : row.counters) {
    counters.Add("<span>{} <b>{}</b></span> ", name, Figure(series.Typical()));
  }
  const Html name = RowName(row.name, row.occurrence);
  // The benchmarks of a sweep share one long label.
  constexpr size_t kLongLabel = 40;
  const bool repeated =
      above != nullptr && above->label == row.label && row.label.size() > kLongLabel;
  return Html::Format(
      "<td>{}{}</td>",
      counters.empty() ? name
                       : Html::Format(R"(<details><summary>{}</summary><p class="counters">{}</p>)"
                                      "</details>",
                                      name, counters),
      row.label.empty() ? Html()
                        : Html::Format("<small>{}</small>", repeated ? "as above" : row.label));
}

// What a reader must know beside a speedup.
Html SpeedupNotes(const Row& row) {
  Html notes;
  const auto low = row.Counter("speedup_low");
  const auto high = row.Counter("speedup_high");
  if (low && high) {
    notes.Add(R"(<small title="95% interval">{} to {}</small>)", Factor(*low), Factor(*high));
  }
  if (row.PeerRanSlowKernels()) notes.Add(R"(<small>peer without its vector kernels</small>)");
  return notes;
}

// Has only the columns that some benchmark fills.
class Table {
 public:
  explicit Table(const Run& run) {
    for (const double speedup : CounterValues(run, "speedup")) {
      speedup_ = true;
      log_low_ = std::min(log_low_, std::log(speedup));
      log_high_ = std::max(log_high_, std::log(speedup));
    }
    ceiling_ = !CounterValues(run, "of_ceiling").empty();
    for (const Row& row : run.rows) {
      spread_ |= !Spread(row.real_ns).empty();
      throughput_ |= !Throughput(row).empty();
      if (IsPositive(row.real_ns.Typical())) slowest_ = std::max(slowest_, row.real_ns.Typical());
    }
  }

  int Columns() const { return 2 + spread_ + throughput_ + 2 * (speedup_ + ceiling_ + Plain()); }

  Html Header() const {
    Html html = Html::Format(R"(<thead><tr><th>Benchmark</th><th class="number">Time</th>)");
    if (spread_) html.Add(R"(<th class="number">Spread</th>)");
    if (Plain()) html.Add(R"(<th></th><th class="number">CPU time</th>)");
    if (throughput_) html.Add(R"(<th class="number">Throughput</th>)");
    if (speedup_) html.Add(R"(<th class="number">Speedup</th><th></th>)");
    if (ceiling_) html.Add(R"(<th class="number">Of ceiling</th><th></th>)");
    html.Add("</tr></thead>");
    return html;
  }

  Html Line(const Row& row, const Row* above) const {
    if (row.status != RowStatus::kMeasured) {
      const bool failed = row.status == RowStatus::kFailed;
      return Html::Format(R"(<tr>{}<td colspan="{}"><b class="badge {}">{}</b> {}</td></tr>)",
                          NameCell(row, above), Columns() - 1, failed ? "worse" : "",
                          failed ? "failed" : "skipped", row.message);
    }
    const double time = row.real_ns.Typical();
    Html html = Html::Format("<tr>{}{}", NameCell(row, above), Number(Duration(time)));
    if (spread_) html.Add(R"(<td class="number muted">{}</td>)", Spread(row.real_ns));
    if (Plain()) {
      html.Add("{}{}", Meter("ours", 0, IsPositive(time) ? time / slowest_ : 0, 0),
               Number(Duration(row.cpu_ns.Typical())));
    }
    if (throughput_) html.Add("{}", Number(Throughput(row)));
    if (speedup_) html.Add("{}", SpeedupCells(row));
    if (ceiling_) html.Add("{}", CeilingCells(row.Counter("of_ceiling").value_or(0)));
    html.Add("</tr>\n");
    return html;
  }

 private:
  bool Plain() const { return !speedup_ && !ceiling_; }

  static Html Number(const std::string& text) {
    return Html::Format(R"(<td class="number">{}</td>)", text);
  }

  Html SpeedupCells(const Row& row) const {
    const double speedup = row.Counter("speedup").value_or(0);
    if (!IsPositive(speedup)) return Html::Format("<td></td><td></td>");
    const auto place = [&](double log) { return (log - log_low_) / (log_high_ - log_low_); };
    return Html::Format(
        R"(<td class="number"><b>{}</b>{}</td>{})", Factor(speedup), SpeedupNotes(row),
        Meter(speedup < 1 ? "baseline" : "ours", place(0), place(std::log(speedup)), place(0)));
  }

  static Html CeilingCells(double share) {
    if (!IsPositive(share)) return Html::Format("<td></td><td></td>");
    return Html::Format("{}{}", Number(Share(share)), Meter("ceiling", 0, std::min(share, 1.0), 1));
  }

  bool speedup_ = false;
  bool ceiling_ = false;
  bool spread_ = false;
  bool throughput_ = false;
  double slowest_ = 0;
  // The speedup bars' logarithmic scale.
  double log_low_ = 0;
  double log_high_ = std::numbers::ln2;
};

struct Family {
  std::string_view name;
  std::vector<const Row*> rows;
};

// Groups by the first part of the name. If benchmarks must be left out, the failed ones stay.
std::vector<Family> Families(const Run& run) {
  std::vector<const Row*> rows;
  rows.reserve(run.rows.size());
  for (const Row& row : run.rows) rows.push_back(&row);
  if (rows.size() > kMostTableRows) {
    std::ranges::stable_partition(rows,
                                  [](auto* row) { return row->status == RowStatus::kFailed; });
    rows.resize(kMostTableRows);
  }
  std::vector<Family> families;
  std::map<std::string_view, size_t> positions;
  for (const Row* row : rows) {
    const std::string_view name = std::string_view(row->name).substr(0, row->name.find('/'));
    const auto [at, is_new] = positions.try_emplace(name, families.size());
    if (is_new) families.push_back({name});
    families[at->second].rows.push_back(row);
  }
  return families;
}

}  // namespace

Html SummarySection(const Run& run) {
  if (run.rows.empty()) return {};
  const Table table(run);
  const std::vector<Family> families = Families(run);
  const bool headings = families.size() > 1 && run.rows.size() >= 2 * families.size();
  Html body;
  for (const Family& family : families) {
    if (headings) {
      body.Add(R"(<tr class="family"><th colspan="{}">{}</th></tr>)", table.Columns(), family.name);
    }
    const Row* above = nullptr;
    for (const Row* row : family.rows) {
      body.Add("{}", table.Line(*row, above));
      above = row;
    }
  }
  return Html::Format(R"({}{}<div class="card"><table>{}<tbody>{}</tbody></table></div>)",
                      Tiles(run), LeftOut(kMostTableRows, run.rows.size(), "benchmarks"),
                      table.Header(), body);
}

}  // namespace recperf::report
