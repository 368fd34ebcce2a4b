#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace recperf::kernels::cpu {

// XXH64 of several messages of one size. One alone is bound by its multiplications; AVX-512 works
// on eight at a time. hashes[i] holds the seed of messages[i], and then its hash.
void Checksums(std::span<const std::byte* const> messages, int64_t bytes,
               std::span<uint64_t> hashes);

}  // namespace recperf::kernels::cpu
