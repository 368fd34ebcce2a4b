#include "kernels/cpu/checksums.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/checksums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace recperf::kernels::cpu::HWY_NAMESPACE {
namespace {

// The names are those of the xxHash specification.
constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87;
constexpr uint64_t kPrime2 = 0xC2B2AE3D27D4EB4F;
constexpr uint64_t kPrime3 = 0x165667B19E3779F9;
constexpr uint64_t kPrime4 = 0x85EBCA77C2B2AE63;
constexpr uint64_t kPrime5 = 0x27D4EB2F165667C5;
constexpr int64_t kStripeBytes = 32;
constexpr size_t kTogether = 8;

using Accumulators = std::array<uint64_t, 4>;

template <class Word>
HWY_INLINE uint64_t Read(const std::byte* from) {
  Word word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}

HWY_INLINE uint64_t Round(uint64_t accumulator, uint64_t lane) {
  return std::rotl(accumulator + lane * kPrime2, 31) * kPrime1;
}

// Takes in the stripes before `end` of `count` messages.
void Accumulate(const std::byte* const* messages, size_t count, int64_t end, Accumulators* all) {
#if HWY_TARGET <= HWY_AVX3
  if (count == kTogether) {
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::Full512<uint64_t> d;
    const auto stripe = [](const std::byte* from) HWY_ATTR {
      return hn::BitCast(hn::Full256<uint64_t>(),
                         hn::LoadU(hn::Full256<uint8_t>(), reinterpret_cast<const uint8_t*>(from)));
    };
    auto* lanes = reinterpret_cast<uint64_t*>(all);
    hn::Vec<decltype(d)> pairs[kTogether / 2];
    HWY_UNROLL(4)
    for (size_t p = 0; p < kTogether / 2; ++p) pairs[p] = hn::LoadU(d, lanes + 8 * p);
    for (int64_t at = 0; at < end; at += kStripeBytes) {
      HWY_UNROLL(4)
      for (size_t p = 0; p < kTogether / 2; ++p) {
        const auto input =
            hn::Combine(d, stripe(messages[2 * p + 1] + at), stripe(messages[2 * p] + at));
        const auto sum = hn::Add(pairs[p], hn::Mul(input, hn::Set(d, kPrime2)));
        pairs[p] = hn::Mul(hn::RotateLeft<31>(sum), hn::Set(d, kPrime1));
      }
    }
    HWY_UNROLL(4)
    for (size_t p = 0; p < kTogether / 2; ++p) hn::StoreU(pairs[p], d, lanes + 8 * p);
    return;
  }
#endif
  for (size_t m = 0; m < count; ++m) {
    Accumulators own = all[m];
    for (int64_t at = 0; at < end; at += kStripeBytes) {
      HWY_UNROLL(4)
      for (size_t lane = 0; lane < own.size(); ++lane) {
        own[lane] = Round(own[lane], Read<uint64_t>(messages[m] + at + 8 * lane));
        asm("" : "+r"(own[lane]));  // vectors without a 64-bit multiplication would be slower
      }
    }
    all[m] = own;
  }
}

HWY_INLINE uint64_t Converge(const Accumulators& lanes) {
  uint64_t hash = std::rotl(lanes[0], 1) + std::rotl(lanes[1], 7) + std::rotl(lanes[2], 12) +
                  std::rotl(lanes[3], 18);
  HWY_UNROLL(4)
  for (const uint64_t lane : lanes) hash = (hash ^ Round(0, lane)) * kPrime1 + kPrime4;
  return hash;
}

HWY_INLINE uint64_t Finish(uint64_t hash, const std::byte* rest, const std::byte* end) {
  for (; end - rest >= 8; rest += 8)
    hash = std::rotl(hash ^ Round(0, Read<uint64_t>(rest)), 27) * kPrime1 + kPrime4;
  for (; end - rest >= 4; rest += 4)
    hash = std::rotl(hash ^ Read<uint32_t>(rest) * kPrime1, 23) * kPrime2 + kPrime3;
  for (; rest < end; ++rest) hash = std::rotl(hash ^ Read<uint8_t>(rest) * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

}  // namespace

void ChecksumsOf(std::span<const std::byte* const> messages, int64_t bytes,
                 std::span<uint64_t> hashes) {
  const int64_t striped = bytes / kStripeBytes * kStripeBytes;
  for (size_t first = 0; first < messages.size(); first += kTogether) {
    const size_t count = std::min(kTogether, messages.size() - first);
    Accumulators all[kTogether];
    for (size_t m = 0; m < count; ++m) {
      const uint64_t seed = hashes[first + m];
      all[m] = {seed + kPrime1 + kPrime2, seed + kPrime2, seed, seed - kPrime1};
    }
    Accumulate(&messages[first], count, striped, all);
    for (size_t m = 0; m < count; ++m) {
      uint64_t& hash = hashes[first + m];
      const std::byte* message = messages[first + m];
      hash = Finish((striped > 0 ? Converge(all[m]) : hash + kPrime5) + bytes, message + striped,
                    message + bytes);
    }
  }
}

}  // namespace recperf::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace recperf::kernels::cpu {

HWY_EXPORT(ChecksumsOf);

void Checksums(std::span<const std::byte* const> messages, int64_t bytes,
               std::span<uint64_t> hashes) {
  assert(messages.size() == hashes.size());
  HWY_DYNAMIC_DISPATCH(ChecksumsOf)(messages, bytes, hashes);
}

}  // namespace recperf::kernels::cpu
#endif
