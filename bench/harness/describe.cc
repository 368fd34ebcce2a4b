#include "bench/harness/describe.h"

#include <cuda_runtime_api.h>
#include <hwy/base.h>
#include <rocksdb/version.h>

#include <thread>
#include <utility>

#include "bench/harness/libtorch.h"
#include "bench/harness/machine.h"
#include "lib/core/huge_pages.h"
#include "lib/core/text.h"
#include "lib/launch/runtime_info.h"
#include "lib/support/units.h"

namespace recperf::bench {
namespace {

#if defined(__SANITIZE_ADDRESS__)
constexpr std::string_view kBuildMode = "asan";
#elif defined(__SANITIZE_THREAD__)
constexpr std::string_view kBuildMode = "tsan";
#elif defined(__OPTIMIZE__) && defined(NDEBUG)
constexpr std::string_view kBuildMode = "opt";
#else
constexpr std::string_view kBuildMode = "dbg";
#endif

std::map<std::string, std::string> ContextOf(const Options& options, bool uses_gpu) {
  return {
      {"recperf_format", "1"},
      {"baselines_version", "2"},
      {"commit", kCommit},
      {"commit_time", kCommitTime},
      {"build_mode", std::string(kBuildMode)},
      {"compiler", "gcc " __VERSION__},
      {"preset", options.full ? "full" : "quick"},
      {"seed", std::to_string(options.seed)},
      {"baselines", options.baselines ? "on" : "off"},
      {"device", options.gpu < 0 ? "cpu" : StrFormat("cuda:{}", options.gpu)},
      {"cpu_model", CpuModel()},
      {"gpu_model", uses_gpu ? GpuName(options.gpu) : "none"},
      {"simd_target", SimdTarget()},
      {"torch_threads", std::to_string(options.threads)},
      {"numa_node", NumaNodes()},
      {"huge_pages", HugePagesAvailable() ? "on" : "off"},
      {"file_system", "none"},
      {"disk", "none"},
      {"libtorch_version", LibtorchVersion()},
      {"rocksdb_version", StrFormat("{}.{}.{}", ROCKSDB_MAJOR, ROCKSDB_MINOR, ROCKSDB_PATCH)},
      {"highway_version", StrFormat("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH)},
      {"cuda_version", StrFormat("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10)},
  };
}

std::vector<std::string> WarningsOf(const Options& options, const std::string& numa_nodes) {
  std::vector<std::string> warnings;
  if (kBuildMode != "opt")
    warnings.push_back(StrFormat("this is a {} build; its times mean little", kBuildMode));
  if (options.gpu >= 0) {
    const std::string reason = WhyNoGpu(options.gpu);
    if (!reason.empty()) warnings.push_back("every benchmark will be skipped: " + reason);
  } else if (const std::vector<std::string> gpus = InstalledGpus(); !gpus.empty()) {
    warnings.push_back("this machine has a GPU that this run does not use (" + gpus.front() +
                       "); see --device");
  }
  if (numa_nodes.find(',') != std::string::npos) {
    warnings.emplace_back("the run may move between NUMA nodes; pin it with numactl -N 0 -m 0");
  }
  if (std::cmp_greater(options.threads, std::thread::hardware_concurrency())) {
    warnings.push_back(StrFormat("--threads={} exceeds the {} CPUs here", options.threads,
                                 std::thread::hardware_concurrency()));
  }
  return warnings;
}

}  // namespace

Description DescribeRun(const Options& options) {
  const bool uses_gpu = options.gpu >= 0 && WhyNoGpu(options.gpu).empty();
  Description description{ContextOf(options, uses_gpu)};
  auto& context = description.context;
  description.warnings = WarningsOf(options, context["numa_node"]);
  description.lines = {
      StrFormat("recperf {:.10}{}: {} preset, libtorch {}, {} build", context["commit"],
                context["commit"].ends_with("-dirty") ? "+changes" : "", context["preset"],
                context["libtorch_version"], kBuildMode),
      StrFormat("device  {}: {}, {}, {} thread{}", context["device"],
                uses_gpu ? context["gpu_model"] : context["cpu_model"],
                SimdName(context["simd_target"]), options.threads, options.threads == 1 ? "" : "s"),
      StrFormat("memory  NUMA node {}, huge pages {}", context["numa_node"], context["huge_pages"]),
  };
  for (const auto& [rank, family] : Families()) family->Describe(description);
  for (const auto& [setting, value] : description.workload) context["workload." + setting] = value;
  return description;
}

}  // namespace recperf::bench
