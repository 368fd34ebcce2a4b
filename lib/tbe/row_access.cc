// The methods of Tbe that read, write and erase rows by id.

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "lib/core/nvtx.h"
#include "lib/launch/launch_embedding.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/link.h"
#include "lib/tbe/row_ages.h"
#include "lib/tbe/tbe.h"

namespace recperf {
namespace {

using namespace internal;

// Copies one part of the rows `ids` to or from `packed`, a staging tensor with a row for each.
void MovePart(const Tbe& tbe, RowSource& source, int64_t table, RowPart part,
              std::span<const int64_t> ids, const at::Tensor& packed, bool into_table) {
  const TableLayout layout(tbe.config().tables[table], tbe.config().optimizer);
  const int64_t bytes = layout[part].bytes();
  const int64_t row_bytes = layout.state_offset + layout.state_bytes;
  ForEachLease(source, table, ids, row_bytes, [&](int64_t first, Lease& lease) {
    if (into_table) lease.MarkChanged();
    const int64_t count = std::ssize(lease.ids());
    const at::Tensor rows = Staging(tbe.device(), {count}, at::kLong);
    std::ranges::copy(lease.rows(), rows.mutable_data_ptr<int64_t>());
    const kernels::RowArray array = source.Rows(table);
    const kernels::Field field =
        std::array{array.weights, array.momentum1, array.momentum2}[static_cast<size_t>(part)];
    MoveRowsAndWait(
        tbe.device(),
        {field.data, field.stride, rows.const_data_ptr<int64_t>(), count,
         static_cast<std::byte*>(packed.mutable_data_ptr()) + first * bytes, bytes, into_table});
  });
}

// A GPU writes rows in no order, so all values of an id are made the same as its last.
void RepeatLastValues(std::span<const int64_t> ids, const at::Tensor& packed, int64_t bytes) {
  auto* values = static_cast<std::byte*>(packed.mutable_data_ptr());
  boost::unordered_flat_map<int64_t, int64_t> last;
  for (int64_t i = std::ssize(ids) - 1; i >= 0; --i) {
    const auto [entry, is_last] = last.try_emplace(ids[i], i);
    if (!is_last) std::copy_n(values + entry->second * bytes, bytes, values + i * bytes);
  }
}

}  // namespace

int64_t Tbe::num_optimizer_states() const {
  const TableLayout layout(config_.tables[0], config_.optimizer);
  return std::ranges::count_if(layout.parts, [](const PartLayout& p) { return p.width > 0; }) - 1;
}

RowPart Tbe::StatePart(int64_t which) const {
  TORCH_CHECK_INDEX(which >= 0 && which < num_optimizer_states(), "TBE: the optimizer has ",
                    num_optimizer_states(), " state(s), so there is no state ", which);
  return which == 0 ? RowPart::kMomentum1 : RowPart::kMomentum2;
}

at::Tensor Tbe::ReadPart(int64_t table, RowPart part, const at::Tensor& ids) {
  const auto call = Enter();
  const std::vector<int64_t> all = ReadIds(config_, table, ids);
  const PartLayout layout = TableLayout(config_.tables[table], config_.optimizer)[part];
  at::Tensor out = Staging(device_, SizesOf(layout, ids.numel()), DtypeOf(layout.precision));
  MovePart(*this, *source_, table, part, all, out, /*into_table=*/false);
  return out;
}

void Tbe::WritePart(int64_t table, RowPart part, const at::Tensor& ids, const at::Tensor& values) {
  const auto call = EnterToChange();
  const std::vector<int64_t> all = ReadIds(config_, table, ids);
  const PartLayout layout = TableLayout(config_.tables[table], config_.optimizer)[part];
  const std::vector<int64_t> sizes = SizesOf(layout, ids.numel());
  TORCH_CHECK(values.defined(), "TBE: the values to write are undefined");
  TORCH_CHECK(values.is_floating_point() && values.sizes() == at::IntArrayRef(sizes),
              "TBE: ", part == RowPart::kWeights ? "weights" : "the state's values",
              " must be floating point and of size ", at::IntArrayRef(sizes), ", not ",
              values.scalar_type(), " of size ", values.sizes());
  // Always a copy, because `values` may be a view of the very rows that are being written.
  const at::NoGradGuard no_grad;
  const at::Tensor packed = Staging(device_, sizes, DtypeOf(layout.precision)).copy_(values);
  if (device_.is_cuda()) RepeatLastValues(all, packed, layout.bytes());
  if (part == RowPart::kWeights) KeepSeenRows();
  link_->failure.Guard([&] {
    MovePart(*this, *source_, table, part, all, packed, /*into_table=*/true);
    if (RowAges* ages = ages_->Of(table)) ages->Start(all);
  });
}

at::Tensor Tbe::Weights(int64_t table, const at::Tensor& ids) {
  RECPERF_RANGE("tbe/read_weights", ids.numel());
  return ReadPart(table, RowPart::kWeights, ids);
}

at::Tensor Tbe::OptimizerState(int64_t table, const at::Tensor& ids, int64_t which) {
  RECPERF_RANGE("tbe/read_state", ids.numel());
  return ReadPart(table, StatePart(which), ids);
}

void Tbe::SetWeights(int64_t table, const at::Tensor& ids, const at::Tensor& weights) {
  RECPERF_RANGE("tbe/write_weights", ids.numel());
  WritePart(table, RowPart::kWeights, ids, weights);
}

void Tbe::SetOptimizerState(int64_t table, const at::Tensor& ids, const at::Tensor& values,
                            int64_t which) {
  RECPERF_RANGE("tbe/write_state", ids.numel());
  WritePart(table, StatePart(which), ids, values);
}

void Tbe::Erase(int64_t table, const at::Tensor& ids) {
  RECPERF_RANGE("tbe/erase", ids.numel());
  const auto call = EnterToChange();
  const std::vector<int64_t> all = ReadIds(config_, table, ids);
  KeepSeenRows();
  link_->failure.Guard([&] {
    source_->Erase(table, all);
    if (RowAges* ages = ages_->Of(table)) ages->Forget(all);
  });
}

at::Tensor Tbe::StoredIds(int64_t table) {
  RECPERF_RANGE("tbe/stored_ids");
  const auto call = Enter();
  TableOf(config_, table);
  std::vector<int64_t> all;
  source_->ListIds(table, [&all](std::span<const int64_t> ids) {
    all.insert(all.end(), ids.begin(), ids.end());
  });
  return at::tensor(all, at::kLong);
}

}  // namespace recperf
