#include "lib/tbe/dense_tbe.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <bit>
#include <functional>

#include "lib/core/error.h"
#include "lib/core/huge_pages.h"
#include "lib/core/nvtx.h"
#include "lib/launch/cuda_stream.h"
#include "lib/launch/launch_embedding.h"
#include "lib/tbe/first_weights.h"
#include "lib/tbe/gpu_context.h"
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

// `rows` is on the CPU. Row i is that of id_of(i).
template <class IdOf>
void FillFirstWeights(const TbeConfig& config, int64_t table, const at::Tensor& rows,
                      const IdOf& id_of) {
  std::byte* weights = BytesIn(rows);
  const int64_t row_bytes = rows.size(1) * rows.element_size();
  at::parallel_for(0, rows.size(0), 1024, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      internal::WriteFirstWeights(config, {table, id_of(i)}, weights + i * row_bytes);
  });
}

void Initialize(const TbeConfig& config, int64_t table, const at::Tensor& weights) {
  if (weights.is_cpu()) return FillFirstWeights(config, table, weights, std::identity());
  const int64_t rows_at_once = (16 << 20) / weights.size(1);
  for (int64_t first = 0; first < weights.size(0); first += rows_at_once) {
    const at::Tensor part = weights.slice(0, first, first + rows_at_once);
    const at::Tensor on_host = at::empty(part.sizes(), part.scalar_type());
    FillFirstWeights(config, table, on_host, [first](int64_t i) { return first + i; });
    part.copy_(on_host);
  }
}

// A bit for each row of a table.
class RowSet {
 public:
  explicit RowSet(int64_t rows) : words_(rows / 64 + 2) {}

  // A pruned id lands in the first word, which stands for no row.
  void Add(std::span<const int64_t> ids) {
    uint64_t* words = words_.data() + 1;
    for (const int64_t id : ids) words[id >> 6] |= Bit(id);
  }
  // `bits` is int64, on the CPU.
  void AddBits(const at::Tensor& bits) {
    const auto* more = bits.const_data_ptr<int64_t>();
    for (int64_t w = 0; w < bits.numel(); ++w) words_[w + 1] |= more[w];
  }
  void Remove(int64_t id) { words_[id / 64 + 1] &= ~Bit(id); }

  std::vector<int64_t> Ids() const {
    std::vector<int64_t> ids;
    for (int64_t w = 1; w < std::ssize(words_); ++w) {
      for (uint64_t bits = words_[w]; bits != 0; bits &= bits - 1)
        ids.push_back((w - 1) * 64 + std::countr_zero(bits));
    }
    return ids;
  }

 private:
  static uint64_t Bit(int64_t id) { return uint64_t{1} << (id & 63); }

  std::vector<uint64_t> words_;
};

// An id is its own row.
class IdLease : public Lease {
 public:
  IdLease(IdBatch batch, std::span<RowSet> changed) : batch_(std::move(batch)), changed_(changed) {}
  std::span<const int64_t> ids() const override { return batch_.ids; }
  std::span<const int64_t> rows() const override { return batch_.ids; }
  void MarkChanged() override {
    for (size_t r = 0; r < batch_.tables.size(); ++r) changed_[batch_.tables[r]].Add(batch_.run(r));
  }

 private:
  const IdBatch batch_;
  const std::span<RowSet> changed_;  // by table
};

}  // namespace

class DenseTbe::Source : public RowSource {
 public:
  Source(const TbeConfig& config, c10::Device device, Pages pages) : config_(config) {
    for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
      const TableConfig& table = config.tables[t];
      if (table.rows == kUnboundedRows)
        throw InputError(TableLabel(config, t) + " is unbounded, which needs an SSD TBE");
      RECPERF_RANGE("tbe/initialize", table.rows);
      const TableLayout& layout = layouts_.emplace_back(table, config.optimizer);
      // A pruned id may be read as row 0.
      const int64_t rows = std::max<int64_t>(table.rows, 1);
      state_.push_back(Allocate({rows, layout.state_bytes}, at::kByte, device, pages).zero_());
      const at::Tensor& weights = weights_.emplace_back(
          Allocate({rows, table.dim}, internal::DtypeOf(table.precision), device, pages));
      // Growing a view of the table must not copy all of it.
      weights.storage().unsafeGetStorageImpl()->set_resizable(false);
      Initialize(config, t, weights);
      changed_.emplace_back(table.rows);
      if (device.is_cuda())
        changed_on_gpu_.push_back(
            Allocate({table.rows / 64 + 1}, at::kLong, device, pages).zero_());
    }
  }

  void Prefetch(IdBatch /*batch*/) override {}

  std::unique_ptr<Lease> Acquire(IdBatch batch) override {
    return std::make_unique<IdLease>(std::move(batch), changed_);
  }

  void Erase(int64_t table, std::span<const int64_t> ids) override {
    FetchChangedRows(table);
    const c10::Device device = weights_[table].device();
    const TableLayout& layout = layouts_[table];
    const int64_t dim = config_.tables[table].dim;
    const size_t rows_at_once = (1 << 20) / dim;
    for (size_t first = 0; first < ids.size(); first += rows_at_once) {
      const auto some = ids.subspan(first, std::min(rows_at_once, ids.size() - first));
      const int64_t count = std::ssize(some);
      const at::Tensor rows = internal::Staging(device, {count}, at::kLong);
      std::ranges::copy(some, rows.mutable_data_ptr<int64_t>());
      const auto overwrite = [&](std::byte* array, const at::Tensor& values) {
        const int64_t bytes = values.size(1) * values.element_size();
        internal::MoveRowsAndWait(device, {array, bytes, rows.const_data_ptr<int64_t>(), count,
                                           BytesIn(values), bytes, /*into_array=*/true});
      };
      const at::Tensor weights =
          internal::Staging(device, {count, dim}, weights_[table].scalar_type());
      FillFirstWeights(config_, table, weights, [some](int64_t i) { return some[i]; });
      overwrite(Rows(table).weights.data, weights);
      if (layout.state_bytes > 0) {
        overwrite(BytesIn(state_[table]),
                  internal::Staging(device, {count, layout.state_bytes}, at::kByte).zero_());
      }
    }
    for (const int64_t id : ids) changed_[table].Remove(id);
  }

  void ListIds(int64_t table, const RowStore::TakeIds& take) override {
    FetchChangedRows(table);
    take(changed_[table].Ids());
  }

  bool IdsAreRows() const override { return true; }
  uint32_t* ChangedRowsOnGpu(int64_t table) override {
    gpu_sets_bits_ = true;
    return static_cast<uint32_t*>(changed_on_gpu_[table].mutable_data_ptr());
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

  at::Tensor weights(int64_t table) const {
    return weights_[table].narrow(0, 0, config_.tables[table].rows).detach();
  }

 private:
  void FetchChangedRows(int64_t table) {
    if (!gpu_sets_bits_) return;
    const at::AutoDispatchBelowADInplaceOrView in_any_mode;
    const at::Tensor& bits = changed_on_gpu_[table];
    changed_[table].AddBits(bits.cpu());
    bits.zero_();
    CurrentStream(bits.device()).synchronize();
  }

  const TbeConfig config_;
  std::vector<RowSet> changed_;
  std::vector<at::Tensor> changed_on_gpu_;  // those that changed_ may lack
  bool gpu_sets_bits_ = false;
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
  const auto call = EnterToQueue();
  if (gpu() != nullptr) gpu()->Follow();
  KeepSeenRows();
  return source_->weights(index);
}

}  // namespace recperf
