#include "bench/harness/gpu_row.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

#include "bench/harness/gpu_clock.h"
#include "bench/harness/trial.h"
#include "lib/core/text.h"
#include "lib/support/statistics.h"

namespace recperf::bench {
namespace {

class GpuRow : public Row {
 public:
  GpuRow(std::unique_ptr<Row> row, int gpu, bool hold, const std::vector<int>& other_gpus,
         std::vector<OtherWay> others)
      : row_(std::move(row)),
        others_(std::move(others)),
        clock_(gpu, other_gpus),
        // A profiler may serialise launches, which a held stream would deadlock.
        hold_(hold && !profiled_ && row_->Info().block == 0) {}

  RowInfo Info() const override {
    RowInfo info = row_->Info();
    info.ours += info.ours.empty() ? "" : ", ";
    info.ours += hold_ ? "cold L2, launch time left out" : "cold L2, launch time included";
    if (info.block == 0) info.samples = 200;
    if (baseline_ && !others_.empty()) {
      info.baseline = StrFormat(
          "{} (the fastest of {} ways)",
          baseline_->other != nullptr ? baseline_->other->name : info.baseline, others_.size() + 1);
    }
    return info;
  }

  void Check() override {
    row_->Check();
    const RowInfo info = row_->Info();
    if (info.block > 0) return;
    std::vector<Way> ways = info.baseline.empty() ? std::vector<Way>() : BaselineWays();
    ways.push_back({Side::kOurs});
    if (!info.ceiling.empty()) ways.push_back({Side::kCeiling});
    for (const Way& way : ways) {
      // Loading a kernel or growing the allocator waits for the GPU, so the first run is not held.
      row_->Prepare(way.side, 2);
      Run(way, 1);
      if (!clock_.Sample(hold_, [&] { Run(way, 1); })) hold_ = false;
    }
  }

  Counters Count() override { return row_->Count(); }
  // On the host's clock, which suits the benchmarks that have defaults here: they drain their
  // blocks.
  std::optional<double> TimeDefaults(int64_t iterations) override {
    return row_->TimeDefaults(iterations);
  }

  void Prepare(Side side, int64_t iterations) override {
    if (side == Side::kBaseline && !baseline_) {
      const std::vector<Way> ways = BaselineWays();
      baseline_ = ways[ways.size() == 1 ? 0 : Fastest(Survey(ways), &Times::gpu)];
    }
    row_->Prepare(side, iterations);
  }

  void Run(Side side, int64_t iterations) override { Run(WayOf(side), iterations); }

  double Time(Side side, int64_t iterations) override {
    if (row_->Info().block > 0) {
      clock_.FlushCaches();
      return row_->Time(side, iterations);
    }
    Launches& launches = launches_[static_cast<size_t>(side)];
    double seconds = 0;
    for (int64_t i = 0; i < iterations; ++i) {
      seconds += Sample([&] {
        const double start = SteadySeconds();
        Run(side, 1);
        launches.seconds += SteadySeconds() - start;
        ++launches.count;
      });
    }
    return seconds;
  }

  Counters Report() override {
    Counters counters = row_->Report();
    const std::array launches = std::exchange(launches_, {});
    const Launches& ours = launches[static_cast<size_t>(Side::kOurs)];
    const Launches& baseline = launches[static_cast<size_t>(Side::kBaseline)];
    if (ours.count == 0) return counters;
    counters["launch_seconds"] = ours.seconds / ours.count;
    if (baseline.count > 0) counters["baseline_launch_seconds"] = baseline.seconds / baseline.count;
    // A profile would show these calls as part of the benchmark.
    if (!profiled_) AddWallTimes(baseline.count > 0, counters);
    return counters;
  }

 private:
  struct Launches {
    double seconds = 0;
    double count = 0;
  };

  struct Way {
    Side side;
    const OtherWay* other = nullptr;  // null for the benchmark's own
  };

