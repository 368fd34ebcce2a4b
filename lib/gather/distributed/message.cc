#include "lib/gather/distributed/message.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>

#include <algorithm>

#include "lib/core/arithmetic.h"

namespace recperf::internal {
namespace {

constexpr int64_t kWordBytes = sizeof(int64_t);
// Far above any memory, and low enough for a sum over a million ranks not to overflow.
constexpr int64_t kMaxMessageBytes = int64_t{1} << 42;

int64_t Padded(int64_t bytes) { return RoundUp(bytes, 64); }

int64_t PaddedBytes(const TensorSpec& spec) {
  const size_t bytes =
      at::detail::computeStorageNbytesContiguous(spec.sizes, c10::elementSize(spec.dtype));
  TORCH_CHECK(bytes < kMaxMessageBytes, "a tensor of size ", spec.sizes, " is too large to send");
  return Padded(static_cast<int64_t>(bytes));
}

// A storage for one tensor, so that growing or saving that does not reach its neighbours.
c10::Storage PartOf(const c10::Storage& whole, int64_t offset, int64_t bytes) {
  const auto release = [](void* owner) {
    c10::intrusive_ptr<c10::StorageImpl>::reclaim(static_cast<c10::StorageImpl*>(owner));
  };
  c10::DataPtr data(static_cast<std::byte*>(whole.mutable_data()) + offset,
                    c10::Storage(whole).unsafeReleaseStorageImpl(), release, whole.device());
  return {c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes), std::move(data),
          whole.allocator(), /*resizable=*/true};
}

// Built directly: a view made through the dispatcher would cost more than the tensor's transfer.
at::Tensor TensorAt(const at::Tensor& buffer, int64_t offset, const TensorSpec& spec) {
  const c10::DispatchKeySet keys(c10::computeDispatchKey(at::kByte, at::kStrided, buffer.device()));
  const auto element = static_cast<int64_t>(c10::elementSize(spec.dtype));
  // A GPU's allocator must find its own storage, for record_stream.
  const bool own = buffer.is_cpu();
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      own ? PartOf(buffer.storage(), offset, c10::multiply_integers(spec.sizes) * element)
          : c10::Storage(buffer.storage()),
      keys, c10::scalarTypeToTypeMeta(spec.dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(spec.sizes);
  if (!own) tensor.unsafeGetTensorImpl()->set_storage_offset(offset / element);
  return tensor;
}

std::vector<at::Tensor> TensorsOf(at::IntArrayRef table, const at::Tensor& buffer, int64_t start,
                                  int64_t end) {
  std::vector<at::Tensor> tensors;
  int64_t offset = start + Padded(std::ssize(table) * kWordBytes);
  while (!table.empty()) {
    TORCH_CHECK(table.size() >= 2 && table[0] >= 0 &&
                    table[0] < static_cast<int64_t>(at::ScalarType::Undefined) && table[1] >= 0 &&
                    table[1] <= std::ssize(table) - 2,
                "a message has a dtype or shape that this version of libtorch cannot read");
    const TensorSpec spec{table.slice(2, table[1]), static_cast<at::ScalarType>(table[0])};
    const int64_t bytes = PaddedBytes(spec);
    TORCH_CHECK(offset + bytes <= end, "a message is shorter than its shapes say");
    tensors.push_back(TensorAt(buffer, offset, spec));
    offset += bytes;
    table = table.slice(2 + spec.sizes.size());
  }
  return tensors;
}

}  // namespace

at::Tensor NewBuffer(int64_t bytes, at::Device device) {
  at::Tensor buffer = EmptyOutput({bytes}, at::kByte, device);
  buffer.storage().unsafeGetStorageImpl()->set_resizable(false);
  return buffer;
}

Message NewMessage(at::ArrayRef<TensorSpec> specs, Packing packing) {
  if (specs.empty()) return {};
  std::vector<int64_t> table;
  int64_t bytes = 0;
  for (const TensorSpec& spec : specs) {
    table.push_back(static_cast<int64_t>(spec.dtype));
    table.push_back(std::ssize(spec.sizes));
    table.insert(table.end(), spec.sizes.begin(), spec.sizes.end());
    bytes += PaddedBytes(spec);
    TORCH_CHECK(bytes < kMaxMessageBytes, "the tensors are too large to send: over 4 TiB");
  }
  const int64_t table_bytes = std::ssize(table) * kWordBytes;
  bytes += Padded(table_bytes);
  const auto [device, margin] = packing;
  at::Tensor buffer = NewBuffer(margin + bytes + margin, device);
  if (device.is_cpu()) {
    std::ranges::copy(table,
                      static_cast<int64_t*>(buffer.mutable_data_ptr()) + margin / kWordBytes);
  } else {
    TensorAt(buffer, margin, {std::ssize(table), at::kLong}).copy_(at::tensor(table, at::kLong));
  }
  return {buffer, bytes, table_bytes, TensorsOf(table, buffer, margin, margin + bytes)};
}

std::vector<at::Tensor> ReadMessage(const at::Tensor& buffer, int64_t start, int64_t end,
                                    int64_t table_bytes) {
  TORCH_CHECK(table_bytes >= 0 && table_bytes <= end - start,
              "a message is shorter than its table of shapes");
  const int64_t words = table_bytes / kWordBytes;
  const at::Tensor table = TensorAt(buffer, start, {words, at::kLong}).cpu();
  return TensorsOf({table.const_data_ptr<int64_t>(), static_cast<size_t>(words)}, buffer, start,
                   end);
}

}  // namespace recperf::internal
