#include "lib/launch/launch.h"

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <fstream>
#include <optional>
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

namespace cuda = kernels::cuda;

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

const std::byte* AddressOf(const at::Tensor& table) {
  return table.defined() ? static_cast<const std::byte*>(table.const_data_ptr()) : nullptr;
}

// Calls launch(table, stream) with `device` current, after uploading a table that needs it.
template <class Launch>
void OnGpu(c10::Device device, std::span<const std::byte> bytes, const Launch& launch) {
  const c10::DeviceGuard guard(device);
  const at::Tensor uploaded =
      bytes.size() > cuda::kInlineTableBytes ? UploadTable(device, bytes) : at::Tensor();
  launch({bytes, AddressOf(uploaded)}, NativeHandle(CurrentStream(device)));
}

void CopyOnGpu(c10::Device device, const cuda::TiledCopies& tiled) {
  OnGpu(device, tiled.table,
        [&](const cuda::Table& table, void* stream) { cuda::Copy(tiled, table, stream); });
}

}  // namespace

struct KeptTiles {
  void Copy(c10::Device device) {
    // A graph may outlive the plan, so it gets a table of its own.
    if (tiled->table.size() <= cuda::kSmallTableBytes || IsCapturing(device))
      return CopyOnGpu(device, *tiled);
    const c10::DeviceGuard guard(device);
    // Used on one stream only, a table needs no event, neither for its upload nor to be freed.
    if (const c10::Stream current = CurrentStream(device); stream != current) {
      on_device = UploadTable(device, tiled->table);
      stream = current;
    }
    cuda::Copy(*tiled, {tiled->table, AddressOf(on_device)}, NativeHandle(*stream));
  }

  std::optional<cuda::TiledCopies> tiled;
  at::Tensor on_device;
  std::optional<c10::Stream> stream;
};

std::shared_ptr<KeptTiles> MakeKeptTiles() { return std::make_shared<KeptTiles>(); }

bool IsCapturing(c10::Device device) {
  return device.is_cuda() && cuda::IsCapturing(NativeHandle(CurrentStream(device)));
}

void RefuseCapture(c10::Device device, const char* what) {
  TORCH_CHECK(!IsCapturing(device), "a CUDA graph cannot capture ", what);
}

at::Tensor UploadTable(c10::Device gpu, std::span<const std::byte> bytes) {
  at::Tensor table = at::empty({std::ssize(bytes)}, at::dtype(at::kByte).device(gpu));
  // A graph would read a pinned block again after it has been reused.
  if (bytes.size() <= cuda::kInlineTableBytes || IsCapturing(gpu)) {
    cuda::Write(table.mutable_data_ptr(), bytes, NativeHandle(CurrentStream(gpu)));
    return table;
  }
  // Both of libtorch's caching allocators hold a freed block back until the stream has used it.
  const at::Tensor pinned =
      at::empty({std::ssize(bytes)}, at::dtype(at::kByte).pinned_memory(true));
  std::ranges::copy(bytes, static_cast<std::byte*>(pinned.mutable_data_ptr()));
  return table.copy_(pinned, /*non_blocking=*/true);
}

void LaunchCopy(c10::Device device, const kernels::CopyList& list, bool between_gpus,
                KeptTiles* kept) {
  assert(device.is_cpu() || device.is_cuda());
  if (list.num_descs == 0) return;
  const int64_t bytes = list.descs[list.num_descs - 1].end;
  RECPERF_RANGE("launch/copy", bytes);
  if (device.is_cuda()) {
    if (kept == nullptr) return CopyOnGpu(device, cuda::TileCopies(list, between_gpus));
    if (!kept->tiled) kept->tiled = cuda::TileCopies(list, between_gpus);
    return kept->Copy(device);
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
  if (device.is_cuda()) {
    return OnGpu(
        device, std::as_bytes(std::span(args.inputs, args.num_inputs)),
        [&](const cuda::Table& table, void* stream) { cuda::Sum(args, size, table, stream); });
  }
  CountLaunches(1);
  constexpr int64_t kTypicalElementBytes = 4;
  const int64_t grain =
      std::max<int64_t>(kBytesPerThread / kTypicalElementBytes / args.num_inputs, 256);
  Spread(size, grain, [&](int64_t begin, int64_t end) { kernels::cpu::Sum(args, begin, end); });
}

}  // namespace recperf::internal
