// The flags that set up the SSD TBE for a user's own model, and the plans that they give.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/harness/family.h"
#include "bench/tbe_rows/model.h"
#include "bench/tbe_rows/ssd_plan.h"

namespace recperf::bench {

// Methods throw InputError for unusable flags.
class UserPlans {
 public:
  void AddFlags(Flags& flags);

  // Whether any flag but --store and --scale was given.
  bool Given() const;

  // Those of --store; `otherwise` without it.
  std::vector<StoreKind> Stores(const std::vector<StoreKind>& otherwise) const;
  // Those of --cache-share or --cache-gb, for a model at its full size.
  std::vector<double> CacheShares(const Model& model, const std::vector<double>& otherwise) const;
  // The rest of the settings.
  SsdPlan Plan() const;

  std::optional<double> scale() const;
  std::optional<double> steps_per_day() const;
  // That of --memory-gb, or else what this machine has free.
  int64_t memory_bytes() const;

 private:
  const Flags* flags_ = nullptr;
  std::vector<std::string> stores_;
  std::vector<std::string> cache_shares_;
  std::vector<std::string> cache_gigabytes_;
  SsdPlan plan_;
  std::string policy_ = "frequency";
  int64_t warm_up_steps_ = 0;
  double scale_ = 1;
  double steps_per_day_ = 0;
  double memory_gigabytes_ = 0;
};

// For Description::workload. It leaves out what the benchmarks' names say, and the cache's size.
std::map<std::string, std::string> WorkloadOf(const ModelSpec& full_size, double scale,
                                              const SsdPlan& plan);

}  // namespace recperf::bench