  // Medians, of one iteration.
  struct Times {
    double gpu;
    double wall;
  };

  static size_t Fastest(const std::vector<Times>& times, double Times::* clock) {
    return std::ranges::min_element(times, {}, clock) - times.begin();
  }

  std::vector<Way> BaselineWays() const {
    std::vector<Way> ways{{Side::kBaseline}};
    for (const OtherWay& other : others_) ways.push_back({Side::kBaseline, &other});
    return ways;
  }

  Way WayOf(Side side) const {
    return side == Side::kBaseline && baseline_ ? *baseline_ : Way{side};
  }

  void Run(const Way& way, int64_t iterations) {
    if (way.other == nullptr) return row_->Run(way.side, iterations);
    for (int64_t i = 0; i < iterations; ++i) way.other->run();
  }

  double Sample(const std::function<void()>& work) {
    const std::optional<double> seconds = clock_.Sample(hold_, work);
    Require(seconds.has_value(), "the work waited for a held stream; rerun with --gpu-hold=off");
    return *seconds;
  }

  double WallSeconds(const Way& way, int64_t calls) {
    row_->Prepare(way.side, calls);
    return clock_.WallSeconds([&] { Run(way, calls); }) / static_cast<double>(calls);
  }

  // The ways take turns. Each burst of calls lasts about 3 ms, which hides the wait at its end.
  std::vector<Times> Survey(const std::vector<Way>& ways) {
    constexpr int kRounds = 7;
    std::vector<std::vector<double>> gpu(ways.size());
    std::vector<std::vector<double>> wall(ways.size());
    for (int round = 0; round < kRounds; ++round) {
      for (size_t i = 0; i < ways.size(); ++i) {
        row_->Prepare(ways[i].side, 1);
        gpu[i].push_back(Sample([&] { Run(ways[i], 1); }));
        const double each = wall[i].empty() ? WallSeconds(ways[i], 1) : wall[i].back();
        wall[i].push_back(WallSeconds(ways[i], std::llround(std::clamp(3e-3 / each, 3.0, 300.0))));
      }
    }
    std::vector<Times> times(ways.size());
    for (size_t i = 0; i < ways.size(); ++i)
      times[i] = {stats::Median(gpu[i]), stats::Median(wall[i])};
    return times;
  }

  void AddWallTimes(bool with_baseline, Counters& counters) {
    std::vector<Way> ways = with_baseline ? BaselineWays() : std::vector<Way>();
    ways.push_back({Side::kOurs});
    std::vector<Times> times = Survey(ways);
    const Times ours = times.back();
    times.pop_back();
    counters["wall_seconds"] = ours.wall;
    if (!with_baseline) return;
    const double best = counters["baseline_wall_seconds"] =
        times[Fastest(times, &Times::wall)].wall;
    if (row_->Info().baseline == kNothingToDo) return;
    counters["wall_speedup"] = best / ours.wall;
    for (size_t i = 0; i < times.size(); ++i) {
      if (ways[i].other == nullptr || ways[i].other->counter.empty()) continue;
      counters["speedup_over_" + ways[i].other->counter] = times[i].gpu / ours.gpu;
      counters["wall_speedup_over_" + ways[i].other->counter] = times[i].wall / ours.wall;
    }
  }

  const std::unique_ptr<Row> row_;
  const std::vector<OtherWay> others_;
  GpuClock clock_;
  const bool profiled_ = std::getenv("NVTX_INJECTION64_PATH") != nullptr;
  bool hold_;
  std::optional<Way> baseline_;
  std::array<Launches, 3> launches_;
};

}  // namespace

std::unique_ptr<Row> OnGpu(std::unique_ptr<Row> row, int gpu, bool hold,
                           const std::vector<int>& other_gpus, std::vector<OtherWay> others) {
  return std::make_unique<GpuRow>(std::move(row), gpu, hold, other_gpus, std::move(others));
}

}  // namespace recperf::bench
