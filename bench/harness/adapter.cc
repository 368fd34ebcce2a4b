#include "bench/harness/adapter.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string_view>

#include "bench/harness/libtorch.h"
#include "lib/core/nvtx.h"

namespace recperf::bench {
namespace {

// However slow a benchmark is, its ratios rest on this many rounds. Six give a median an interval
// that assumes nothing; a block is too dear for that many.
constexpr int64_t kLeastRounds = 6;
constexpr int64_t kLeastBlocks = 4;
constexpr int64_t kMostSampledRounds = 50;

// The keys of Google Benchmark's own. It would write a counter of such a name as a second one.
constexpr auto kFields = std::to_array<std::string_view>(
    {"name", "family_index", "per_family_instance_index", "run_name", "run_type", "repetitions",
     "repetition_index", "threads", "aggregate_name", "aggregate_unit", "error_occurred",
     "error_message", "skipped", "skip_message", "iterations", "real_time", "cpu_time", "time_unit",
     "label"});

std::string LabelOf(const RowInfo& info, bool baselines) {
  std::string label;
  const auto append = [&label](const char* side, const std::string& text) {
    if (!text.empty()) label += (label.empty() ? "" : "; ") + (side + text);
  };
  append("ours: ", info.ours);
  if (baselines) {
    append("baseline: ", info.baseline);
    append("defaults: ", info.defaults);
    append("ceiling: ", info.ceiling);
  }
  return label;
}

}  // namespace

Adapter::Adapter(RowList rows, const Options& options, bool exact_iterations, PerfettoTrace* trace,
                 std::function<void(const std::string&)> announce)
    : rows_(std::move(rows)),
      options_(options),
      exact_iterations_(exact_iterations),
      trace_(trace),
      announce_(std::move(announce)) {
  for (const RowSpec& spec : rows_) {
    benchmark::RegisterBenchmark(spec.name, [this, &spec](benchmark::State& state) {
      Enter(spec, state);
    })->UseManualTime();
  }
}

void Adapter::Enter(const RowSpec& spec, benchmark::State& state) {
  try {
    if (current_ == nullptr || current_->spec != &spec) Open(spec);
    if (current_->failure) std::rethrow_exception(current_->failure);
    announce_("timing " + spec.name);
    Measure(state);
    Publish(state);
    any_measured_ = true;
  } catch (const SkipRow& reason) {
    current_->failure = std::current_exception();
    state.SkipWithMessage(reason.what());
  } catch (const std::exception& error) {
    current_->failure = std::current_exception();
    any_failed_ = true;
    state.SkipWithError(MessageOf(error));
  }
}

void Adapter::Open(const RowSpec& spec) {
  announce_(kSettingUp + spec.name);
  current_ = std::make_unique<Current>(&spec);
  const auto start = std::chrono::steady_clock::now();
  current_->row = OpenRow(spec, options_);
  current_->exact = current_->row->Count();
  current_->pairing = std::make_unique<Pairing>(
      *current_->row, SidesOf(current_->row->Info(), options_.baselines), options_.seed);
  // Disk reads take long to set up and are noisy: a round for each second of that costs little
  // more.
  const int64_t seconds = (std::chrono::steady_clock::now() - start) / std::chrono::seconds(1);
  const RowInfo info = current_->row->Info();
  const int64_t sampled =
      std::min(info.samples / current_->pairing->slice(Side::kOurs), kMostSampledRounds);
  current_->least_rounds =
      info.block > 0 ? kLeastBlocks : std::max({kLeastRounds, seconds, sampled});
  if (trace_ != nullptr) trace_->Record(spec.name, *current_->pairing);
}

void Adapter::Measure(benchmark::State& state) {
  RECPERF_RANGE("timed");
  Pairing& pairing = *current_->pairing;
  pairing.ForgetRounds();
  current_->row->Report();

  // Rounds are whole unless the user has fixed the iterations; Google Benchmark counts the excess.
  const int64_t slice = pairing.slice(Side::kOurs);
  const int64_t rounds =
      std::max(current_->least_rounds, (state.max_iterations + slice - 1) / slice);
  const int64_t total = exact_iterations_ ? state.max_iterations : rounds * slice;
  while (state.KeepRunningBatch(total)) {
    for (int64_t left = total; left > 0; left -= slice) RunRound(std::min(left, slice), state);
  }
  // An interval needs a second round, which the benchmark's time leaves out.
  if (pairing.rounds() == 1 && pairing.Ratio(Side::kBaseline)) {
    for (const Side side : pairing.StartRound()) pairing.Run(side, pairing.Part(side, total));
    pairing.RunDefaults(total);
  }
}

void Adapter::RunRound(int64_t iterations, benchmark::State& state) {
  Pairing& pairing = *current_->pairing;
  // Keeps the other sides out of cpu_time.
  const auto paused = [&state](const auto& run) {
    state.PauseTiming();
    try {
      run();
    } catch (...) {
      state.ResumeTiming();
      throw;
    }
    state.ResumeTiming();
  };
  for (const Side side : pairing.StartRound()) {
    if (side == Side::kOurs) {
      state.SetIterationTime(pairing.Run(side, iterations));
    } else {
      paused([&] { pairing.Run(side, pairing.Part(side, iterations)); });
    }
  }
  paused([&] { pairing.RunDefaults(iterations); });
}

void Adapter::Publish(benchmark::State& state) {
  const RowInfo info = current_->row->Info();
  state.SetLabel(LabelOf(info, options_.baselines));
  if (info.bytes > 0) state.SetBytesProcessed(info.bytes * state.iterations());
  if (info.items > 0) state.SetItemsProcessed(info.items * state.iterations());
  for (const auto& [name, value] : current_->pairing->Ratios()) state.counters[name] = value;
  if (current_->spec->uses_disk) state.counters["uses_disk"] = 1;
  Counters own = current_->row->Report();
  own.insert(current_->exact.begin(), current_->exact.end());
  for (const auto& [name, value] : own) {
    const bool taken = state.counters.contains(name) || std::ranges::count(kFields, name) > 0;
    state.counters[taken ? "user_" + name : name] = value;
  }
}

}  // namespace recperf::bench
