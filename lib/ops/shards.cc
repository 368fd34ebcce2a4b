// The shard wrappers, sharding plans, backend tensors and checkpoints for Python. See
// docs/python.md.

#include <ATen/core/Tensor.h>
#include <torch/custom_class.h>
#include <torch/library.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lib/checkpoint/checkpoint.h"
#include "lib/ops/registration.h"
#include "lib/wrappers/backend_tensor.h"
#include "lib/wrappers/local_shards_wrapper.h"
#include "lib/wrappers/sharded_tensor.h"
#include "lib/wrappers/sharding_plan.h"

namespace recperf::internal {
namespace {

using Ints = std::vector<int64_t>;
using Dtype = std::optional<at::ScalarType>;
using Device = std::optional<at::Device>;
using torch::arg;

void RefuseTracing() {
  TORCH_CHECK_NOT_IMPLEMENTED(!IsTracing(),
                              "shard wrappers cannot be made or opened under torch.compile or "
                              "torch.export. Pass in the plain tensors of shards() instead");
}

at::TensorOptions Options(Dtype dtype, Device device) {
  return at::TensorOptions().dtype(dtype).device(device);
}

LocalShardsWrapper Local(const at::Tensor& tensor) {
  RefuseTracing();
  return ShardedTensor::Is(tensor) ? ShardedTensor(tensor).local() : LocalShardsWrapper(tensor);
}

void DefineWrappers(torch::Library& library) {
  DefineOp(library, "local_shards_wrapper(Tensor[] shards, int[][] offsets) -> Tensor",
           [](std::vector<at::Tensor> shards, std::vector<Ints> offsets) -> at::Tensor {
             RefuseTracing();
             return LocalShardsWrapper(std::move(shards), std::move(offsets));
           });
  DefineOp(
      library,
      "sharded_tensor(Tensor local, int[] global_size, ScalarType? dtype=None, "
      "Device? device=None) -> Tensor",
      [](const at::Tensor& local, at::IntArrayRef size, Dtype dtype, Device device) -> at::Tensor {
        return ShardedTensor(Local(local), size, Options(dtype, device));
      });
  DefineOp(library, "is_local_shards_wrapper(Tensor tensor) -> bool", &LocalShardsWrapper::Is);
  DefineOp(library, "is_sharded_tensor(Tensor tensor) -> bool", &ShardedTensor::Is);
  DefineOp(library, "to_local(Tensor wrapper) -> Tensor",
           [](const at::Tensor& wrapper) -> at::Tensor { return Local(wrapper); });
  DefineOp(library, "shards(Tensor wrapper) -> Tensor[]",
           [](const at::Tensor& wrapper) { return Local(wrapper).shards(); });
  DefineOp(library, "shard_offsets(Tensor wrapper) -> int[][]", [](const at::Tensor& wrapper) {
    const LocalShardsWrapper local = Local(wrapper);
    std::vector<Ints> offsets;
    for (const Box& box : local.boxes()) offsets.push_back(box.offset);
    return offsets;
  });
}

void DefinePlan(torch::Library& library) {
  using Plan = Self<ShardingPlan>;
  library.class_<Object<ShardingPlan>>("ShardingPlan")
      .def(torch::init([](const std::string& sharding, int64_t rows, int64_t cols,
                          int64_t world_size, std::optional<int64_t> local_size, int64_t col_block,
                          int64_t buckets, std::vector<double> memory, Ints ranks) {
             return MakeObject(
                 ShardingPlan({ParseSharding(sharding), rows, cols, world_size, local_size,
                               col_block, buckets, std::move(memory), std::move(ranks)}));
           }),
           "",
           {arg("sharding"), arg("rows"), arg("cols"), arg("world_size") = 1,
            arg("local_size") = arg::none(), arg("col_block") = 0, arg("buckets") = 0,
            arg("memory") = std::vector<double>(), arg("ranks") = Ints()})
      .def("global_size", [](const Plan& self) { return self->value.global_size(); })
      .def("shards",
           [](const Plan& self) {
             std::vector<std::tuple<Ints, Ints, int64_t>> shards;
             for (const auto& [box, rank] : self->value.shards()) {
               shards.emplace_back(box.offset, box.size, rank);
             }
             return shards;
           })
      .def("empty",
           [](const Plan& self, int64_t rank, Dtype dtype, Device device) -> at::Tensor {
             return ShardedTensor::Empty(self->value, rank, Options(dtype, device));
           },
           "", {arg("rank"), arg("dtype") = arg::none(), arg("device") = arg::none()})
      .def("wrap",
           [](const Plan& self, int64_t rank, std::vector<at::Tensor> shards, Dtype dtype,
              Device device) -> at::Tensor {
             return ShardedTensor(self->value, rank, std::move(shards), Options(dtype, device));
           },
           "",
           {arg("rank"), arg("shards"), arg("dtype") = arg::none(), arg("device") = arg::none()});
}

// ATen's narrow, clone and copy_ read and write ranges of rows.
void DefineBackendTensor(torch::Library& library) {
  DefineOp(library, "is_backend_tensor(Tensor tensor) -> bool", &BackendTensor::Is);
  DefineOp(library, "backend_read(Tensor backend, Tensor ids) -> Tensor",
           [](const at::Tensor& backend, const at::Tensor& ids) {
             return BackendTensor(backend).ReadIds(ids);
           });
  DefineOp(library, "backend_write(Tensor(a!) backend, Tensor ids, Tensor values) -> ()",
           [](const at::Tensor& backend, const at::Tensor& ids, const at::Tensor& values) {
             BackendTensor(backend).WriteIds(ids, values);
           });
  DefineOp(
      library, "backend_snapshot(Tensor backend) -> Tensor",
      [](const at::Tensor& backend) -> at::Tensor { return BackendTensor(backend).Snapshot(); });
}

StateDict ToStateDict(const TensorDict& dict) {
  StateDict state;
  for (const auto& entry : dict) state.emplace(entry.key(), entry.value());
  return state;
}

void DefineCheckpoints(torch::Library& library) {
  DefineOp(library,
           "save_checkpoint(str folder, Dict(str, Tensor) state, *, int rank=0, int world_size=1, "
           "int step=0, float timeout_seconds=1800.) -> ()",
           [](std::string_view folder, const TensorDict& state, int64_t rank, int64_t world_size,
              int64_t step, double seconds) {
             TORCH_CHECK(seconds >= 0 && seconds <= 1e9,
                         "save_checkpoint: timeout_seconds must be from 0 to 1e9, not ", seconds);
             const std::chrono::milliseconds timeout(static_cast<int64_t>(seconds * 1000));
             SaveCheckpoint(folder, ToStateDict(state), {rank, world_size, step, timeout});
           });
  DefineOp(library, "load_checkpoint(str folder, Dict(str, Tensor) state) -> int",
           [](std::string_view folder, const TensorDict& state) {
             return LoadCheckpoint(folder, ToStateDict(state)).step;
           });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(recperf, library) {
  DefineWrappers(library);
  DefinePlan(library);
  DefineBackendTensor(library);
  DefineCheckpoints(library);
}

}  // namespace recperf::internal
