#include "bench/baselines/gather.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>

#include "bench/harness/memory_ceilings.h"
#include "bench/harness/trial.h"
#include "lib/launch/cuda_stream.h"

namespace recperf::bench {
namespace {

void CheckCuda(cudaError_t status) {
  TORCH_CHECK(status == cudaSuccess, cudaGetErrorString(status));
}

bool HasWholeRows(const at::Tensor& input) {
  return input.dim() == 2 && input.stride(1) == 1 && input.stride(0) >= input.size(1);
}

cudaStream_t HandleOf(const c10::Stream& stream) {
  return static_cast<cudaStream_t>(NativeHandle(stream));
}

void QueueCopy(const at::Tensor& output, const at::Tensor& input, cudaStream_t stream) {
  if (input.numel() == 0) return;
  cudaError_t status = cudaSuccess;
  if (HasWholeRows(input)) {
    const int64_t width = input.size(1) * input.element_size();
    status = cudaMemcpy2DAsync(output.mutable_data_ptr(), width, input.const_data_ptr(),
                               input.stride(0) * input.element_size(), width, input.size(0),
                               cudaMemcpyDefault, stream);
  } else {
    status = cudaMemcpyAsync(output.mutable_data_ptr(), input.contiguous().const_data_ptr(),
                             input.nbytes(), cudaMemcpyDefault, stream);
  }
  CheckCuda(status);
}

// Inputs from one device are next to each other in the rows, and share one pair of events.
void QueueCopies(at::TensorList outputs, at::TensorList inputs) {
  const at::Device target = outputs[0].device();
  const auto is_other_gpu = [target](const at::Tensor& input) {
    return input.is_cuda() && target.is_cuda() && input.device() != target;
  };
  // Recorded first, so that no source waits for the target's own copies.
  c10::Event target_free(at::kCUDA);
  if (std::ranges::any_of(inputs, is_other_gpu)) {
    target_free.record(CurrentStream(target));
  }
  std::vector<c10::Event> arrivals;
  for (size_t i = 0; i < inputs.size();) {
    const at::Device source = inputs[i].device();
    const c10::Stream stream = CurrentStream(source.is_cuda() ? source : target);
    const c10::DeviceGuard guard(stream.device());
    const bool between_gpus = is_other_gpu(inputs[i]);
    if (between_gpus) target_free.block(stream);
    for (; i < inputs.size() && inputs[i].device() == source; ++i) {
      QueueCopy(outputs[i], inputs[i], HandleOf(stream));
    }
    if (between_gpus) arrivals.emplace_back(at::kCUDA).record(stream);
    if (target.is_cpu()) stream.synchronize();
  }
  for (const c10::Event& arrival : arrivals) arrival.block(CurrentStream(target));
}

}  // namespace

std::vector<at::Tensor> CopyEach(at::TensorList inputs, at::Device target) {
  const bool on_host = target.is_cpu() && inputs[0].is_cpu();
  std::vector<at::Tensor> outputs;
  outputs.reserve(inputs.size());
  for (const at::Tensor& input : inputs) {
    outputs.push_back(on_host ? input.to(target, input.scalar_type(), /*non_blocking=*/false,
                                         /*copy=*/true, at::MemoryFormat::Contiguous)
                              : at::empty(input.sizes(), input.options().device(target)));
  }
  if (!on_host) QueueCopies(outputs, inputs);
  return outputs;
}

void CopyEachOut(at::TensorList outputs, at::TensorList inputs) {
  if (outputs[0].is_cuda() || inputs[0].is_cuda()) return QueueCopies(outputs, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) outputs[i].copy_(inputs[i]);
}

std::function<void()> CopyEachAsGraph(at::TensorList outputs, at::TensorList inputs) {
  const auto as_it_is = [](const at::Tensor& t) { return t.is_contiguous() || HasWholeRows(t); };
  if (!std::ranges::all_of(inputs, as_it_is)) return {};
  const at::Device gpu = outputs[0].device();
  const c10::DeviceGuard guard(gpu);
  // The default stream cannot be captured.
  cudaStream_t side = HandleOf(SideStream(gpu));
  CheckCuda(cudaStreamBeginCapture(side, cudaStreamCaptureModeThreadLocal));
  for (size_t i = 0; i < inputs.size(); ++i) QueueCopy(outputs[i], inputs[i], side);
  cudaGraph_t graph = nullptr;
  CheckCuda(cudaStreamEndCapture(side, &graph));
  cudaGraphExec_t executable = nullptr;
  CheckCuda(cudaGraphInstantiate(&executable, graph, 0));
  cudaGraphDestroy(graph);
  return [gpu, owned = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
    CheckCuda(cudaGraphLaunch(owned.get(), HandleOf(CurrentStream(gpu))));
  };
}

at::Tensor AddEach(at::TensorList inputs) {
  if (inputs.size() == 1) return inputs[0].clone();
  at::Tensor sum = inputs[0] + inputs[1];
  for (const at::Tensor& input : inputs.slice(2)) sum.add_(input);
  return sum;
}

void PlainCopy(at::TensorList outputs, at::TensorList inputs, int pages) {
  if (outputs[0].is_cuda() || inputs[0].is_cuda()) return QueueCopies(outputs, inputs);
  constexpr int64_t kBytesPerThread = 128 << 10;
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto* to = static_cast<std::byte*>(outputs[i].mutable_data_ptr());
    const auto* from = static_cast<const std::byte*>(inputs[i].const_data_ptr());
    const auto period = static_cast<int64_t>(inputs[i].nbytes());
    const auto copy = [&](int64_t begin, int64_t end) {
      for (int64_t skip = begin < period ? begin : begin % period; begin < end; skip = 0) {
        const int64_t bytes = std::min(end - begin, period - skip);
        BareCopy(to + begin, from + skip, bytes, pages);
        begin += bytes;
      }
    };
    at::parallel_for(0, static_cast<int64_t>(outputs[i].nbytes()), kBytesPerThread, copy);
  }
}

int FastestPlainCopy(at::TensorList outputs, at::TensorList inputs) {
  // In this order, cached stores always follow streaming ones, and so start cold.
  constexpr std::array kWays{1, 0, 2, kCachedLoop, 8};
  return kWays[FastestWay(kWays.size(), [&](size_t i) { PlainCopy(outputs, inputs, kWays[i]); })];
}

}  // namespace recperf::bench
