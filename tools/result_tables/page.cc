#include "tools/result_tables/page.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/result_tables/tables.h"

namespace recperf::result_tables {
namespace {

constexpr std::string_view kOpen = "<!-- table:";
constexpr std::string_view kClose = "-->";
constexpr std::string_view kEnd = "<!-- end -->";

// Prose, and the table that follows it. The last section has no marker.
struct Section {
  std::string prose;
  std::vector<std::string> marker;
  std::string table;
};

std::vector<std::string> ReadMarker(const std::string& line) {
  std::istringstream text(line.substr(kOpen.size()));
  std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
  const bool closed = words.size() > 1 && words.back() == kClose;
  if (closed) words.pop_back();
  if (!closed || !((words[0] == "rows" && words.size() > 1) ||
                   ((words[0] == "runs" || words[0] == "means") && words.size() == 2) ||
                   (words[0] == "rest" && words.size() == 1))) {
    throw InputError(StrFormat(
        "the marker '{}' is not 'runs MACHINE', 'rows REGEX [COUNTER...]', 'means REGEX' or 'rest'",
        line));
  }
  return words;
}

std::vector<Section> Split(const std::string& page) {
  std::vector<Section> sections(1);
  std::istringstream lines(page);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(kOpen)) {
      sections.back().prose += line + "\n";
      continue;
    }
    sections.back().marker = ReadMarker(line);
    // Dropping anything but a table would lose prose where an end marker is missing.
    for (std::string old; !old.starts_with(kEnd);) {
      if (!std::getline(lines, old) || !(old.starts_with(kEnd) || IsTableLine(old))) {
        throw InputError(StrFormat("'{}' must be followed by its table and '{}'", line, kEnd));
      }
    }
    sections.emplace_back();
  }
  return sections;
}

Section& TheOnly(const std::string& kind, std::vector<Section>& sections) {
  const auto is = [&](const Section& section) {
    return !section.marker.empty() && section.marker[0] == kind;
  };
  if (std::ranges::count_if(sections, is) != 1)
    throw InputError(StrFormat("the page needs exactly one '{}' table", kind));
  return *std::ranges::find_if(sections, is);
}

std::vector<Shown> AllRows(const std::vector<results::ResultFile>& files) {
  std::map<std::string, int> uses;
  for (const results::ResultFile& file : files) {
    for (const results::Row& row : file.rows) ++uses[row.name];
  }
  std::vector<Shown> rows;
  for (const results::ResultFile& file : files) {
    for (const results::Row& row : file.rows)
      rows.push_back({&row, uses[row.name] > 1 ? file.path.filename() : ""});
  }
  return rows;
}

std::vector<Shown> Matching(std::vector<Shown> rows, const std::string& pattern) {
  try {
    const std::regex wanted(pattern);
    std::erase_if(rows,
                  [&](const Shown& one) { return !std::regex_search(one.row->name, wanted); });
  } catch (const std::regex_error& error) {
    throw InputError(StrFormat("'{}' is a bad expression: {}", pattern, error.what()));
  }
  return rows;
}

}  // namespace

std::string FillPage(const std::string& page, const std::filesystem::path& results,
                     const std::string& machine, const Targets& targets) {
  std::vector<Section> sections = Split(page);
  Section& runs = TheOnly("runs", sections);
  Section& rest = TheOnly("rest", sections);
  if (!machine.empty()) runs.marker[1] = machine;
  if (!std::regex_match(runs.marker[1], std::regex("[A-Za-z0-9][A-Za-z0-9._-]*"))) {
    throw InputError(StrFormat("the machine's name '{}' may have only letters, digits and . _ -",
                               runs.marker[1]));
  }
  const std::vector<results::ResultFile> files = results::ReadResults(results / runs.marker[1]);
  runs.table = RunsTable(files);

  std::vector<Shown> all = AllRows(files);
  std::set<const results::Row*> listed;
  std::set<const results::Row*> averaged;
  for (auto& [prose, marker, table] : sections) {
    if (marker.empty() || (marker[0] != "rows" && marker[0] != "means")) continue;
    const bool means = marker[0] == "means";
    std::vector<Shown> rows = Matching(all, marker[1]);
    std::erase_if(rows, [&](const Shown& one) {
      return means ? !HasSpeedup(*one.row) : listed.contains(one.row);
    });
    for (const Shown& one : rows) (means ? averaged : listed).insert(one.row);
    table = means ? MeansTable(rows, targets)
                  : RowsTable(rows, {marker.begin() + 2, marker.end()}, targets);
  }
  std::erase_if(all, [&](const Shown& one) {
    return listed.contains(one.row) || averaged.contains(one.row);
  });
  rest.table = all.empty() ? "" : RowsTable(all, {}, targets);

  std::string filled;
  for (const auto& [prose, marker, table] : sections) {
    filled += prose;
    if (marker.empty()) continue;
    filled += kOpen;
    for (const std::string& word : marker) filled += " " + word;
    filled += StrFormat(" {}\n{}{}\n", kClose, table, kEnd);
  }
  return filled;
}

}  // namespace recperf::result_tables
