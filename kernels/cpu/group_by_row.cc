#include "kernels/cpu/group_by_row.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/row_rules.h"

namespace recperf::kernels::cpu {
namespace {

using Features = std::span<const Feature* const>;

// Calls visit(use) for each id that is not pruned, in the order of the batch.
template <class Visit>
void ForEachUse(const Bags& bags, Features features, Visit visit) {
  int32_t gradient = 0;
  for (const Feature* feature : features) {
    for (int64_t bag = feature->first_bag; bag < feature->end_bag; ++bag, ++gradient) {
      for (int64_t i = bags.offsets[bag], stop = bags.offsets[bag + 1]; i < stop; ++i) {
        if (const int64_t row = bags.rows[i]; row >= 0)
          visit(RowUse{row, gradient, static_cast<int32_t>(i)});
      }
    }
  }
}

// A stable radix sort over only the bits in use: two passes for a table of up to 4M rows. The first
// pass reads the batch itself, and each one counts the digits of the next.
std::vector<RowUse> SortedUses(const Bags bags, Features features) {
  const auto rows_of = [&](const Feature* feature) {
    return std::span(bags.rows + bags.offsets[feature->first_bag],
                     bags.rows + bags.offsets[feature->end_bag]);
  };
  size_t count = 0;
  uint64_t used_bits = 1;
  for (const Feature* feature : features) {
    for (const int64_t row : rows_of(feature)) {
      count += row >= 0 ? 1 : 0;
      used_bits |= std::max<int64_t>(row, 0);
    }
  }
  std::vector<RowUse> uses(count);
  constexpr size_t kTooFewForCounting = 64;
  if (count <= kTooFewForCounting) {
    ForEachUse(bags, features, [next = uses.data()](RowUse use) mutable { *next++ = use; });
    std::ranges::stable_sort(uses, {}, &RowUse::row);
    return uses;
  }

  constexpr int kMostDigitBits = 11;
  const int bits = std::bit_width(used_bits);
  const int passes = (bits + kMostDigitBits - 1) / kMostDigitBits;
  const int digit_bits = (bits + passes - 1) / passes;
  const int64_t mask = (int64_t{1} << digit_bits) - 1;
  std::array<uint32_t, 1 << kMostDigitBits> counts;
  std::array<uint32_t, 1 << kMostDigitBits> next;
  std::fill_n(counts.begin(), mask + 1, 0);
  for (const Feature* feature : features) {
    for (const int64_t row : rows_of(feature)) counts[row & mask] += row >= 0 ? 1 : 0;
  }

  const auto spare = std::make_unique_for_overwrite<RowUse[]>(count);
  RowUse* to = passes % 2 == 1 ? uses.data() : spare.get();
  RowUse* from = passes % 2 == 1 ? spare.get() : uses.data();
  for (int pass = 0; pass < passes; ++pass, std::swap(from, to)) {
    std::exclusive_scan(counts.begin(), counts.begin() + mask + 1, next.begin(), 0U);
    std::fill_n(counts.begin(), mask + 1, 0);
    const bool more = pass + 1 < passes;
    const auto place = [&, to, mask, more, digit_bits, shift = pass * digit_bits](RowUse use) {
      const int64_t digits = use.row >> shift;
      to[next[digits & mask]++] = use;
      if (more) ++counts[(digits >> digit_bits) & mask];
    };
    if (pass == 0) {
      ForEachUse(bags, features, place);
    } else {
      std::for_each_n(from, count, place);
    }
  }
  return uses;
}

}  // namespace

TableUses GroupByRow(const Bags& bags, Features features, const float* grad_output,
                     float max_gradient, float* scales) {
  const int64_t dim = features[0]->table.dim;
  const bool mean = features[0]->mean;
  int64_t num_bags = 0;
  for (const Feature* feature : features) num_bags += feature->end_bag - feature->first_bag;
  TableUses table{SortedUses(bags, features), num_bags,
                  std::make_unique_for_overwrite<float[]>(num_bags * dim),
                  mean ? scales : bags.sample_weights};

  float* kept = table.gradients.get();
  for (const Feature* feature : features) {
    for (int64_t bag = feature->first_bag; bag < feature->end_bag; ++bag, kept += dim) {
      const float* given = grad_output + feature->OutputOf(bag);
      if (std::isinf(max_gradient)) {
        std::copy_n(given, dim, kept);
      } else {
        std::transform(given, given + dim, kept, [=](float g) { return Clip(g, max_gradient); });
      }
      for (int64_t i = bags.offsets[bag]; mean && i < bags.offsets[bag + 1]; ++i)
        scales[i] = ScaleOfUse(bags, mean, bag, i);
    }
  }
  return table;
}

}  // namespace recperf::kernels::cpu
