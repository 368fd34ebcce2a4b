#include "lib/copy/carve.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/Storage.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "lib/core/arithmetic.h"
#include "lib/core/huge_pages.h"

namespace recperf {
namespace {

constexpr int64_t kAlignment = 64;
// malloc reuses blocks of up to 32 MiB, but gets larger ones from the system, to be zeroed, each
// time. So on the CPU a long list is carved from several blocks.
constexpr int64_t kCpuBlockBytes = 16 << 20;

// The byte before the data says how far back malloc's block starts.
void Free(void* data) {
  c10::profiledCPUMemoryReporter().Delete(data);
  auto* bytes = static_cast<uint8_t*>(data);
  std::free(bytes - bytes[-1]);
}

// Uninitialised CPU memory on a 64-byte boundary. libtorch's profiler sees it. Null if there is no
// memory.
//
// glibc's posix_memalign, which libtorch uses, asks for a little more than it keeps. So a block
// that was just freed is too small for the same request, and a loop takes turns between two blocks,
// with twice the memory to keep in cache. Plain malloc hands the same one out again.
c10::DataPtr ReusableBlock(int64_t bytes) {
  auto* block = static_cast<uint8_t*>(std::malloc(bytes + kAlignment));
  if (block == nullptr) return {};
  const uintptr_t skip = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
  uint8_t* data = block + skip;
  data[-1] = static_cast<uint8_t>(skip);
  c10::DataPtr owner(data, data, &Free, c10::DeviceType::CPU);
  c10::profiledCPUMemoryReporter().New(data, bytes);
  return owner;
}

constexpr c10::DispatchKeySet kCpuKeys(c10::DispatchKey::CPU);

c10::DispatchKeySet KeysOn(at::Device device) {
  return c10::DispatchKeySet(c10::computeDispatchKey(at::kByte, at::kStrided, device));
}

void AdviseIfLarge(void* data, int64_t bytes) {
  // From this size on the range holds a whole huge page, and the system call is cheap beside it.
  if (bytes >= 2 * kHugePageBytes) AdviseHugePages(data, bytes);
}

c10::DataPtr NewCpuBlock(c10::Allocator& allocator, int64_t bytes, bool zeros) {
  c10::DataPtr block;
  if (&allocator == c10::GetDefaultCPUAllocator() && bytes > 0) block = ReusableBlock(bytes);
  if (!block) block = allocator.allocate(bytes);
  AdviseIfLarge(block.get(), bytes);
  // Above this size, ATen's threads repay the cost of calling it.
  constexpr int64_t kSmallBytes = 1 << 20;
  if (zeros && bytes > kSmallBytes) {
    at::from_blob(block.get(), {bytes}, at::kByte).zero_();
  } else if (zeros && bytes > 0) {
    std::memset(block.get(), 0, bytes);
  }
  return block;
}

int64_t BytesOf(const TensorSpec& spec) {
  return c10::multiply_integers(spec.sizes) * static_cast<int64_t>(c10::elementSize(spec.dtype));
}

void CheckSize(const TensorSpec& spec) {
  at::detail::check_size_nonnegative(spec.sizes);
  const size_t needed =
      at::detail::computeStorageNbytesContiguous(spec.sizes, c10::elementSize(spec.dtype));
  TORCH_CHECK(needed < size_t{1} << 48, "a tensor of size ", spec.sizes, " is too large");
}

// One block of CPU memory, with the TensorImpls and StorageImpls of its tensors: an allocation for
// each of those would cost more than copying a small tensor. libtorch frees the two and the data
// separately, and tells us only an address, so each of the three has the arena's address before it.
// A context beside the data's address would do too, but libtorch's copy-on-write refuses one.
class Arena {
 public:
  static int64_t PaddedBytes(const TensorSpec& spec) {
    return RoundUp(BytesOf(spec) + kPointerBytes, kAlignment);
  }

