#include "tools/report_page/history.h"

#include <algorithm>
#include <ctime>
#include <optional>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/report_page/units.h"

namespace recperf::report {
namespace {

namespace fs = std::filesystem;
using results::ResultFile;
using Time = std::optional<int64_t>;

Time CommitTime(const ResultFile* file) {
  const Time seconds = ParseNumber<int64_t>(file->Context("commit_time"));
  return seconds > 0 ? seconds : std::nullopt;
}

Time RunTime(const ResultFile* file) {
  // Google Benchmark wrote the last form before version 1.5.1.
  for (const char* format : {"%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S"}) {
    std::tm time{};
    if (strptime(file->Context("date").c_str(), format, &time) == nullptr) continue;
    const int64_t offset = time.tm_gmtoff;
    return timegm(&time) - offset;
  }
  return std::nullopt;
}

// Sorts only if every file has the time, and says whether it did.
bool SortBy(Time (*time)(const ResultFile*), std::vector<const ResultFile*>& files) {
  if (!std::ranges::all_of(files, &Time::has_value, time)) return false;
  std::ranges::stable_sort(files, {}, time);
  return true;
}

// Returns what the order goes by. The later sort wins, and the earlier ones break its ties.
std::string SortOldestFirst(std::vector<const ResultFile*>& files) {
  std::ranges::sort(files, {}, &ResultFile::path);
  const bool dated = SortBy(RunTime, files);
  if (SortBy(CommitTime, files)) return "commit time";
  return dated ? "date of the run" : "file name";
}

std::string CommitLabel(const ResultFile& file) {
  if (!ShortCommit(file).empty()) return ShortCommit(file);
  return file.path.stem().string();
}

TrendLine& LineFor(Trend& trend, size_t setup, const ResultFile& file, bool uses_disk) {
  const std::string disk =
      uses_disk ? file.Context("disk") + " " + file.Context("file_system") : "";
  const auto workload = file.Workload();
  for (TrendLine& line : trend.lines) {
    if (line.setup == setup && line.disk == disk && line.workload == workload) return line;
  }
  return trend.lines.emplace_back(TrendLine{setup, disk, workload});
}

std::vector<fs::path> ListJsonFiles(const fs::path& folder) {
  std::vector<fs::path> paths;
  try {
    for (fs::recursive_directory_iterator entry(folder); entry != fs::end(entry); ++entry) {
      const fs::path& path = entry->path();
      if (path.filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if ((path.extension() == ".json" || path.extension() == ".JSON") &&
                 !entry->is_directory() && !entry->is_other()) {
        paths.push_back(path);
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw InputError(
        StrFormat("cannot list the folder {}: {}", folder.string(), error.code().message()));
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

History BuildHistory(std::vector<const ResultFile*> files, verdict::Metric metric) {
  History history{.order = SortOldestFirst(files)};
  std::map<std::string, size_t> commits;
  std::map<std::pair<std::string_view, int>, size_t> trends;
  for (const ResultFile* file : files) {
    const std::string key =
        ShortCommit(*file).empty() ? file->path.string() : file->Context("commit");
    const auto [commit, new_commit] = commits.try_emplace(key, history.commits.size());
    if (new_commit) history.commits.push_back(CommitLabel(*file));
    const size_t setup = std::ranges::find(history.setups, Setup(*file)) - history.setups.begin();
    if (setup == history.setups.size()) history.setups.emplace_back(*file);

    for (const results::Row& row : file->rows) {
      const double value = metric == verdict::Metric::kSpeedup ? row.Counter("speedup").value_or(0)
                                                               : row.real_ns.Typical();
      if (row.status != results::RowStatus::kMeasured || !IsPositive(value)) continue;
      const auto [at, is_new] = trends.try_emplace({row.name, row.occurrence}, trends.size());
      if (is_new) history.trends.push_back({row.name, row.occurrence});
      LineFor(history.trends[at->second], setup, *file, row.UsesDisk())
          .values[commit->second]
          .push_back(value);
    }
  }
  return history;
}

std::vector<ResultFile> ReadHistory(const fs::path& folder, std::vector<std::string>* warnings) {
  std::vector<ResultFile> files;
  std::string last_fault = "it has no *.json file";
  for (const fs::path& path : ListJsonFiles(folder)) {
    try {
      files.push_back(results::ReadResultFile(path));
    } catch (const InputError& error) {
      last_fault = error.what();
      warnings->push_back("left out of the history: " + last_fault);
    }
  }
  if (files.empty()) {
    throw InputError(StrFormat("no usable result in {}: {}", folder.string(), last_fault));
  }
  return files;
}

}  // namespace recperf::report
