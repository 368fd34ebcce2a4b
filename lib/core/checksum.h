// XXH64, the checksum of all that recperf writes into a store or a checkpoint.

#pragma once

#include <boost/hash2/xxhash.hpp>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "lib/core/text.h"

namespace recperf::internal {

using Hasher = boost::hash2::xxhash_64;

inline uint64_t Checksum(std::span<const std::byte> bytes, uint64_t seed = 0) {
  Hasher hasher(seed);
  hasher.update(bytes.data(), bytes.size());
  return hasher.result();
}

inline uint64_t Checksum(std::string_view text) { return Checksum(std::as_bytes(std::span(text))); }

// 16 hexadecimal digits, because JSON readers round large numbers.
inline std::string HexChecksum(std::string_view text) {
  return StrFormat("{:016x}", Checksum(text));
}

}  // namespace recperf::internal
