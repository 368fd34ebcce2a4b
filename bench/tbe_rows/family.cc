// The tbe, store and ssd_tbe benchmarks: those of the preset, or those of the user's own model.

#include "bench/harness/family.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "bench/harness/machine.h"
#include "bench/sizing/model_report.h"
#include "bench/sizing/user_model.h"
#include "bench/sizing/user_plans.h"
#include "bench/tbe_rows/row_list.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

fs::path DefaultSsdDir() {
  for (const auto& [variable, below] :
       {std::pair{"XDG_CACHE_HOME", "recperf/ssd"}, std::pair{"HOME", ".cache/recperf/ssd"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  throw InputError("HOME is not set, so there is no cache folder for the stores; pass --ssd-dir");
}

fs::path UsableFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error || access(folder.c_str(), W_OK | X_OK) != 0) {
    throw InputError(StrFormat("cannot use {} as --ssd-dir: {}", folder.string(),
                               error ? error.message() : std::strerror(errno)));
  }
  return fs::canonical(folder);
}

class TbeFamily : public Family {
 public:
  void AddFlags(Flags& flags) override {
    flags.Add("--ssd-dir,--ssd-prefix", &ssd_dir_,
              "tbe: a folder on the disk to measure; by default in the user's cache folder");
    flags.Add("--keep-store", &keep_store_,
              "tbe: keep filled stores there, and use those of earlier runs");
    flags
        .Add("--stored-rows", &stored_rows_,
             "tbe: the rows of the preset's stores and cold steps, instead of 500k or 2M")
        .InRange(0, 1e10);
    model_.AddFlags(flags);
    plans_.AddFlags(flags);
  }

  void AddRows(const Options& options, RowList& rows) override {
    filled_.emplace(UsableFolder(ssd_dir_.empty() ? DefaultSsdDir() : ssd_dir_), keep_store_);
    RowAdder adder(options, *filled_, rows);
    const std::vector<StoreKind> stores = plans_.Stores({StoreKind::kRocksDb, StoreKind::kDirect});
    const std::string kind = model_.Kind();
    if (stored_rows_ > 0 && (!kind.empty() || plans_.Given()))
      throw InputError("--stored-rows is for the preset; your own model takes --num-embeddings");
    if (stored_rows_ > 0) workload_["stored-rows"] = std::to_string(stored_rows_);
    if (kind == "model") {
      AddModelRows(options, adder);
    } else if (!kind.empty() || plans_.Given()) {
      AddUserRows(kind.empty() ? "custom" : kind, options, stores, adder);
    } else {
      scale_ = plans_.scale().value_or(1);
      adder.AddPreset(stores, scale_, stored_rows_);
    }
  }

  void Describe(Description& description) override {
    const fs::path& folder = filled_->ssd_dir();
    const Disk disk = DiskBehind(folder);
    const IoSupport& io = filled_->io();
    description.context["file_system"] = disk.file_system;
    description.context["disk"] = disk.device;
    description.context["direct_io"] = io.direct_io ? "on" : "off";
    description.context["io_uring"] = io.io_uring ? "on" : "off";
    description.workload.insert(workload_.begin(), workload_.end());
    std::vector<std::string>& lines = description.lines;
    lines.push_back(StrFormat("disk    {} on {}, {} GiB free, in {}", disk.file_system, disk.device,
                              fs::space(folder).available >> 30, folder.string()));
    if (keep_store_) lines.emplace_back("        filled stores stay there, as recperf-kept-*");
    lines.insert(lines.end(), model_.lines().begin(), model_.lines().end());

    std::vector<std::string>& warnings = description.warnings;
    if (!disk.warning.empty()) warnings.push_back(disk.warning + "; choose another --ssd-dir");
    if (!io.direct_io) {
      warnings.emplace_back("--ssd-dir has no direct I/O, so stores use the page cache");
    }
    if (!io.io_uring)
      warnings.emplace_back("there is no io_uring here, so stores read with threads");
    if (scale_ < 1) {
      description.context["scale"] = StrFormat("{:.3g}", scale_);
      warnings.push_back(StrFormat(
          "this run is SCALED DOWN to {:.3g}% of the tables' rows; see --scale", 100 * scale_));
    }
  }

  std::string Summary() override { return report_ ? report_->Text() : ""; }

 private:
  static std::vector<SsdPlan> Crossed(SsdPlan plan, const std::vector<StoreKind>& stores,
                                      const std::vector<double>& shares) {
    std::vector<SsdPlan> plans;
    for (const StoreKind store : stores) {
      for (const bool offloading : {true, false}) {
        for (const double share : shares) {
          plan.store = store;
          plan.offloading = offloading;
          plan.cache_share = share;
          plans.push_back(plan);
        }
      }
    }
    return plans;
  }

  static std::string CacheSuffix(const SsdPlan& plan) {
    return StrFormat("/cache:{:.4g}", plan.cache_share);
  }

  ModelSpec Scaled(const ModelSpec& full, double otherwise) {
    ModelSpec spec = ScaledDown(full, plans_.scale().value_or(otherwise));
    scale_ = spec.scale;
    workload_ = WorkloadOf(full, scale_, plans_.Plan());
    return spec;
  }

  void AddUserRows(const std::string& name, const Options& options,
                   const std::vector<StoreKind>& stores, RowAdder& adder) {
    const ModelSpec full = model_.Build(options);
    const ModelSpec spec = Scaled(full, 1);
    adder.AddDense("lookup/" + name, spec, DenseJob::kLookup);
    adder.AddDense("train/" + name, spec, DenseJob::kTrain);
    const std::vector<double> shares =
        plans_.CacheShares(BuildModel(full), {SsdPlan().cache_share});
    if (shares.size() == 1) workload_["cache-share"] = StrFormat("{:.6g}", shares[0]);
    for (const SsdPlan& plan : Crossed(plans_.Plan(), stores, shares)) {
      adder.AddStep(name, spec, plan, shares.size() > 1 ? CacheSuffix(plan) : "");
    }
  }

  void AddModelRows(const Options& options, RowAdder& adder) {
    const ModelSpec full = model_.Build(options);
    const Model model = BuildModel(full);
    // Each benchmark rewrites its store twice, so this bounds the time.
    const double most_bytes = options.full ? 2e9 : 256e6;
    const auto bytes = static_cast<double>(FootprintOf(model.config, OurConfig(model, {})).data);
    const ModelSpec spec = Scaled(full, std::min(most_bytes / bytes, 1.0));

    SsdPlan plan = plans_.Plan();
    plan.phase = Phase::kSteady;
    plan.baseline = plan.ceiling = false;
    report_.emplace(
        full, BuildModel(spec),
        ModelReport::Settings{.plans = Crossed(plan, plans_.Stores({StoreKind::kRocksDb}),
                                               plans_.CacheShares(model, {0.01, 0.05, 0.2})),
                              .cache_shares = plans_.CacheShares(
                                  model, {0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1}),
                              .steps_per_day = plans_.steps_per_day(),
                              .memory_bytes = plans_.memory_bytes(),
                              .store_bytes = static_cast<int64_t>(most_bytes),
                              .ssd_dir = filled_->ssd_dir()});
    for (size_t i = 0; i < report_->plans().size(); ++i) {
      adder.AddStep("model", spec, report_->plans()[i], CacheSuffix(report_->plans()[i]),
                    [this, i](const StepResult& result, Counters& counters) {
                      report_->Record(i, result, counters);
                    });
    }
  }

  fs::path ssd_dir_;
  bool keep_store_ = false;
  UserModel model_;
  UserPlans plans_;
  std::optional<FilledStores> filled_;
  std::optional<ModelReport> report_;
  double scale_ = 1;
  int64_t stored_rows_ = 0;
  std::map<std::string, std::string> workload_;
};

const RegisterFamily<TbeFamily> kRegistered(2);

}  // namespace
}  // namespace recperf::bench
