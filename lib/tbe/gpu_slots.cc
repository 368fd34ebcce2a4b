#include "lib/tbe/gpu_slots.h"

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>
#include <map>
#include <utility>

#include "lib/launch/cuda_stream.h"
#include "lib/launch/launch_embedding.h"
#include "lib/tbe/gpu_context.h"
#include "lib/tbe/inputs.h"

namespace recperf::internal {
namespace {

// Every copy ends by waiting for the side stream. So the staging is free again, the kernels that
// are launched later see the rows, and no block is freed while that stream uses it.
class GpuMemory final : public SlotMemory {
 public:
  GpuMemory(GpuContext& context, int64_t unit)
      : context_(context), gpu_(context.device()), unit_(unit), side_(SideStream(gpu_)) {}

  // Most calls of CUDA would otherwise start up GPU 0, in each process of a job.
  void AdoptThread() override { c10::impl::VirtualGuardImpl(at::kCUDA).setDevice(gpu_); }

  std::byte* rows() const override { return BytesIn(rows_); }

  void Grow(int64_t bytes) override {
    context_.Queue([&](const GpuContext::Turn& turn) {
      const at::Tensor grown = at::empty({bytes}, at::dtype(at::kByte).device(gpu_));
      if (rows_.defined()) grown.narrow(0, 0, rows_.numel()).copy_(rows_);
      // The old block may belong to another stream, which could reuse it at once.
      turn.stream.synchronize();
      rows_ = grown;
    });
  }

  std::function<void()> FenceAfterKernels() override {
    return [this, event = context_.last_work()] { event->block(side_); };
  }

  void CopyOut(std::span<const Place> places, std::span<std::byte* const> to) override {
    const std::vector<std::byte*> staged = Stage(places);
    Move(/*into_array=*/false);
    for (size_t i = 0; i < places.size(); ++i) std::copy_n(staged[i], places[i].bytes, to[i]);
  }

  std::vector<std::byte*> BeginFill(std::span<const Place> places) override {
    return Stage(places);
  }
  void EndFill() override { Move(/*into_array=*/true); }

 private:
  // Rows of one size, which one launch moves.
  struct Group {
    int64_t count = 0;
    int64_t* rows = nullptr;
    std::byte* packed = nullptr;
  };

  void Reserve(at::Tensor& staging, int64_t elements, at::ScalarType dtype) const {
    if (staging.defined() && staging.numel() >= elements) return;
    // Without a current device, pinning would start up GPU 0.
    const c10::StreamGuard guard(side_);
    staging = Staging(gpu_, {elements + elements / 4 + 1}, dtype);
  }

  // Returns where each row is in the staging.
  std::vector<std::byte*> Stage(std::span<const Place> places) {
    groups_.clear();
    int64_t total = 0;
    for (const Place place : places) {
      ++groups_[place.bytes].count;
      total += place.bytes;
    }
    Reserve(staged_rows_, total, at::kByte);
    Reserve(staged_numbers_, std::ssize(places), at::kLong);
    auto* numbers = staged_numbers_.mutable_data_ptr<int64_t>();
    std::byte* packed = BytesIn(staged_rows_);
    for (auto& [bytes, group] : groups_) {
      const int64_t count = group.count;
      group = {0, std::exchange(numbers, numbers + count),
               std::exchange(packed, packed + count * bytes)};
    }
    std::vector<std::byte*> addresses;
    addresses.reserve(places.size());
    for (const Place place : places) {
      Group& group = groups_[place.bytes];
      addresses.push_back(group.packed + group.count * place.bytes);
      group.rows[group.count++] = place.offset / unit_;
    }
    return addresses;
  }

  void Move(bool into_array) {
    const c10::StreamGuard guard(side_);
    for (const auto& [bytes, group] : groups_) {
      MoveRowsAndWait(gpu_,
                      {rows(), unit_, group.rows, group.count, group.packed, bytes, into_array});
    }
  }

  GpuContext& context_;
  const c10::Device gpu_;
  const int64_t unit_;
  const c10::Stream side_;
  at::Tensor rows_;
  at::Tensor staged_numbers_;
  at::Tensor staged_rows_;
  std::map<int64_t, Group> groups_;  // by size
};

}  // namespace

std::unique_ptr<SlotMemory> GpuSlots(GpuContext& gpu, int64_t unit) {
  return std::make_unique<GpuMemory>(gpu, unit);
}

}  // namespace recperf::internal
