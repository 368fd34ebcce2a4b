#include "lib/tbe/gpu_slots.h"

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>

#include "lib/launch/cuda_stream.h"
#include "lib/launch/launch_embedding.h"
#include "lib/tbe/inputs.h"

namespace recperf::internal {
namespace {

c10::Stream SideStream(c10::Device gpu) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  // The short copies should not queue behind the blocks of long kernels.
  return c10::impl::VirtualGuardImpl(at::kCUDA).getStreamFromGlobalPool(gpu,
                                                                        /*isHighPriority=*/true);
}

// Every copy ends by waiting for the side stream. So the staging is free again, the kernels that
// are launched later see the rows, and no block is freed while that stream uses it.
class GpuMemory final : public SlotMemory {
 public:
  GpuMemory(c10::Device gpu, int64_t row_bytes)
      : gpu_(gpu), row_bytes_(row_bytes), side_(SideStream(gpu)) {}

  std::byte* rows() const override { return BytesIn(rows_); }

  void Grow(int64_t slots) override {
    const at::Tensor grown = at::empty({slots * row_bytes_}, at::dtype(at::kByte).device(gpu_));
    if (rows_.defined()) {
      grown.narrow(0, 0, rows_.numel()).copy_(rows_);
      // The old block may belong to another stream, which could reuse it at once.
      CurrentStream(gpu_).synchronize();
    }
    rows_ = grown;
  }

  std::function<void()> FenceAfterKernels() override {
    auto event = std::make_shared<c10::Event>(at::kCUDA);
    event->record(CurrentStream(gpu_));
    return [this, event] { event->block(side_); };
  }

  void CopyOut(std::span<const int32_t> slots, std::byte* packed) override {
    Stage(slots);
    Move(/*into_array=*/false);
    std::copy_n(BytesIn(staged_rows_), staged_ * row_bytes_, packed);
  }

  std::vector<std::byte*> BeginFill(std::span<const int32_t> slots) override {
    Stage(slots);
    std::vector<std::byte*> addresses(slots.size());
    std::byte* first = BytesIn(staged_rows_);
    for (int64_t i = 0; i < staged_; ++i) addresses[i] = first + i * row_bytes_;
    return addresses;
  }

  void EndFill() override { Move(/*into_array=*/true); }

 private:
  void Stage(std::span<const int32_t> slots) {
    staged_ = std::ssize(slots);
    if (!staged_slots_.defined() || staged_slots_.numel() < staged_) {
      // Without a current device, pinning would start up GPU 0.
      const c10::StreamGuard guard(side_);
      const int64_t capacity = staged_ + staged_ / 4 + 1;
      staged_rows_ = Staging(gpu_, {capacity * row_bytes_}, at::kByte);
      staged_slots_ = Staging(gpu_, {capacity}, at::kLong);
    }
    std::ranges::copy(slots, staged_slots_.mutable_data_ptr<int64_t>());
  }

  void Move(bool into_array) {
    const c10::StreamGuard guard(side_);
    MoveRowsAndWait(gpu_, {rows(), row_bytes_, staged_slots_.const_data_ptr<int64_t>(), staged_,
                           BytesIn(staged_rows_), row_bytes_, into_array});
  }

  const c10::Device gpu_;
  const int64_t row_bytes_;
  const c10::Stream side_;
  at::Tensor rows_;
  at::Tensor staged_slots_;
  at::Tensor staged_rows_;
  int64_t staged_ = 0;
};

}  // namespace

std::unique_ptr<SlotMemory> GpuSlots(c10::Device gpu, int64_t row_bytes) {
  return std::make_unique<GpuMemory>(gpu, row_bytes);
}

}  // namespace recperf::internal
