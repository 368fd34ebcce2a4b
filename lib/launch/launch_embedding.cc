#include "lib/launch/launch_embedding.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <vector>

#include "kernels/cpu/embedding_lookup.h"
#include "kernels/cpu/embedding_quantized.h"
#include "kernels/cpu/embedding_update.h"
#include "kernels/cuda/embedding.h"
#include "lib/core/nvtx.h"
#include "lib/launch/cuda_stream.h"
#include "lib/launch/launch.h"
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

}  // namespace

at::Tensor Staging(c10::Device device, at::IntArrayRef sizes, at::ScalarType dtype) {
  return at::empty(sizes, at::dtype(dtype).pinned_memory(device.is_cuda()));
}

void LookupOnCpu(const kernels::Bags& bags, std::span<const Feature> features, float* out) {
  RECPERF_RANGE("tbe/lookup", bags.num_ids);
  if (bags.num_bags == 0) return;
  CountLaunches(1);
  SpreadBags(bags, features, [&](const Feature& feature, int64_t begin, int64_t end) {
    kernels::cpu::Lookup(bags, feature, out, begin, end);
  });
}

void QuantizedLookupOnCpu(const kernels::Bags& bags, std::span<const Feature> features,
                          QuantizedPrecision precision, float* out) {
  RECPERF_RANGE("tbe/lookup", bags.num_ids);
  if (bags.num_bags == 0) return;
  CountLaunches(1);
  SpreadBags(bags, features, [&](const Feature& feature, int64_t begin, int64_t end) {
    kernels::cpu::QuantizedLookup(bags, feature, precision, out, begin, end);
  });
}

at::Tensor SampleWeightGradientsOnCpu(const kernels::Bags& bags, std::span<const Feature> features,
                                      const float* grad_output, float max_gradient) {
  RECPERF_RANGE("tbe/weight_gradients", bags.num_ids);
  at::Tensor gradients = at::zeros({bags.num_ids}, at::dtype(at::kFloat).device(at::kCPU));
  if (bags.num_ids == 0 || bags.num_bags == 0) return gradients;
  auto* out = gradients.mutable_data_ptr<float>();
  CountLaunches(1);
  SpreadBags(bags, features, [&](const Feature& feature, int64_t begin, int64_t end) {
    kernels::cpu::SampleWeightGradients(bags, feature, grad_output, max_gradient, out, begin, end);
  });
  return gradients;
}

void UpdateOnCpu(const kernels::Bags& bags, std::span<const Feature> features,
                 const float* grad_output, const kernels::Optimizer& optimizer) {
  if (bags.num_ids == 0) return;
  CountLaunches(1);
  std::vector<std::vector<const Feature*>> tables;
  for (const Feature& feature : features) {
    tables.resize(std::max<size_t>(tables.size(), feature.table_index + 1));
    tables[feature.table_index].push_back(&feature);
  }
  const auto scales = std::make_unique_for_overwrite<float[]>(
      std::ranges::any_of(features, &Feature::mean) ? bags.num_ids : 0);
  // Threads share out the tables if there are enough of them, and otherwise each table's rows.
  const int threads = at::get_num_threads();
  std::atomic<size_t> next = 0;
  Spread(
      std::ssize(tables) >= 2 * threads ? threads : 1, 1, [&](int64_t /*begin*/, int64_t /*end*/) {
        // Backwards, because the rows that were looked up last may still be cached.
        for (size_t done = next++; done < tables.size(); done = next++)
          UpdateTable(bags, tables[tables.size() - 1 - done], grad_output, optimizer, scales.get());
      });
}

void MoveRowsAndWait(c10::Device device, const kernels::RowMoves& moves) {
  if (moves.count == 0) return;
  if (device.is_cuda()) {
    RefuseCapture(device, "a copy of rows to or from the host");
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
