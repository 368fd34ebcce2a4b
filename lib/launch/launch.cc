#include "lib/launch/launch.h"

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <fstream>
#include <span>

#include "kernels/cpu/copy.h"
#include "kernels/cpu/sum.h"
#include "kernels/cuda/copy.h"
#include "kernels/cuda/sum.h"
#include "lib/core/nvtx.h"
#include "lib/launch/cuda_stream.h"
#include "lib/launch/runtime_info.h"
#include "lib/launch/spread.h"

namespace recperf::internal {
namespace {

// Waking a thread costs about as much as copying this many bytes.
constexpr int64_t kBytesPerThread = 128 << 10;

// The part that one core can use. On AMD, sysconf gives the sum over the whole socket.
int64_t LastLevelCacheBytes() {
  int64_t kib = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kib;
  return kib > 0 ? kib << 10 : sysconf(_SC_LEVEL3_CACHE_SIZE);
}

// Source and destination together then exceed half the last-level cache, so the output would not
// be found there later.
int64_t StreamingBytes() {
  static const int64_t kBytes = std::clamp<int64_t>(LastLevelCacheBytes() / 4, 4 << 20, 32 << 20);
  return kBytes;
}

int64_t BytesOf(kernels::SumType type) {
  using enum kernels::SumType;
  switch (type) {
    case kBool:
    case kInt8:
      return 1;
    case kInt16:
    case kHalf:
    case kBfloat16:
      return 2;
    case kInt32:
    case kFloat:
      return 4;
    case kInt64:
    case kDouble:
      return 8;
  }
  __builtin_unreachable();
}

// Calls launch(table, stream) with `device` current, after uploading a table that needs it.
template <class Launch>
void OnGpu(c10::Device device, std::span<const std::byte> bytes, const Launch& launch) {
  const c10::DeviceGuard guard(device);
  kernels::cuda::Table table{bytes};
  at::Tensor uploaded;
  if (bytes.size() > kernels::cuda::kInlineTableBytes) {
    // Both of libtorch's caching allocators hold a freed block back until the stream has used it.
    const at::Tensor pinned =
        at::empty({std::ssize(bytes)}, at::dtype(at::kByte).pinned_memory(true));
    std::ranges::copy(bytes, static_cast<std::byte*>(pinned.mutable_data_ptr()));
    uploaded = pinned.to(device, /*non_blocking=*/true);
    table.on_device = static_cast<const std::byte*>(uploaded.const_data_ptr());
  }
  launch(table, NativeHandle(CurrentStream(device)));
}

}  // namespace

void LaunchCopy(c10::Device device, const kernels::CopyList& list) {
  assert(device.is_cpu() || device.is_cuda());
  if (list.num_descs == 0) return;
  const int64_t bytes = list.descs[list.num_descs - 1].end;
  RECPERF_RANGE("launch/copy", bytes);
  if (device.is_cuda()) {
    const kernels::cuda::TiledCopies tiled = kernels::cuda::TileCopies(list);
    CountLaunches((tiled.num_tiles > 0 ? 1 : 0) + std::ssize(tiled.for_engine));
    return OnGpu(device, tiled.table, [&](const kernels::cuda::Table& table, void* stream) {
      kernels::cuda::Copy(tiled, table, stream);
    });
  }
  CountLaunches(1);
  using kernels::cpu::StoreMode;
  const StoreMode mode =
      bytes >= StreamingBytes() ? kernels::cpu::BestStreamingMode() : StoreMode::kCached;
  Spread(bytes, kBytesPerThread,
         [&](int64_t begin, int64_t end) { kernels::cpu::Copy(list, mode, begin, end); });
}

void LaunchSum(c10::Device device, const kernels::SumArgs& args, int64_t size) {
  assert(device.is_cpu() || device.is_cuda());
  if (size == 0) return;
  RECPERF_RANGE("launch/sum", size * args.num_inputs * BytesOf(args.type));
  CountLaunches(1);
  if (device.is_cuda()) {
    return OnGpu(device, std::as_bytes(std::span(args.inputs, args.num_inputs)),
                 [&](const kernels::cuda::Table& table, void* stream) {
                   kernels::cuda::Sum(args, size, table, stream);
                 });
  }
  constexpr int64_t kTypicalElementBytes = 4;
  const int64_t grain =
      std::max<int64_t>(kBytesPerThread / kTypicalElementBytes / args.num_inputs, 256);
  Spread(size, grain, [&](int64_t begin, int64_t end) { kernels::cpu::Sum(args, begin, end); });
}

}  // namespace recperf::internal
