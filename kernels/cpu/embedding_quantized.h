// The kernels for rows in the layout of QuantizedPrecision (tbe_kinds.h).

#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/tbe_args.h"

namespace recperf::kernels::cpu {

// What QuantizeRow takes, from a table's own precision.
void WidenRow(const std::byte* row, Precision precision, int64_t dim, float* weights);

// Gives the bytes that FBGEMM gives. Returns false if a weight is not finite, or the scale or the
// bias is too large for float16. REQUIRES: with kInt4, `dim` is even.
bool QuantizeRow(const float* weights, int64_t dim, QuantizedPrecision precision, std::byte* row);

// As Lookup in embedding_lookup.h. The precision of the feature's weights is not looked at.
void QuantizedLookup(const Bags& bags, const Feature& feature, QuantizedPrecision precision,
                     float* out, int64_t begin, int64_t end);

}  // namespace recperf::kernels::cpu
