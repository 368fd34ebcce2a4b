#include "tools/gate/compare/conditions.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <set>

#include "lib/core/text.h"

namespace recperf::comparison {
namespace {

using results::ResultFile;
using verdict::Metric;

std::set<std::string> Values(std::span<const ResultFile> files, const char* key) {
  std::set<std::string> values;
  for (const ResultFile& file : files) values.insert(file.Context(key));
  values.erase("");
  return values;
}

std::string Join(const std::set<std::string>& values) {
  std::string text;
  for (const std::string& value : values) text += (text.empty() ? "" : " and ") + value;
  return text.empty() ? "not recorded" : text;
}

// A setting that only one side records cannot differ: that side is older, or another program's.
std::vector<std::string> WorkloadDifferences(std::span<const ResultFile> base,
                                             std::span<const ResultFile> next) {
  const auto collect = [](std::span<const ResultFile> files) {
    std::map<std::string, std::set<std::string>> settings;
    for (const ResultFile& file : files) {
      for (const auto& [setting, value] : file.Workload()) settings[setting].insert(value);
    }
    return settings;
  };
  auto in_next = collect(next);
  std::vector<std::string> lines;
  for (const auto& [setting, before] : collect(base)) {
    const std::set<std::string>& after = in_next[setting];
    if (after.empty() || (before.size() == 1 && before == after)) continue;
    lines.push_back(StrFormat("the workloads differ: {} is {} in BASE, {} in NEW", setting,
                              Join(before), Join(after)));
  }
  return lines;
}

bool RecordsWorkload(std::span<const ResultFile> files) {
  return std::ranges::any_of(files, [](const ResultFile& f) { return !f.Workload().empty(); });
}

}  // namespace

Conditions CompareConditions(std::span<const ResultFile> base, std::span<const ResultFile> next,
                             Metric metric) {
  Conditions conditions;
  const auto check = [&](std::initializer_list<const char*> keys, std::vector<std::string>* found) {
    for (const char* key : keys) {
      const std::set<std::string> before = Values(base, key);
      const std::set<std::string> after = Values(next, key);
      if (before.size() <= 1 && before == after) continue;
      const bool one_sided = before.size() + after.size() == 1;
      if (one_sided && (metric == Metric::kCountersOnly || found == &conditions.warnings)) continue;
      std::string line = StrFormat("{} is {} in BASE, {} in NEW", key, Join(before), Join(after));
      // Written out, caches fill a screen.
      if (key == std::string_view("caches") && !one_sided) line = "the caches differ";
      (one_sided ? conditions.warnings : *found).push_back(std::move(line));
    }
  };

  conditions.other_workload = WorkloadDifferences(base, next);
  if (RecordsWorkload(base) != RecordsWorkload(next)) {
    conditions.warnings.push_back(
        StrFormat("{} records no workload, so make sure that it ran with the same flags",
                  RecordsWorkload(base) ? "NEW" : "BASE"));
  }
  check({"preset", "device"}, &conditions.against_counters);
  conditions.against_metric = conditions.against_counters;
  check({"seed"}, &conditions.against_counters);
  if (metric == Metric::kCountersOnly) return conditions;

  check({"library_build_type", "build_mode", "num_cpus", "caches", "cpu_model", "gpu_model"},
        &conditions.against_metric);
  check({"libtorch_version"},
        metric == Metric::kSpeedup ? &conditions.against_metric : &conditions.warnings);
  if (metric == Metric::kSpeedup) {
    check({"baselines_version", "fbgemm_vector_kernels"}, &conditions.against_metric);
  }
  check({"disk", "file_system"}, &conditions.against_disk);
  check({"torch_threads", "simd_target", "huge_pages", "compiler", "rocksdb_version",
         "highway_version", "cuda_version", "baselines"},
        &conditions.warnings);
  return conditions;
}

}  // namespace recperf::comparison
