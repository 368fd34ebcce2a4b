#include "bench/harness/adapter.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>

#include "bench/harness/libtorch.h"
#include "lib/core/nvtx.h"

namespace recperf::bench {
namespace {

// However slow a row is, its ratios rest on this many rounds.
constexpr int64_t kLeastRounds = 3;

std::string LabelOf(const RowInfo& info, bool baselines) {
  std::string label;
  const auto append = [&label](const char* side, const std::string& text) {
    if (!text.empty()) label += (label.empty() ? "" : "; ") + (side + text);
  };
  append("ours: ", info.ours);
  if (baselines) {
    append("baseline: ", info.baseline);
    append("ceiling: ", info.ceiling);
  }
  return label;
}

}  // namespace

Adapter::Adapter(RowList rows, const Options& options, bool exact_iterations,
                 std::function<void(const std::string&)> announce)
    : rows_(std::move(rows)),
      options_(options),
      exact_iterations_(exact_iterations),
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
  announce_("setting up " + spec.name);
  current_ = std::make_unique<Current>(&spec);
  const auto start = std::chrono::steady_clock::now();
  current_->row = OpenRow(spec, options_);
  current_->exact = current_->row->Count();
  current_->pairing = std::make_unique<Pairing>(
      *current_->row, SidesOf(current_->row->Info(), options_.baselines), options_.seed);
  // Disk reads take long to set up and are noisy: a round for each second of that costs little
  // more.
  const int64_t seconds = (std::chrono::steady_clock::now() - start) / std::chrono::seconds(1);
  current_->least_rounds = std::max(kLeastRounds, current_->row->Info().block > 0 ? 0 : seconds);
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
    for (int64_t left = total; left > 0; left -= slice) {
      const int64_t ours = std::min(left, slice);
      for (const Side side : pairing.StartRound()) {
        if (side == Side::kOurs) {
          state.SetIterationTime(pairing.Run(side, ours));
        } else {
          state.PauseTiming();  // keeps the other sides out of cpu_time
          try {
            pairing.Run(side, std::max<int64_t>(1, pairing.slice(side) * ours / slice));
          } catch (...) {
            state.ResumeTiming();
            throw;
          }
          state.ResumeTiming();
        }
      }
    }
  }
}

void Adapter::Publish(benchmark::State& state) {
  const RowInfo info = current_->row->Info();
  state.SetLabel(LabelOf(info, options_.baselines));
  if (info.bytes > 0) state.SetBytesProcessed(info.bytes * state.iterations());
  if (info.items > 0) state.SetItemsProcessed(info.items * state.iterations());
  if (const auto ratio = current_->pairing->Ratio(Side::kBaseline))
    state.counters["speedup"] = *ratio;
  if (const auto ratio = current_->pairing->Ratio(Side::kCeiling))
    state.counters["of_ceiling"] = *ratio;
  for (const auto& [name, value] : current_->exact) state.counters[name] = value;
  for (const auto& [name, value] : current_->row->Report()) state.counters[name] = value;
}

}  // namespace recperf::bench