  // Appends the tensors spec(first) to spec(end - 1), whose PaddedBytes add up to `bytes`.
  template <class Spec>
  static void Carve(const Spec& spec, size_t first, size_t end, int64_t bytes, bool zeros,
                    std::vector<at::Tensor>& tensors) {
    // The block comes last. Small allocations behind it would keep malloc from handing out the
    // same, cached memory again.
    auto* arena = new (operator new(sizeof(Arena) + (end - first) * sizeof(Slot))) Arena;
    // Counting each part as it is made would cost an atomic operation.
    int64_t unused = arena->references_ = kPartsOfTensor * static_cast<int64_t>(end - first) + 1;
    const auto release_unused = c10::make_scope_exit([&] { arena->Release(unused); });
    c10::Allocator* allocator = c10::GetCPUAllocator();
    arena->block_ = NewCpuBlock(*allocator, kAlignment + bytes, zeros);

    auto* data = static_cast<std::byte*>(arena->block_.get()) + kAlignment;
    auto* slot = reinterpret_cast<Slot*>(arena + 1);
    for (size_t i = first; i < end; ++i, ++slot) {
      const TensorSpec wanted = spec(i);
      slot->tensor_owner = slot->storage_owner = OwnerOf(data) = arena;
      unused -= kPartsOfTensor;
      auto storage = c10::intrusive_ptr<c10::StorageImpl>::unsafe_steal_from_new(
          ::new (slot->storage) Part<c10::StorageImpl>(
              c10::StorageImpl::use_byte_size_t(), BytesOf(wanted),
              c10::DataPtr(data, data, &ReleasePart, at::kCPU), allocator, /*resizable=*/true));
      tensors.emplace_back(
          c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::unsafe_steal_from_new(
              ::new (slot->tensor) Part<c10::TensorImpl>(std::move(storage), kCpuKeys,
                                                         c10::scalarTypeToTypeMeta(wanted.dtype))));
      tensors.back().unsafeGetTensorImpl()->set_sizes_contiguous(wanted.sizes);
      data += PaddedBytes(wanted);
    }
  }

 private:
  static constexpr int64_t kPointerBytes = sizeof(void*);
  static constexpr int64_t kPartsOfTensor = 3;

  template <class Impl>
  struct Part final : Impl {
    using Impl::Impl;
    static void* operator new(size_t) = delete;
    static void operator delete(void* part) { ReleasePart(part); }
  };

  struct Slot {
    Arena* tensor_owner;
    alignas(c10::TensorImpl) std::byte tensor[sizeof(c10::TensorImpl)];
    Arena* storage_owner;
    alignas(c10::StorageImpl) std::byte storage[sizeof(c10::StorageImpl)];
  };
  static_assert(offsetof(Slot, tensor) == kPointerBytes &&
                offsetof(Slot, storage) == offsetof(Slot, storage_owner) + kPointerBytes);

  static Arena*& OwnerOf(void* part) { return static_cast<Arena**>(part)[-1]; }
  static void ReleasePart(void* part) { OwnerOf(part)->Release(1); }

  void Release(int64_t count) {
    if (references_.fetch_sub(count, std::memory_order_acq_rel) != count) return;
    this->~Arena();
    operator delete(this);
  }

  std::atomic<int64_t> references_;
  c10::DataPtr block_;
};

// One tensor has nothing to share, and an arena would only add to its cost.
C10_ALWAYS_INLINE at::Tensor AloneOnCpu(const TensorSpec& spec, bool zeros) {
  c10::Allocator* allocator = c10::GetCPUAllocator();
  const int64_t bytes = BytesOf(spec);
  auto impl = c10::make_intrusive<c10::TensorImpl>(kCpuKeys, c10::scalarTypeToTypeMeta(spec.dtype),
                                                   at::Device(at::kCPU));
  impl->set_sizes_contiguous(spec.sizes);
  impl->set_storage_keep_dtype({c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes),
                                NewCpuBlock(*allocator, bytes, zeros), allocator,
                                /*resizable=*/true});
  return at::Tensor(std::move(impl));
}

template <class Spec>
void CarveOnCpu(size_t count, const Spec& spec, bool zeros, std::vector<at::Tensor>& tensors,
                int64_t block_bytes = kCpuBlockBytes) {
  if (count == 1) return tensors.push_back(AloneOnCpu(spec(0), zeros));
  size_t first = 0;
  int64_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    const int64_t bytes = Arena::PaddedBytes(spec(i));
    if (total + bytes > block_bytes && i > first) {
      Arena::Carve(spec, std::exchange(first, i), i, std::exchange(total, 0), zeros, tensors);
    }
    total += bytes;
  }
  if (count > 0) Arena::Carve(spec, first, count, total, zeros, tensors);
}

