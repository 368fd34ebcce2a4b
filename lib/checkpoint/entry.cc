#include "lib/checkpoint/entry.h"

#include <ATen/ATen.h>
#include <ATen/MemoryOverlap.h>

#include "lib/copy/copy_plan.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/wrappers/backend_tensor.h"
#include "lib/wrappers/keyed_tensor.h"
#include "lib/wrappers/listed_rows.h"
#include "lib/wrappers/sharded_tensor.h"
#include "lib/wrappers/wrapper_key.h"

namespace recperf::internal {
namespace {

constexpr std::pair<at::ScalarType, std::string_view> kDtypes[] = {
    {at::kBool, "BOOL"},        {at::kByte, "U8"},
    {at::kChar, "I8"},          {at::kShort, "I16"},
    {at::kUInt16, "U16"},       {at::kInt, "I32"},
    {at::kUInt32, "U32"},       {at::kLong, "I64"},
    {at::kUInt64, "U64"},       {at::kHalf, "F16"},
    {at::kBFloat16, "BF16"},    {at::kFloat, "F32"},
    {at::kDouble, "F64"},       {at::kFloat8_e4m3fn, "F8_E4M3"},
    {at::kComplexFloat, "C64"}, {at::kFloat8_e5m2, "F8_E5M2"}};

class TensorPiece final : public Piece {
 public:
  // Detached, it shares the version counter but records no graph.
  TensorPiece(Box box, const at::Tensor& shard) : Piece(std::move(box)), shard_(shard.detach()) {}

  at::Tensor Read(const Box& part) const override {
    return Narrow(shard_, box(), part).cpu().resolve_conj().resolve_neg().contiguous();
  }

  void Write(const Box& part, const at::Tensor& values) const override {
    const at::Tensor to = Narrow(shard_, box(), part);
    if (!to.is_cpu() || at::has_internal_overlap(to) == at::MemOverlap::Yes) {
      to.copy_(values);
      return;
    }
    to.unsafeGetTensorImpl()->bump_version();
    CopyPlan plan(1);
    plan.Add(to, values);
    plan.Run();
  }

 private:
  at::Tensor shard_;
};

class BackendPiece final : public Piece {
 public:
  explicit BackendPiece(BackendTensor tensor) : Piece(tensor.box()), tensor_(std::move(tensor)) {}

  at::Tensor Read(const Box& part) const override {
    tensor_ = tensor_.Snapshot();  // reading one leaves its owner's cache as it is
    return BackendTensor(Narrow(tensor_, box(), part)).Read(0, part.size[0]);
  }

  void Write(const Box& part, const at::Tensor& values) const override {
    BackendTensor(Narrow(tensor_, box(), part)).Write(0, values);
  }

 private:
  mutable BackendTensor tensor_;
};

void AddPieces(const std::vector<at::Tensor>& shards, const std::vector<Box>& boxes, Entry& entry) {
  for (size_t i = 0; i < shards.size(); ++i) {
    entry.pieces.push_back(std::make_unique<TensorPiece>(boxes[i], shards[i]));
  }
}

}  // namespace

void CheckSupported(const std::string& name, const at::Tensor& tensor) {
  if (BackendTensor::Is(tensor)) {
    try {
      BackendTensor(tensor).box();
    } catch (const c10::Error& error) {
      throw InputError(StrFormat("tensor {}: {}", Quoted(name), error.msg()));
    }
    return;
  }
  const bool local = LocalShardsWrapper::Is(tensor);
  if (!local && !KeyedTensor::Is(tensor) && !ShardedTensor::Is(tensor) && !IsPlainStrided(tensor)) {
    throw InputError(
        StrFormat("{} is {}, which checkpoints do not support", Quoted(name), KindOf(tensor)));
  }
  const bool no_shards = (local && LocalShardsWrapper(tensor).boxes().empty()) ||
                         (ShardedTensor::Is(tensor) && ShardedTensor(tensor).boxes().empty());
  if (tensor.is_meta() && !no_shards) {
    throw InputError(StrFormat("tensor {} is on the meta device and has no data", Quoted(name)));
  }
}

Entry MakeEntry(const std::string& name, const at::Tensor& tensor) {
  RefuseTransforms("a checkpoint");
  CheckSupported(name, tensor);
  const bool sharded = ShardedTensor::Is(tensor);
  Entry entry{.dtype = tensor.scalar_type()};
  if (BackendTensor::Is(tensor)) {
    entry.listed = AsListed(tensor) != nullptr;
    const BackendTensor backend =
        entry.listed ? BackendTensor(tensor).Snapshot() : BackendTensor(tensor);
    entry.global_size = backend.global_size();
    entry.pieces.push_back(std::make_unique<BackendPiece>(backend));
    return entry;
  }
  if (!LocalShardsWrapper::Is(tensor)) entry.global_size = tensor.sizes().vec();
  if (sharded || !entry.global_size) {
    const LocalShardsWrapper local =
        sharded ? ShardedTensor(tensor).local() : LocalShardsWrapper(tensor);
    AddPieces(local.shards(), local.boxes(), entry);
    return entry;
  }
  at::Tensor values = tensor;
  if (KeyedTensor::Is(tensor)) {
    const KeyedTensor wrapper(tensor);
    entry.keys = {wrapper.keys(), wrapper.length_per_key(), wrapper.key_dim()};
    values = wrapper.values();
  }
  AddPieces({values}, {{std::vector<int64_t>(values.dim(), 0), *entry.global_size}}, entry);
  return entry;
}

Entry EntryOfShard(const at::Tensor& shard, const Box& box) {
  Entry entry{.dtype = shard.scalar_type()};
  AddPieces({shard}, {box}, entry);
  return entry;
}

at::Tensor Narrow(const at::Tensor& tensor, const Box& box, const Box& part) {
  at::Tensor view = tensor;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (part.size[d] == box.size[d]) continue;
    view = view.narrow(d, part.offset[d] - box.offset[d], part.size[d]);
  }
  return view;
}

std::string DtypeName(const std::string& name, at::ScalarType dtype) {
  for (const auto& [type, text] : kDtypes) {
    if (type == dtype) return std::string(text);
  }
  throw InputError(StrFormat("tensor {} is {}, which safetensors cannot store", Quoted(name),
                             c10::toString(dtype)));
}

at::ScalarType DtypeNamed(const std::string& name, const std::string& dtype) {
  for (const auto& [type, text] : kDtypes) {
    if (text == dtype) return type;
  }
  throw InputError(StrFormat("tensor {} has the unknown dtype {}", Quoted(name), Quoted(dtype)));
}

}  // namespace recperf::internal
