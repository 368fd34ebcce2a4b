// Integer-only random numbers and permutations, so that a seed means the same on every machine.

#pragma once

#include <array>
#include <bit>
#include <cassert>
#include <cstdint>

namespace recperf::bench {

// The SplitMix64 sequence. Not thread-safe.
class Random {
 public:
  // The seed is mixed first: otherwise seeds that differ by the increment would give one sequence.
  explicit Random(uint64_t seed) : state_(Mix(seed)) {}

  uint64_t Next() { return Mix(state_ += 0x9e3779b97f4a7c15); }

  // Exactly uniform in [0, bound), by Lemire's method.
  uint64_t Below(uint64_t bound) {
    assert(bound > 0);
    __uint128_t product = static_cast<__uint128_t>(Next()) * bound;
    if (static_cast<uint64_t>(product) < bound) {
      const uint64_t excess = -bound % bound;
      while (static_cast<uint64_t>(product) < excess) {
        product = static_cast<__uint128_t>(Next()) * bound;
      }
    }
    return static_cast<uint64_t>(product >> 64);
  }

  // Uniform in [0, 1).
  double Fraction() { return static_cast<double>(static_cast<int64_t>(Next() >> 11)) * 0x1p-53; }

 private:
  static uint64_t Mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t state_;
};

// A random-looking bijection of [0, size) that is computed, not stored.
class Permutation {
 public:
  // REQUIRES: 1 <= size <= 2^63.
  Permutation(uint64_t size, uint64_t key)
      : size_(size), mask_(std::bit_ceil(size) - 1), shift_(std::popcount(mask_) / 2 + 1) {
    Random random(key);
    for (uint64_t& round_key : keys_) round_key = random.Next();
  }

  uint64_t operator()(uint64_t x) const {
    assert(x < size_);
    // Each round is a bijection of [0, mask], so repeating them leads back into [0, size).
    do {
      for (const uint64_t key : keys_) {
        x = ((x + key) * 0x9e3779b97f4a7c15) & mask_;
        x ^= x >> shift_;
      }
    } while (x >= size_);
    return x;
  }

 private:
  uint64_t size_;
  uint64_t mask_;
  int shift_;
  std::array<uint64_t, 4> keys_{};
};

}  // namespace recperf::bench