// torch::save gives all tensors of a storage one dtype, so each dtype has its own block.
template <class Spec>
void CarveOnDevice(size_t count, const Spec& spec, at::Device device, bool zeros,
                   std::vector<at::Tensor>& tensors) {
  std::map<at::ScalarType, int64_t> bytes;
  for (size_t i = 0; i < count; ++i) {
    const TensorSpec wanted = spec(i);
    auto impl = c10::make_intrusive<c10::TensorImpl>(
        KeysOn(device), c10::scalarTypeToTypeMeta(wanted.dtype), device);
    impl->set_sizes_contiguous(wanted.sizes);
    int64_t& offset = bytes[wanted.dtype];
    impl->set_storage_offset(offset / static_cast<int64_t>(impl->itemsize()));
    offset += RoundUp(BytesOf(wanted), kAlignment);
    tensors.emplace_back(std::move(impl));
  }
  for (const auto& [dtype, total] : bytes) {
    const at::Tensor all = EmptyOutput({total}, at::kByte, device);
    if (zeros) all.zero_();
    const c10::Storage& block = all.storage();
    // Reallocating the block for one tensor would move all the others.
    block.unsafeGetStorageImpl()->set_resizable(false);
    for (const at::Tensor& tensor : tensors) {
      if (tensor.scalar_type() == dtype)
        tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(block);
    }
  }
}

// `spec(i)` describes tensor i. The tensors are built directly: going through the dispatcher for a
// view of the block would cost more than an allocation of its own.
template <class Spec>
std::vector<at::Tensor> CarveBlocks(size_t count, const Spec& spec, at::Device device, bool zeros) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(count);
  if (device.is_cpu()) {
    CarveOnCpu(count, spec, zeros, tensors);
  } else {
    CarveOnDevice(count, spec, device, zeros, tensors);
  }
  return tensors;
}

void CheckSizes(at::TensorList like) {
  for (const at::Tensor& tensor : like) {
    TORCH_CHECK(tensor.numel() < int64_t{1} << 44, "a tensor of size ", tensor.sizes(),
                " is too large");
  }
}

std::vector<at::Tensor> CarveAs(at::TensorList like, at::Device device,
                                std::optional<at::ScalarType> dtype, bool zeros) {
  const auto spec = [&](size_t i) {
    return TensorSpec{like[i].sizes(), dtype.value_or(like[i].scalar_type())};
  };
  CheckSizes(like);
  return CarveBlocks(like.size(), spec, device, zeros);
}

}  // namespace

at::Tensor EmptyOutput(at::IntArrayRef sizes, at::ScalarType dtype, at::Device device) {
  if (!device.is_cpu()) return at::empty(sizes, at::dtype(dtype).device(device));
  CheckSize({sizes, dtype});
  return AloneOnCpu({sizes, dtype}, /*zeros=*/false);
}

std::vector<at::Tensor> Carve(at::ArrayRef<TensorSpec> specs, at::Device device) {
  for (const TensorSpec& spec : specs) CheckSize(spec);
  return CarveBlocks(specs.size(), [&](size_t i) { return specs[i]; }, device, /*zeros=*/false);
}

std::vector<at::Tensor> CarveLike(at::TensorList like, at::Device device,
                                  std::optional<at::ScalarType> dtype) {
  return CarveAs(like, device, dtype, /*zeros=*/false);
}

std::vector<at::Tensor> internal::SeparateLike(at::TensorList like, at::Device device) {
  constexpr int64_t kBlockBytes = 512 << 10;
  const auto spec = [&](size_t i) { return TensorSpec{like[i].sizes(), like[i].scalar_type()}; };
  std::vector<at::Tensor> tensors;
  tensors.reserve(like.size());
  if (device.is_cpu()) {
    CheckSizes(like);
    CarveOnCpu(like.size(), spec, /*zeros=*/false, tensors, kBlockBytes);
    return tensors;
  }
  for (const at::Tensor& tensor : like)
    tensors.push_back(EmptyOutput(tensor.sizes(), tensor.scalar_type(), device));
  return tensors;
}

std::vector<at::Tensor> CarveZerosLike(at::TensorList like, at::Device device,
                                       std::optional<at::ScalarType> dtype) {
  return CarveAs(like, device, dtype, /*zeros=*/true);
}

}  // namespace recperf
