// A benchmark is one measured job, with up to three sides that do the same work.
//
// Its constructor is its set-up and runs once. The harness then calls Check, then Count, and then
// times the sides in short alternating slices. Most benchmarks need only MakeRow:
//
//   return MakeRow({.baseline = "at::cat", .bytes = n},
//                  /*check=*/[=] { Require(Merge(in).equal(at::cat(in)), "differs from at::cat");
//                  },
//                  /*ours=*/[=] { Merge(in); },
//                  /*baseline=*/[=] { at::cat(in); });

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace recperf::bench {

enum class Side { kOurs, kBaseline, kCeiling };

using Counters = std::map<std::string, double>;

// The name of a baseline whose input is empty. The console then shows no speedup.
inline constexpr char kNothingToDo[] = "nothing to do";

struct RowInfo {
  std::string ours;      // what a reader must know about our side, if anything
  std::string baseline;  // what it is compared with; empty if there is no such side
  std::string ceiling;   // likewise
  int64_t bytes = 0;     // per iteration; 0 leaves the rate out
  int64_t items = 0;
  // Above 0 for a benchmark with background work. Its sides then alternate blocks of this many
  // iterations, each of which Run drains, and its ratios are those of the totals.
  int64_t block = 0;
  // If the baseline is tuned by a trial: what it is without that. See Row::TimeDefaults.
  std::string defaults;
  // Above 0 where an iteration costs far more than the time that it counts, as on a GPU. Slices are
  // then short, and there are rounds for about so many iterations.
  int64_t samples = 0;
};

// Thrown by a set-up when the machine lacks what the benchmark needs. The benchmark is skipped, not
// failed.
class SkipRow : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Row {
 public:
  Row() = default;
  Row(const Row&) = delete;
  Row& operator=(const Row&) = delete;
  virtual ~Row() = default;

  virtual RowInfo Info() const = 0;

  // Compares our output with a reference, and throws if it is wrong.
  virtual void Check() = 0;

  // Untimed, before each Run: the place to draw fresh ids.
  virtual void Prepare(Side /*side*/, int64_t /*iterations*/) {}
  virtual void Run(Side side, int64_t iterations) = 0;

  // Calls Run and returns its seconds. A benchmark with a clock of its own, such as a GPU's,
  // overrides it.
  virtual double Time(Side side, int64_t iterations);

  // For a benchmark with `defaults`: prepares and times a slice of its baseline as it comes,
  // untuned. Returns nothing if tuning changed nothing.
  virtual std::optional<double> TimeDefaults(int64_t /*iterations*/) { return std::nullopt; }

  // Counters that are exact for a seed. By default `allocs` and `launches` of one iteration.
  virtual Counters Count();

  // Other counters, about the slices since the last call.
  virtual Counters Report() { return {}; }
};

// `allocs` and `launches` of our side, averaged over one slice of this many iterations.
Counters CountPerIteration(Row& row, int64_t iterations);

// Fails the benchmark unless `condition` holds.
inline void Require(bool condition, const std::string& problem) {
  if (!condition) throw std::runtime_error(problem);
}

struct NoSide {
  void operator()() const {}
};

// A benchmark from callables that each do one iteration.
template <class Checker, class Ours, class Baseline = NoSide, class Ceiling = NoSide>
std::unique_ptr<Row> MakeRow(RowInfo info, Checker check, Ours ours, Baseline baseline = {},
                             Ceiling ceiling = {}) {
  struct Parts {
    RowInfo info;
    Checker check;
    Ours ours;
    Baseline baseline;
    Ceiling ceiling;
  };
  class FromParts : public Row {
   public:
    explicit FromParts(Parts parts) : parts_(std::move(parts)) {}
    RowInfo Info() const override { return parts_.info; }
    void Check() override { parts_.check(); }
    void Run(Side side, int64_t iterations) override {
      const auto repeat = [iterations](auto& once) {
        for (int64_t i = 0; i < iterations; ++i) {
          once();
          asm volatile("" ::: "memory");  // keeps iterations from being merged
        }
      };
      if (side == Side::kOurs) repeat(parts_.ours);
      if (side == Side::kBaseline) repeat(parts_.baseline);
      if (side == Side::kCeiling) repeat(parts_.ceiling);
    }

   private:
    Parts parts_;
  };
  return std::make_unique<FromParts>(Parts{std::move(info), std::move(check), std::move(ours),
                                           std::move(baseline), std::move(ceiling)});
}

}  // namespace recperf::bench
