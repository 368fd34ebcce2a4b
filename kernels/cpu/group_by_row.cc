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

// A stable radix sort over only the bits in use: two passes for a table of up to 4M rows. Each pass
// counts the digits of the next. The result is in `sorted`.
void SortByRow(std::span<RowUse> uses, RowUse* sorted) {
  constexpr size_t kTooFewForCounting = 64;
  if (uses.size() <= kTooFewForCounting) {
    std::stable_sort(sorted, std::ranges::copy(uses, sorted).out,
                     [](RowUse a, RowUse b) { return a.row < b.row; });
    return;
  }
  uint64_t used_bits = 1;
  for (const RowUse use : uses) used_bits |= use.row;
  constexpr int kMostDigitBits = 11;
  const int bits = std::bit_width(used_bits);
  const int passes = (bits + kMostDigitBits - 1) / kMostDigitBits;
  const int digit_bits = (bits + passes - 1) / passes;
  const int64_t mask = (int64_t{1} << digit_bits) - 1;
  std::array<uint32_t, 1 << kMostDigitBits> counts;
  std::array<uint32_t, 1 << kMostDigitBits> next;
  std::fill_n(counts.begin(), mask + 1, 0);
  for (const RowUse use : uses) ++counts[use.row & mask];

  RowUse* from = uses.data();
  RowUse* to = sorted;
  for (int pass = 0; pass < passes; ++pass, std::swap(from, to)) {
    std::exclusive_scan(counts.begin(), counts.begin() + mask + 1, next.begin(), 0U);
    std::fill_n(counts.begin(), mask + 1, 0);
    const bool more = pass + 1 < passes;
    for (const RowUse use : std::span(from, uses.size())) {
      const int64_t digits = use.row >> (pass * digit_bits);
      to[next[digits & mask]++] = use;
      if (more) ++counts[(digits >> digit_bits) & mask];
    }
  }
  if (from != sorted) std::copy_n(from, uses.size(), sorted);
}

// Counts to "more than one", with several rows in one count. So it knows most of the rows that are
// used only once.
class RepeatFilter {
 public:
  explicit RepeatFilter(size_t uses)
      : shift_(64 - std::bit_width(kPlacesPerUse * uses + 1)),
        counts_(size_t{1} << (64 - shift_)) {}

  void Add(int64_t row) {
    char8_t& count = counts_[PlaceOf(row)];
    count = (count << 1 | 1) & 3;
  }
  bool MayRepeat(int64_t row) const { return counts_[PlaceOf(row)] > 1; }

 private:
  static constexpr size_t kPlacesPerUse = 8;

  size_t PlaceOf(int64_t row) const { return row * uint64_t{0x9E3779B97F4A7C15} >> shift_; }

  const int shift_;
  // A store to any other kind of byte would make the compiler read everything else again.
  std::vector<char8_t> counts_;
};

void Group(const Bags bags, Features features, TableUses& table) {
  const auto rows_of = [&](const Feature* feature) {
    return std::span(bags.rows + bags.offsets[feature->first_bag],
                     bags.rows + bags.offsets[feature->end_bag]);
  };
  size_t count = 0;
  for (const Feature* feature : features) count += rows_of(feature).size();
  RepeatFilter filter(count);
  for (const Feature* feature : features) {
    for (const int64_t row : rows_of(feature)) filter.Add(row);
  }
  table.uses.resize(count);
  const auto others = std::make_unique_for_overwrite<RowUse[]>(count);
  RowUse* single = table.uses.data();
  RowUse* other = others.get();
  // Which of the two it is cannot be predicted.
  ForEachUse(bags, features, [&](RowUse use) {
    const ptrdiff_t repeats = filter.MayRepeat(use.row) ? 1 : 0;
    // Field by field, or it would be read back before its parts have been stored.
    single->row = other->row = use.row;
    single->gradient = other->gradient = use.gradient;
    single->position = other->position = use.position;
    single += 1 - repeats;
    other += repeats;
  });
  table.num_single = single - table.uses.data();
  SortByRow({others.get(), other}, single);
  table.uses.resize(table.num_single + (other - others.get()));
}

// As those of an unpooled lookup do, which has as many gradients as ids.
bool GradientsFollowOneAnother(Features features) {
  const int64_t dim = features[0]->table.dim;
  int64_t next = features[0]->out_offset;
  for (const Feature* feature : features) {
    if (feature->out_offset != next || feature->out_stride != dim) return false;
    next = feature->OutputOf(feature->end_bag);
  }
  return true;
}

void CopyGradients(Features features, const float* grad_output, float max_gradient, float* kept) {
  const int64_t dim = features[0]->table.dim;
  for (const Feature* feature : features) {
    for (int64_t bag = feature->first_bag; bag < feature->end_bag; ++bag, kept += dim) {
      const float* given = grad_output + feature->OutputOf(bag);
      if (std::isinf(max_gradient)) {
        std::copy_n(given, dim, kept);
      } else {
        std::transform(given, given + dim, kept, [=](float g) { return Clip(g, max_gradient); });
      }
    }
  }
}

}  // namespace

TableUses GroupByRow(const Bags& bags, Features features, const float* grad_output,
                     float max_gradient, float* scales) {
  const bool mean = features[0]->mean;
  TableUses table{.scales = mean ? scales : bags.sample_weights};
  for (const Feature* feature : features) {
    table.num_bags += feature->end_bag - feature->first_bag;
    for (int64_t bag = feature->first_bag; mean && bag < feature->end_bag; ++bag) {
      for (int64_t i = bags.offsets[bag]; i < bags.offsets[bag + 1]; ++i)
        scales[i] = ScaleOfUse(bags, mean, bag, i);
    }
  }
  Group(bags, features, table);
  if (std::isinf(max_gradient) && GradientsFollowOneAnother(features)) {
    table.gradients = grad_output + features[0]->out_offset;
  } else {
    table.copy_of_gradients =
        std::make_unique_for_overwrite<float[]>(table.num_bags * features[0]->table.dim);
    table.gradients = table.copy_of_gradients.get();
    CopyGradients(features, grad_output, max_gradient, table.copy_of_gradients.get());
  }
  return table;
}

}  // namespace recperf::kernels::cpu
