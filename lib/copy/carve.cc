#include "lib/copy/carve.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/Storage.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "lib/core/arithmetic.h"
#include "lib/core/huge_pages.h"

namespace recperf {
namespace {

constexpr int64_t kAlignment = 64;
// malloc reuses blocks of up to 32 MiB, but gets larger ones from the system, to be zeroed, each
// time. So on the CPU a long list is carved from several blocks.
constexpr int64_t kCpuBlockBytes = 16 << 20;

// The byte before the data says how far back malloc's block starts. libtorch's copy-on-write
// cannot share a storage that keeps this in a context of its own.
void Free(void* data) {
  c10::profiledCPUMemoryReporter().Delete(data);
  auto* bytes = static_cast<uint8_t*>(data);
  std::free(bytes - bytes[-1]);
}

// Uninitialised CPU memory on a 64-byte boundary, which cannot be resized. libtorch's profiler sees
// it. Empty if the program has replaced libtorch's allocator, or if there is no memory.
//
// glibc's posix_memalign, which libtorch uses, asks for a little more than it keeps. So a block
// that was just freed is too small for the same request, and a loop takes turns between two blocks,
// with twice the memory to keep in cache. Plain malloc hands the same one out again.
c10::Storage ReusableBlock(int64_t bytes) {
  c10::Allocator* allocator = c10::GetCPUAllocator();
  if (allocator != c10::GetDefaultCPUAllocator()) return {};
  auto* block = static_cast<uint8_t*>(std::malloc(bytes + kAlignment));
  if (block == nullptr) return {};
  const uintptr_t skip = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
  uint8_t* data = block + skip;
  data[-1] = static_cast<uint8_t>(skip);
  c10::DataPtr owner(data, data, &Free, c10::DeviceType::CPU);
  c10::profiledCPUMemoryReporter().New(data, bytes);
  return {c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes), std::move(owner), allocator,
          /*resizable=*/false};
}

int64_t PaddedBytes(int64_t numel, at::ScalarType dtype) {
  return RoundUp(numel * static_cast<int64_t>(c10::elementSize(dtype)), kAlignment);
}

void AdviseIfLarge(void* data, int64_t bytes) {
  // From this size on the range holds a whole huge page, and the system call is cheap beside it.
  if (bytes >= 2 * kHugePageBytes) AdviseHugePages(data, bytes);
}

c10::Storage NewBlock(int64_t bytes, at::Device device) {
  if (device.is_cpu() && bytes > 0) {
    if (c10::Storage block = ReusableBlock(bytes)) {
      AdviseIfLarge(block.mutable_data(), bytes);
      return block;
    }
  }
  c10::Storage block = EmptyOutput({bytes}, at::kByte, device).storage();
  // Reallocating the block for one tensor would move all the others.
  block.unsafeGetStorageImpl()->set_resizable(false);
  return block;
}

void GiveOneBlock(at::TensorList tensors, int64_t bytes, at::Device device) {
  const c10::Storage storage = NewBlock(bytes, device);
  for (const at::Tensor& tensor : tensors)
    tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
}

// `spec(i)` describes tensor i. The tensors are built directly: going through the dispatcher for a
// view of the block would cost more than an allocation of its own.
template <class Spec>
std::vector<at::Tensor> CarveBlocks(size_t count, const Spec& spec, at::Device device) {
  std::vector<at::Tensor> tensors;
  if (count == 0) return tensors;
  tensors.reserve(count);
  const c10::DispatchKeySet keys(c10::computeDispatchKey(at::kByte, at::kStrided, device));
  size_t first = 0;
  int64_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    const TensorSpec wanted = spec(i);
    auto impl =
        c10::make_intrusive<c10::TensorImpl>(keys, c10::scalarTypeToTypeMeta(wanted.dtype), device);
    impl->set_sizes_contiguous(wanted.sizes);
    const int64_t bytes = PaddedBytes(impl->numel(), wanted.dtype);
    if (offset + bytes > kCpuBlockBytes && i > first && device.is_cpu()) {
      GiveOneBlock(at::TensorList(tensors).slice(std::exchange(first, i)), offset, device);
      offset = 0;
    }
    impl->set_storage_offset(offset >> std::countr_zero(c10::elementSize(wanted.dtype)));
    offset += bytes;
    tensors.emplace_back(std::move(impl));
  }
  // A block comes after its tensors. Small allocations behind it would keep malloc from handing out
  // the same, cached memory again.
  GiveOneBlock(at::TensorList(tensors).slice(first), offset, device);
  return tensors;
}

}  // namespace

at::Tensor EmptyOutput(at::IntArrayRef sizes, at::ScalarType dtype, at::Device device) {
  if (!device.is_cpu()) return at::empty(sizes, at::dtype(dtype).device(device));
  at::Tensor output = at::detail::empty_cpu(sizes, dtype);
  AdviseIfLarge(output.mutable_data_ptr(), static_cast<int64_t>(output.nbytes()));
  return output;
}

std::vector<at::Tensor> Carve(at::ArrayRef<TensorSpec> specs, at::Device device) {
  for (const TensorSpec& spec : specs) {
    at::detail::check_size_nonnegative(spec.sizes);
    const size_t needed =
        at::detail::computeStorageNbytesContiguous(spec.sizes, c10::elementSize(spec.dtype));
    TORCH_CHECK(needed < size_t{1} << 48, "a tensor of size ", spec.sizes, " is too large");
  }
  return CarveBlocks(specs.size(), [&](size_t i) { return specs[i]; }, device);
}

std::vector<at::Tensor> CarveLike(at::TensorList like, at::Device device,
                                  std::optional<at::ScalarType> dtype) {
  const auto spec = [&](size_t i) {
    return TensorSpec{like[i].sizes(), dtype.value_or(like[i].scalar_type())};
  };
  for (const at::Tensor& tensor : like) {
    TORCH_CHECK(tensor.numel() < int64_t{1} << 44, "a tensor of size ", tensor.sizes(),
                " is too large");
  }
  return CarveBlocks(like.size(), spec, device);
}

}  // namespace recperf
