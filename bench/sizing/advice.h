// The text that ends a run of --model: the model at full size, and what to set.

#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "bench/sizing/estimate.h"

namespace recperf::bench {

inline constexpr char kPlanHeader[] = "store    offload    cache";
// The cells below that header.
std::string PlanCells(const SsdPlan& plan);

std::string EstimateTable(std::span<const Estimate> estimates);

// `memory_bytes` is what the tables may take, and `ssd_dir` the folder that was measured.
std::string AdviceText(const Model& model, std::span<const Estimate> estimates,
                       int64_t memory_bytes, const std::filesystem::path& ssd_dir);

}  // namespace recperf::bench
