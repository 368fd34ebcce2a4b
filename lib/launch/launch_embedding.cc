#include "lib/launch/launch_embedding.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <memory>
#include <vector>

#include "kernels/cpu/embedding_lookup.h"
#include "kernels/cpu/embedding_quantized.h"
#include "kernels/cpu/embedding_update.h"
#include "kernels/cuda/embedding.h"
#include "lib/core/nvtx.h"
#include "lib/launch/cuda_stream.h"
#include "lib/launch/runtime_info.h"
#include "lib/launch/spread.h"

namespace recperf::internal {
namespace {

using kernels::Feature;

// Calls work(feature, begin, end) for all bags. Each thread takes the same share of every feature,
// so uneven features stay balanced.
template <class Work>
void SpreadBags(const kernels::Bags& bags, std::span<const Feature> features, const Work& work) {
  constexpr int64_t kBagsPerThread = 32;
  const int64_t total = bags.num_bags;
  Spread(total, kBagsPerThread, [&](int64_t begin, int64_t end) {
    for (const Feature& feature : features) {
      const int64_t count = feature.end_bag - feature.first_bag;
      work(feature, count * begin / total, count * end / total);
    }
  });
}

void UpdateTable(const kernels::Bags& bags, std::span<const Feature* const> features,
                 const float* grad_output, const kernels::Optimizer& optimizer, float* scales) {
  kernels::cpu::TableUses table;
  {
    RECPERF_RANGE("tbe/group");
    table = kernels::cpu::GroupByRow(bags, features, grad_output, optimizer.max_gradient, scales);
  }
  RECPERF_RANGE("tbe/update", std::ssize(table.uses));
  constexpr int64_t kUsesPerThread = 512;
  Spread(std::ssize(table.uses), kUsesPerThread, [&](int64_t begin, int64_t end) {
    kernels::cpu::Update(bags, *features[0], table, optimizer, begin, end);
  });
}

// Both of libtorch's caching allocators hold a freed block back until the stream has used it.
at::Tensor Upload(c10::Device device, std::initializer_list<std::span<const std::byte>> arrays) {
  int64_t bytes = 0;
  for (const auto& array : arrays) bytes += std::ssize(array);
  const at::Tensor pinned = Staging(device, {bytes}, at::kByte);
  auto* next = static_cast<std::byte*>(pinned.mutable_data_ptr());
  for (const auto& array : arrays) next = std::ranges::copy(array, next).out;
  return pinned.to(device, /*non_blocking=*/true);
}

template <class T>
std::span<const std::byte> BytesIn(const T* values, int64_t count) {
  return std::as_bytes(std::span(values, values == nullptr ? 0 : count));
}

}  // namespace

at::Tensor Staging(c10::Device device, at::IntArrayRef sizes, at::ScalarType dtype) {
  return at::empty(sizes, at::dtype(dtype).pinned_memory(device.is_cuda()));
}

template <class Launch>
void EmbeddingLaunch::OnGpu(std::span<const Feature> features, const Launch& launch) {
  const c10::DeviceGuard guard(device_);
  if (!uploaded_.defined()) {
    // In a dense table an id is its own row.
    const int64_t own_ids = bags_.ids == bags_.rows ? 0 : bags_.num_ids;
    uploaded_ = Upload(
        device_, {BytesIn(bags_.offsets, bags_.num_bags + 1), BytesIn(bags_.rows, bags_.num_ids),
                  BytesIn(bags_.ids, own_ids), BytesIn(bags_.sample_weights, bags_.num_ids)});
    kernels::Bags& bags = uploaded_bags_ = bags_;
    bags.offsets = static_cast<const int64_t*>(uploaded_.const_data_ptr());
    bags.rows = bags.offsets + bags.num_bags + 1;
    bags.ids = bags.rows + own_ids;
    if (bags.sample_weights != nullptr)
      bags.sample_weights = reinterpret_cast<const float*>(bags.ids + bags.num_ids);
  }
  // A cache may move its rows between two launches, so the features go up each time.
  const at::Tensor table = Upload(device_, {std::as_bytes(features)});
  uint64_t most_rows = 0;
  for (const Feature& feature : features) most_rows |= feature.table.rows;
  const int row_bits = std::bit_width(most_rows);
  launch(kernels::cuda::Batch{uploaded_bags_, static_cast<const Feature*>(table.const_data_ptr()),
                              std::ssize(features), row_bits,
                              row_bits + static_cast<int>(std::bit_width(features.size() - 1))},
         NativeHandle(CurrentStream(device_)));
}

void EmbeddingLaunch::Lookup(std::span<const Feature> features, float* out) {
  RECPERF_RANGE("tbe/lookup", bags_.num_ids);
  if (bags_.num_bags == 0) return;
  CountLaunches(1);
  if (device_.is_cuda()) {
    return OnGpu(features, [&](const kernels::cuda::Batch& batch, void* stream) {
      kernels::cuda::Lookup(batch, out, stream);
    });
  }
  SpreadBags(bags_, features, [&](const Feature& feature, int64_t begin, int64_t end) {
    kernels::cpu::Lookup(bags_, feature, out, begin, end);
  });
}

void EmbeddingLaunch::QuantizedLookup(std::span<const Feature> features,
                                      QuantizedPrecision precision, float* out) {
  RECPERF_RANGE("tbe/lookup", bags_.num_ids);
  if (bags_.num_bags == 0) return;
  CountLaunches(1);
  SpreadBags(bags_, features, [&](const Feature& feature, int64_t begin, int64_t end) {
    kernels::cpu::QuantizedLookup(bags_, feature, precision, out, begin, end);
  });
}

at::Tensor EmbeddingLaunch::SampleWeightGradients(std::span<const Feature> features,
                                                  const float* grad_output, float max_gradient) {
  RECPERF_RANGE("tbe/weight_gradients", bags_.num_ids);
  at::Tensor gradients = at::zeros({bags_.num_ids}, at::dtype(at::kFloat).device(device_));
  if (bags_.num_ids == 0 || bags_.num_bags == 0) return gradients;
  auto* out = gradients.mutable_data_ptr<float>();
  CountLaunches(1);
  if (device_.is_cuda()) {
    OnGpu(features, [&](const kernels::cuda::Batch& batch, void* stream) {
      kernels::cuda::SampleWeightGradients(batch, grad_output, max_gradient, out, stream);
    });
  } else {
    SpreadBags(bags_, features, [&](const Feature& feature, int64_t begin, int64_t end) {
      kernels::cpu::SampleWeightGradients(bags_, feature, grad_output, max_gradient, out, begin,
                                          end);
    });
  }
  return gradients;
}

void EmbeddingLaunch::Update(std::span<const Feature> features, const float* grad_output,
                             const kernels::Optimizer& optimizer) {
  if (bags_.num_ids == 0) return;
  if (device_.is_cuda()) {
    RECPERF_RANGE("tbe/update", bags_.num_ids);
    CountLaunches(3);  // listing, sorting and updating
    return OnGpu(features, [&](const kernels::cuda::Batch& batch, void* stream) {
      const at::Tensor scratch = at::empty({kernels::cuda::UpdateScratchBytes(batch)},
                                           at::dtype(at::kByte).device(device_));
      kernels::cuda::Update(batch, grad_output, optimizer,
                            static_cast<std::byte*>(scratch.mutable_data_ptr()), stream);
    });
  }
  CountLaunches(1);
  std::vector<std::vector<const Feature*>> tables;
  for (const Feature& feature : features) {
    tables.resize(std::max<size_t>(tables.size(), feature.table_index + 1));
    tables[feature.table_index].push_back(&feature);
  }
  const auto scales = std::make_unique_for_overwrite<float[]>(
      std::ranges::any_of(features, &Feature::mean) ? bags_.num_ids : 0);
  // Threads share out the tables if there are enough of them, and otherwise each table's rows.
  const int threads = at::get_num_threads();
  std::atomic<size_t> next = 0;
  Spread(std::ssize(tables) >= 2 * threads ? threads : 1, 1,
         [&](int64_t /*begin*/, int64_t /*end*/) {
           for (size_t t = next++; t < tables.size(); t = next++)
             UpdateTable(bags_, tables[t], grad_output, optimizer, scales.get());
         });
}

void MoveRowsAndWait(c10::Device device, const kernels::RowMoves& moves) {
  if (moves.count == 0) return;
  if (device.is_cuda()) {
    const c10::DeviceGuard guard(device);
    const c10::Stream stream = CurrentStream(device);
    kernels::cuda::MoveRows(moves, NativeHandle(stream));
    return stream.synchronize();
  }
  for (int64_t i = 0; i < moves.count; ++i) {
    std::byte* row = moves.array + moves.rows[i] * moves.stride;
    std::byte* packed = moves.packed + i * moves.bytes;
    std::memcpy(moves.into_array ? row : packed, moves.into_array ? packed : row, moves.bytes);
  }
}

}  // namespace recperf::internal
