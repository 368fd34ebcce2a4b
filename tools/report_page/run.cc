#include "tools/report_page/run.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <set>

#include "lib/core/text.h"

namespace recperf::report {
namespace {

using results::ResultFile;
using results::Row;

struct Draft {
  std::vector<const ResultFile*> files;
  std::map<std::string_view, const Input*> input_of_row;

  bool Takes(const ResultFile& file, const Input& input) const {
    if (Setup(file) != Setup(*files[0]) || file.Context("commit") != files[0]->Context("commit")) {
      return false;
    }
    return std::ranges::all_of(file.rows, [&](const Row& row) {
      const auto found = input_of_row.find(row.name);
      return found == input_of_row.end() || found->second == &input;
    });
  }
};

Row Pool(const std::vector<const Row*>& processes) {
  Row pooled = **std::ranges::max_element(processes, {}, &Row::status);
  if (processes.size() == 1) return pooled;
  pooled.real_ns = pooled.cpu_ns = {};
  pooled.counters.clear();
  for (const Row* row : processes) {
    if (row->status != results::RowStatus::kMeasured) continue;
    pooled.real_ns.samples.push_back(row->real_ns.Typical());
    pooled.cpu_ns.samples.push_back(row->cpu_ns.Typical());
    for (const auto& [name, series] : row->counters) {
      pooled.counters[name].samples.push_back(series.Typical());
    }
  }
  return pooled;
}

Run Finish(const Draft& draft) {
  std::map<std::pair<std::string_view, int>, size_t> positions;
  std::vector<std::vector<const Row*>> rows;
  for (const ResultFile* file : draft.files) {
    for (const Row& row : file->rows) {
      const auto [at, is_new] = positions.try_emplace({row.name, row.occurrence}, rows.size());
      if (is_new) rows.emplace_back();
      rows[at->second].push_back(&row);
    }
  }
  Run run{draft.files};
  std::ranges::transform(rows, std::back_inserter(run.rows), Pool);
  return run;
}

std::string JoinFilled(std::initializer_list<std::string> parts, const char* separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!part.empty()) text += (text.empty() ? "" : separator) + part;
  }
  return text;
}

std::string Around(const char* before, const std::string& value, const char* after) {
  return value.empty() || value == "none" ? "" : before + value + after;
}

}  // namespace

std::vector<Run> JoinRuns(std::span<const Input> inputs) {
  std::vector<Draft> drafts;
  for (const Input& input : inputs) {
    for (const ResultFile& file : input) {
      auto draft =
          std::ranges::find_if(drafts, [&](const Draft& d) { return d.Takes(file, input); });
      if (draft == drafts.end()) draft = drafts.emplace(draft);
      draft->files.push_back(&file);
      for (const Row& row : file.rows) draft->input_of_row[row.name] = &input;
    }
  }
  std::vector<Run> runs(drafts.size());
  std::ranges::transform(drafts, runs.begin(), Finish);
  return runs;
}

bool HaveARowInCommon(const Input& first, const Input& second) {
  std::set<std::string_view> names;
  for (const ResultFile& file : first) {
    for (const Row& row : file.rows) names.insert(row.name);
  }
  return std::ranges::any_of(second, [&](const ResultFile& file) {
    return std::ranges::any_of(file.rows, [&](const Row& row) { return names.contains(row.name); });
  });
}

std::string ShortPath(const ResultFile& file, size_t files) {
  const std::filesystem::path folder = file.path.lexically_normal().parent_path().filename();
  if (files > 1) return StrFormat("{} ({} files)", folder.string(), files);
  return (folder / file.path.filename()).string();
}

Setup::Setup(const results::ResultFile& file)
    : caches(file.Context("caches")),
      libtorch(Around("libtorch ", file.Context("libtorch_version"), "")) {
  const std::string cpus = file.Context("num_cpus");
  machine = JoinFilled({file.Context("cpu_model"), Around("", cpus, cpus == "1" ? " CPU" : " CPUs"),
                        Around("", file.Context("gpu_model"), "")},
                       ", ");
  const std::string mode = file.Context("build_mode");
  build = JoinFilled(
      {mode.empty() ? Around("", file.Context("library_build_type"), " library") : mode + " build",
       Around("", file.Context("preset"), " preset")},
      ", ");
}

std::string Setup::Describe() const {
  const std::string text = JoinFilled({machine, build, libtorch}, " · ");
  return text.empty() ? "machine not recorded" : text;
}

std::string Setup::ChangeFrom(const Setup& before) const {
  return JoinFilled(
      {machine != before.machine || caches != before.caches ? "machine" : "",
       build != before.build ? "build" : "", libtorch != before.libtorch ? "libtorch" : ""},
      ", ");
}

std::string ShortCommit(const results::ResultFile& file) {
  std::string commit = file.Context("commit");
  const size_t digits = std::min(commit.find_first_not_of("0123456789abcdef"), commit.size());
  if (digits > 7) commit.erase(7, digits - 7);
  return commit == "unknown" ? "" : commit;
}

}  // namespace recperf::report
