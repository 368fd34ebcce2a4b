#include "bench/calibration_rows/work.h"

#include <cmath>

namespace recperf::bench {
namespace {

constexpr double kSteps = 10000;
constexpr uint64_t kLines = 1 << 21;  // 128 MiB
constexpr uint64_t kWordsPerLine = 8;
// Odd, so it visits every line, and too long for any prefetcher to follow.
constexpr uint64_t kScatter = 0x9e3779b97f4a7c15;

}  // namespace

KnownWork::KnownWork(Kind kind, double extra_percent)
    : kind_(kind),
      steps_(std::llround(kSteps * (1 + extra_percent / 100))),
      table_(kind == Kind::kHash ? 0 : kLines * kWordsPerLine, 1) {}

int64_t KnownWork::Run() {
  return kind_ == Kind::kHash ? Hash() : Read(kind_ == Kind::kStream ? 1 : kScatter);
}

// Independent chains fill the core, so the benchmark feels a busy neighbour as real kernels do.
int64_t KnownWork::Hash() {
  const auto mix = [](uint64_t x) { return (x ^ x >> 29) * kScatter; };
  uint64_t a = state_;
  uint64_t b = a + 2;
  uint64_t c = a + 4;
  uint64_t d = a + 6;
  int64_t taken = 0;
  for (; taken < steps_; ++taken) {
    a = mix(a);
    b = mix(b);
    c = mix(c);
    d = mix(d);
  }
  state_ = a ^ b ^ c ^ d;
  return taken;
}

// Each iteration goes on where the last stopped, so its lines are never cached.
int64_t KnownWork::Read(uint64_t stride) {
  uint64_t line = state_;
  int64_t sum = 0;
  for (int64_t step = 0; step < steps_; ++step) {
    line += stride;
    sum += table_[line % kLines * kWordsPerLine];
  }
  state_ = line;
  return sum;
}

}  // namespace recperf::bench
