#include "lib/tbe/dense_tbe.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>

#include "kernels/cpu/embedding_init.h"
#include "kernels/row_rules.h"
#include "lib/core/error.h"
#include "lib/core/huge_pages.h"
#include "lib/core/nvtx.h"
#include "lib/tbe/inputs.h"
#include "lib/tbe/link.h"

namespace recperf {
namespace {

using internal::BytesIn;

at::Tensor Allocate(at::IntArrayRef sizes, at::ScalarType dtype, c10::Device device, Pages pages) {
  const int64_t bytes =
      c10::multiply_integers(sizes) * static_cast<int64_t>(at::elementSize(dtype));
  if (device.is_cuda() || pages == Pages::kDefault || bytes < kHugePageBytes)
    return at::empty(sizes, at::dtype(dtype).device(device));
  const auto buffer = std::make_shared<HugeBuffer>(bytes);
  return at::from_blob(buffer->data(), sizes, [buffer](void* /*data*/) {}, dtype);
}

// `rows` is on the CPU.
void FillFirstWeights(const TbeConfig& config, int64_t t, int64_t first_id,
                      const at::Tensor& rows) {
  const TableConfig& table = config.tables[t];
  std::byte* weights = BytesIn(rows);
  at::parallel_for(0, rows.size(0), 1024, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      kernels::cpu::FillFirstWeights(
          weights + i * table.dim * BytesOf(table.precision), table.precision, table.dim,
          kernels::RowSeed(config.seed, t, first_id + i), config.init_lower, config.init_upper);
    }
  });
}

void Initialize(const TbeConfig& config, int64_t table, const at::Tensor& weights) {
  if (weights.is_cpu()) return FillFirstWeights(config, table, 0, weights);
  const int64_t rows_at_once = (16 << 20) / weights.size(1);
  for (int64_t first = 0; first < weights.size(0); first += rows_at_once) {
    const at::Tensor part = weights.slice(0, first, first + rows_at_once);
    const at::Tensor on_host = at::empty(part.sizes(), part.scalar_type());
    FillFirstWeights(config, table, first, on_host);
    part.copy_(on_host);
  }
}

// An id is its own row.
class IdLease : public Lease {
 public:
  explicit IdLease(std::vector<int64_t> ids) : ids_(std::move(ids)) {}
  std::span<const int64_t> ids() const override { return ids_; }
  std::span<const int64_t> rows() const override { return ids_; }
  void MarkChanged() override {}

 private:
  const std::vector<int64_t> ids_;
};

}  // namespace

class DenseTbe::Source : public RowSource {
 public:
  Source(const TbeConfig& config, c10::Device device, Pages pages) {
    for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
      const TableConfig& table = config.tables[t];
      if (table.rows == kUnboundedRows)
        throw InputError(TableLabel(config, t) + " is unbounded, which needs an SSD TBE");
      RECPERF_RANGE("tbe/initialize", table.rows);
      const TableLayout& layout = layouts_.emplace_back(table, config.optimizer);
      state_.push_back(
          Allocate({table.rows, layout.state_bytes}, at::kByte, device, pages).zero_());
      const at::Tensor& weights = weights_.emplace_back(
          Allocate({table.rows, table.dim}, internal::DtypeOf(table.precision), device, pages));
      // Growing a view of the table must not copy all of it.
      weights.storage().unsafeGetStorageImpl()->set_resizable(false);
      Initialize(config, t, weights);
    }
  }

  void Prefetch(IdBatch /*batch*/) override {}

  std::unique_ptr<Lease> Acquire(IdBatch batch) override {
    return std::make_unique<IdLease>(std::move(batch.ids));
  }

  // No address is kept: share_memory_() on a view, or a copy on write, gives a table other memory.
  kernels::RowArray Rows(int64_t table) const override {
    const at::Tensor& weights = weights_[table];
    TORCH_CHECK(weights.storage().nbytes() >= weights.nbytes(), "TBE: the storage of table ", table,
                " has been made too small for it");
    const TableLayout& layout = layouts_[table];
    return RowArrayOf(layout, weights.size(0), BytesIn(weights), layout[RowPart::kWeights].bytes(),
                      BytesIn(state_[table]), layout.state_bytes);
  }

  bool Exposed() const override {
    return std::ranges::any_of(weights_, [](const at::Tensor& t) { return !t.storage().unique(); });
  }

  at::Tensor weights(int64_t table) const { return weights_[table].detach(); }

 private:
  std::vector<at::Tensor> weights_;
  std::vector<at::Tensor> state_;
  std::vector<TableLayout> layouts_;
};

DenseTbe::DenseTbe(TbeConfig config, Pages pages) : Tbe(Validated(std::move(config))) {
  auto source = std::make_unique<Source>(this->config(), device(), pages);
  source_ = source.get();
  Attach(std::move(source), /*steps=*/0);
}

at::Tensor DenseTbe::table(int64_t index) const {
  internal::TableOf(config(), index);
  const auto call = Enter();
  KeepSeenRows();
  return source_->weights(index);
}

}  // namespace recperf
