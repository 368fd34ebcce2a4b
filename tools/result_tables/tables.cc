#include "tools/result_tables/tables.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <regex>

#include "lib/core/text.h"
#include "tools/gate/verdict/render.h"
#include "tools/report_page/run.h"
#include "tools/report_page/units.h"

namespace recperf::result_tables {
namespace {

using results::Row;
using results::RowStatus;
using verdict::EscapeMarkdown;
using Cells = std::vector<std::string>;

constexpr std::string_view kNoRows = "No such benchmarks were measured.";

struct Column {
  std::string heading;
  bool numeric = true;
};

std::string Table(const std::vector<Column>& columns, const std::vector<Cells>& lines) {
  if (lines.empty()) return StrFormat("{}\n", kNoRows);
  std::vector<std::string> text(lines.size() + 2, "|");
  for (size_t c = 0; c < columns.size(); ++c) {
    if (std::ranges::all_of(lines, [c](const Cells& cells) { return cells[c].empty(); })) continue;
    text[0] += StrFormat(" {} |", columns[c].heading);
    text[1] += columns[c].numeric ? "--:|" : "---|";
    for (size_t i = 0; i < lines.size(); ++i) text[i + 2] += StrFormat(" {} |", lines[i][c]);
  }
  std::string table;
  for (const std::string& line : text) table += line + "\n";
  return table;
}

// Nothing can be escaped inside a code span.
std::string Code(const std::string& text) {
  const bool safe = !text.empty() && text.find_first_of("`|") == std::string::npos;
  return safe ? "`" + Printable(text) + "`" : EscapeMarkdown(text);
}

std::string ShortName(std::string name) {
  constexpr std::string_view kSuffix = "/manual_time";
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return name;
}

std::string Ratio(std::optional<double> value) {
  return value ? StrFormat("{:.{}f}", *value, *value < 9.995 ? 2 : 1) : "";
}

std::string Counter(const std::string& name, std::optional<double> value) {
  if (!value) return "";
  if (name.ends_with("bytes_per_second")) return report::Scaled(*value, "B/s");
  if (name.ends_with("_per_second")) return report::Scaled(*value, "/s");
  if (name.ends_with("_seconds")) return report::Duration(*value * 1e9);
  return name.ends_with("_bytes") ? report::Scaled(*value, "B") : report::Figure(*value);
}

void Append(const std::string& part, std::string* list) {
  *list += (list->empty() ? "" : "; ") + part;
}

std::string Judged(const std::string& what, double least, bool met) {
  return StrFormat("{} ≥ {}{}", what, least, met ? "" : ", **missed**");
}

double GeometricMean(const std::vector<const Row*>& rows) {
  double logs = 0;
  for (const Row* row : rows) logs += std::log(*row->Counter("speedup"));
  return std::exp(logs / static_cast<double>(rows.size()));
}

bool OnOneThread(const Row* row) {
  static const std::regex kSeveral("/threads:(?!1(/|$))");
  return !std::regex_search(row->name, kSeveral);
}

std::string Interval(const Row& row) {
  const auto low = row.Counter("speedup_low");
  const auto high = row.Counter("speedup_high");
  return low && high ? StrFormat("{} to {}", Ratio(low), Ratio(high)) : "";
}

std::string Caveat(const std::vector<const Row*>& rows) {
  return std::ranges::any_of(rows, &Row::PeerRanSlowKernels)
             ? " (**peer without its vector kernels**)"
             : "";
}

Cells MeanLine(const Group& group, const std::vector<const Row*>& rows, const Targets& targets) {
  const auto speedup = [](const Row* row) { return *row->Counter("speedup"); };
  const Row* lowest = std::ranges::min(rows, {}, speedup);
  // A peer may have no threads, so the mean that is judged sets one thread against one.
  std::vector<const Row*> judged;
  std::vector<const Row*> threaded;
  std::ranges::partition_copy(rows, std::back_inserter(judged), std::back_inserter(threaded),
                              OnOneThread);
  if (judged.empty()) judged.swap(threaded);
  const double mean = GeometricMean(judged);
  std::string goals;
  if (group.least) Append(Judged("mean", *group.least, mean >= *group.least), &goals);
  for (const auto& [counter, least] : targets.OfRow(lowest->name)) {
    if (counter == "speedup") Append(Judged("lowest", least, speedup(lowest) >= least), &goals);
  }
  std::string where = ShortName(lowest->name);
  if (where.starts_with(group.name)) where.erase(0, group.name.size() + 1);
  return {Code(group.name),
          std::to_string(rows.size()),
          Ratio(mean) + Caveat(rows),
          threaded.empty() ? "" : Ratio(GeometricMean(threaded)),
          Ratio(speedup(lowest)),
          Code(where),
          goals};
}

std::string Hardware(const results::ResultFile& file) {
  const report::Setup setup(file);
  std::string text = setup.machine;
  const auto add = [&](const char* before, const char* key) {
    const std::string value = file.Context(key);
    if (!value.empty() && value != "none") text += before + value;
  };
  if (!file.Context("simd_target").empty()) text += ", " + SimdName(file.Context("simd_target"));
  add(", huge pages ", "huge_pages");
  add(", ", "file_system");
  add(" on ", "disk");
  add(", libtorch ", "libtorch_version");
  add(", FBGEMM ", "fbgemm_version");
  add(", TorchRec ", "torchrec_version");
  add(", Python ", "python_version");
  return text;
}

}  // namespace

bool HasSpeedup(const Row& row) {
  return row.status == RowStatus::kMeasured &&
         report::IsPositive(row.Counter("speedup").value_or(0));
}

bool IsTableLine(const std::string& line) {
  return line.starts_with('|') || line.starts_with(kNoRows);
}

std::string RunsTable(std::span<const results::ResultFile> files) {
  std::vector<Cells> lines;
  for (const results::ResultFile& file : files) {
    lines.push_back({Code(file.path.filename()), Code(file.Context("command")),
                     EscapeMarkdown(Hardware(file)), Code(report::ShortCommit(file))});
  }
  return Table({{"File", false}, {"Command", false}, {"Machine", false}, {"Commit", false}}, lines);
}

std::string RowsTable(std::span<const Shown> rows, const std::vector<std::string>& counters,
                      const Targets& targets) {
  std::vector<Column> columns{
      {"Benchmark", false}, {"Time"}, {"Speedup"}, {"95% interval"}, {"Of ceiling"}};
  for (const std::string& counter : counters) columns.push_back({Code(counter)});
  columns.push_back({"Target", false});
  columns.push_back({"Not measured", false});

  std::vector<Cells> lines;
  for (const auto& [row, file] : rows) {
    Cells& cells = lines.emplace_back(columns.size());
    cells[0] = Code(ShortName(row->name)) + (file.empty() ? "" : " in " + Code(file));
    if (row->status != RowStatus::kMeasured) {
      cells.back() = (row->status == RowStatus::kFailed ? "**failed**: " : "skipped: ") +
                     EscapeMarkdown(row->message);
      continue;
    }
    cells[1] = report::Duration(row->real_ns.Typical());
    cells[2] = Ratio(row->Counter("speedup")) + Caveat({row});
    cells[3] = Interval(*row);
    cells[4] = Ratio(row->Counter("of_ceiling"));
    size_t next = 5;
    for (const std::string& name : counters) cells[next++] = Counter(name, row->Counter(name));
    for (const auto& [counter, least] : targets.OfRow(row->name)) {
      const std::string what = counter == "of_ceiling" ? "ceiling" : EscapeMarkdown(counter);
      Append(Judged(what, least, row->Counter(counter).value_or(0) >= least), &cells[next]);
    }
  }
  return Table(columns, lines);
}

std::string MeansTable(std::span<const Shown> rows, const Targets& targets) {
  std::vector<std::pair<Group, std::vector<const Row*>>> groups;
  for (const Shown& shown : rows) {
    const Group group = targets.GroupOf(shown.row->name);
    auto known =
        std::ranges::find(groups, group.name, [](const auto& entry) { return entry.first.name; });
    if (known == groups.end()) known = groups.insert(known, {group, {}});
    known->second.push_back(shown.row);
  }
  std::vector<Cells> lines;
  lines.reserve(groups.size());
  for (const auto& [group, members] : groups) lines.push_back(MeanLine(group, members, targets));
  return Table({{"Group", false},
                {"Benchmarks"},
                {"Mean speedup"},
                {"With more threads"},
                {"Lowest"},
                {"Lowest at", false},
                {"Target", false}},
               lines);
}

}  // namespace recperf::result_tables
