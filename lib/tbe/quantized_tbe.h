// A TBE's tables in 8 or 4 bits a weight, for serving on the CPU, in memory or from SSD.
//
//   QuantizedTbe(trained, QuantizedPrecision::kInt4, {.store = {.directory = dir}, .cache_rows =
//   n});
//   // Later, in any number of processes:
//   QuantizedTbe tbe({.store = {.directory = dir}, .cache_rows = n});
//   at::Tensor pooled = tbe.Forward(indices, offsets);
//
// It is a copy, and does not follow the TBE that it was made from. Calls take turns, so threads may
// share it. Inputs, failures and forks are as in tbe.h and ssd_tbe.h.

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>

#include "lib/tbe/ssd_stats.h"
#include "lib/tbe/tbe.h"

namespace recperf {

class QuantizedTbe {
 public:
  // In memory. These two throw InputError for a weight that is not finite or too large for float16,
  // and for an odd dim in 4 bits.
  explicit QuantizedTbe(Tbe& tbe, QuantizedPrecision precision = QuantizedPrecision::kInt8);
  // Writes a new store, and then opens it. The rows that an SSD TBE has not stored take no room.
  QuantizedTbe(Tbe& tbe, QuantizedPrecision precision, const SsdConfig& ssd);
  // Opens such a store, read-only, whatever kind and shards `ssd` gives.
  explicit QuantizedTbe(const SsdConfig& ssd);

  QuantizedTbe(const QuantizedTbe&) = delete;
  QuantizedTbe& operator=(const QuantizedTbe&) = delete;
  ~QuantizedTbe();

  // That of the TBE, without the settings for training.
  const TbeConfig& config() const;
  QuantizedPrecision precision() const;
  int64_t output_width() const { return OutputWidth(config()); }
  int64_t bad_inputs() const;

  // As a Tbe's in eval mode.
  void Prefetch(const at::Tensor& indices, const at::Tensor& offsets,
                const LookupOptions& options = {});
  void Announce(const at::Tensor& indices, const at::Tensor& offsets,
                const LookupOptions& options = {});
  at::Tensor Forward(const at::Tensor& indices, const at::Tensor& offsets,
                     const at::Tensor& per_sample_weights = {}, const LookupOptions& options = {});

  // Uint8 [ids, QuantizedRowBytes]: the bytes that FBGEMM has for the same float rows.
  at::Tensor RowBytes(int64_t table, const at::Tensor& ids);

  // Both are zeros in memory.
  SsdStats stats() const;
  StoreStats store_stats() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace recperf
