// Any op on a LocalShardsWrapper or ShardedTensor: run it shard by shard, or refuse it.

#include <ATen/ATen.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "lib/copy/copy_plan.h"
#include "lib/core/nvtx.h"
#include "lib/wrappers/internal/boxed_call.h"
#include "lib/wrappers/internal/shard_copies.h"
#include "lib/wrappers/internal/shards_impl.h"

namespace recperf::internal {
namespace {

// One wrapped argument. `shards` is in the order of the first such argument.
struct Operand {
  size_t arg;
  const ShardsImpl* impl;
  std::vector<at::Tensor> shards;
};

// Stands in for the shards of a wrapper that has none, so that every rank checks an op's arguments
// alike and finds the same dtype and device for its result.
at::Tensor Probe(const ShardsImpl& impl) {
  const at::Device device = impl.is_global() ? impl.device() : at::Device(at::kCPU);
  at::Tensor probe = at::empty({0}, at::device(device).dtype(impl.dtype()));
  if (impl.requires_grad()) probe.set_requires_grad(true);
  return probe;
}

std::vector<at::Tensor> PairedShards(const ShardsImpl& first, const ShardsImpl& impl) {
  const std::vector<at::Tensor>& shards = impl.Shards();
  if (shards.empty()) return {Probe(impl)};
  std::vector<at::Tensor> paired(shards.size());
  for (size_t i = 0; i < paired.size(); ++i) {
    paired[i] = shards[first.shard_layout()->PositionIn(*impl.shard_layout(), i)];
  }
  return paired;
}

void CheckPairs(const BoxedCall& call, const ShardsImpl& a, const ShardsImpl& b) {
  const ShardLayout& left = *a.shard_layout();
  const ShardLayout& right = *b.shard_layout();
  TORCH_CHECK(left.SameBoxes(right), call.name(),
              ": the operands have different shards: ", left.ToString(right), " and ",
              right.ToString(left));
  TORCH_CHECK(a.sizes() == b.sizes(), call.name(),
              ": the operands have different global sizes: ", a.sizes(), " and ", b.sizes());
}

std::vector<Operand> PairOperands(const BoxedCall& call, const at::Tensor& wrapper) {
  const ShardsImpl& first = *AsShards(wrapper);
  const bool takes_scalars = call.op.operator_name().name != "aten::copy_";
  std::vector<Operand> operands;
  call.ForEachTensor([&](const at::Tensor& tensor, size_t arg) {
    if (const ShardsImpl* impl = AsShards(tensor)) {
      CheckPairs(call, first, *impl);
      operands.push_back({arg, impl, PairedShards(first, *impl)});
    } else {
      TORCH_CHECK(takes_scalars && tensor.dim() == 0 && !call.rule.Writes(arg), call.name(), ": ",
                  KindOf(wrapper), " cannot be paired with a plain tensor of size ", tensor.sizes(),
                  "; use shards()");
    }
  });
  return operands;
}

// ATen would notice these at one shard, after the earlier ones had changed.
void CheckWritable(const BoxedCall& call, const at::Tensor& shard) {
  TORCH_CHECK(!at::GradMode::is_enabled() || !shard.requires_grad() ||
                  !(shard.is_view() ? shard._base().is_leaf() : shard.is_leaf()),
              call.name(), ": a leaf shard that requires grad cannot be changed in place");
  TORCH_CHECK(!shard.is_inference() || c10::InferenceMode::is_enabled(), call.name(),
              ": an inference shard cannot be changed outside inference mode");
  TORCH_CHECK(at::has_internal_overlap(shard) != at::MemOverlap::Yes, call.name(),
              ": several elements of a shard to be written share one memory location");
}

void PrepareWrites(const BoxedCall& call, std::vector<Operand>& operands) {
  for (const Operand& written : operands) {
    if (!call.rule.Writes(written.arg)) continue;
    for (const at::Tensor& shard : written.shards) CheckWritable(call, shard);
    // Writing one shard must not change what a later one reads.
    for (Operand& read : operands) {
      if (call.rule.Writes(read.arg) || read.impl == written.impl ||
          !ShareStorage(written.shards, read.shards)) {
        continue;
      }
      for (at::Tensor& shard : read.shards) shard = shard.clone();
    }
  }
}

at::Tensor WrapResult(const ShardsImpl& first, std::vector<at::Tensor> shards) {
  CheckShardsAreAlike(shards);
  if (!first.shard_layout()->boxes().empty()) return first.WrapLike(std::move(shards), {});
  at::Tensor result = first.WrapLike({}, shards[0].options());
  if (shards[0].requires_grad()) result.set_requires_grad(true);
  return result;
}

// Inside a mode or a transform, each shard's call must be seen.
bool CanJoin(const BoxedCall& call, const std::vector<Operand>& operands) {
  const c10::DispatchKeySet modes = c10::impl::tls_local_dispatch_key_set().included_;
  bool plain = call.rule.joinable && c10::default_included_set.isSupersetOf(modes);
  call.ForEachTensor([&](const at::Tensor& tensor, size_t) {
    plain &=
        AsShards(tensor) != nullptr || (IsPlainMemory(tensor) && tensor.is_cpu() &&
                                        tensor.unsafeGetTensorImpl()->autograd_meta() == nullptr);
  });
  return plain && std::ranges::all_of(operands, AreWorthJoining, &Operand::shards);
}

void RunJoined(const BoxedCall& call, const std::vector<Operand>& operands) {
  const at::TensorList like = operands[0].shards;
  std::vector<at::Tensor> results;
  results.reserve(like.size());
  torch::jit::Stack stack;
  while (results.size() < like.size()) {
    const size_t first = results.size();
    const size_t count = ShardsAtOnce(like.slice(first));
    stack.assign(call.args().begin(), call.args().end());
    for (const Operand& operand : operands) {
      const Operand& same = *std::ranges::find(operands, operand.impl, &Operand::impl);
      stack[operand.arg] = &same == &operand
                               ? Join(at::TensorList(operand.shards).slice(first, count))
                               : stack[same.arg];
    }
    call.op.callBoxed(stack);
    std::ranges::move(Split(stack[0].toTensor(), like.slice(first, count)),
                      std::back_inserter(results));
  }
  call.Return(operands[0].impl->WrapLike(std::move(results), {}));
}

void RunPerShard(const BoxedCall& call, const at::Tensor& wrapper) {
  std::vector<Operand> operands = PairOperands(call, wrapper);
  if (CanJoin(call, operands)) return RunJoined(call, operands);
  if (call.rule.kind == OpKind::kPointwise || call.rule.outs != 0) PrepareWrites(call, operands);

  std::vector<std::vector<at::Tensor>> results(call.rule.num_returns);
  torch::jit::Stack stack;
  for (size_t i = 0; i < operands[0].shards.size(); ++i) {
    stack.assign(call.args().begin(), call.args().end());
    for (const Operand& operand : operands) stack[operand.arg] = operand.shards[i];
    call.op.callBoxed(stack);
    for (size_t r = 0; r < results.size(); ++r)
      results[r].push_back(std::move(stack[r]).toTensor());
  }

  stack.clear();
  for (std::vector<at::Tensor>& shards : results) {
    const auto written = std::ranges::find_if(operands, [&](const Operand& operand) {
      return call.rule.Writes(operand.arg) && operand.shards[0].is_same(shards[0]);
    });
    if (written == operands.end()) {
      stack.emplace_back(WrapResult(*AsShards(wrapper), std::move(shards)));
    } else {
      written->impl->Shards();  // The op may have changed whether they are leaves.
      stack.push_back(call.args()[written->arg]);
    }
  }
  torch::jit::drop(*call.stack, call.rule.num_args);
  call.stack->insert(call.stack->end(), stack.begin(), stack.end());
}

bool Equal(const ShardsImpl& a, const ShardsImpl& b) {
  if (a.sizes() != b.sizes() || a.dtype() != b.dtype() ||
      !a.shard_layout()->SameBoxes(*b.shard_layout())) {
    return false;
  }
  return a.Shards().empty() ||
         std::ranges::equal(a.Shards(), PairedShards(a, b), &at::Tensor::equal);
}

// view, reshape and their *_as forms.
void RunView(const BoxedCall& call, const at::Tensor& wrapper) {
  const c10::IValue& wanted = call.args()[1];
  const at::DimVector size =
      wanted.isTensor() ? at::DimVector(wanted.toTensor().sizes()) : wanted.toDimVector();
  const auto fits = [](int64_t asked, int64_t own) { return asked == own || asked == -1; };
  TORCH_CHECK(std::ranges::count(size, -1) <= 1 && std::ranges::equal(size, wrapper.sizes(), fits),
              call.name(), ": ", KindOf(wrapper), " of size ", wrapper.sizes(),
              " can only be viewed in its own size, not ", at::IntArrayRef(size));
  call.Return(at::alias(wrapper));
}

// Staging code asks for a tensor of the same size. No other can have these shards.
void RunNewEmpty(const BoxedCall& call, const at::Tensor& wrapper) {
  const std::span<c10::IValue> args = call.args();
  if (wrapper.sizes() == at::IntArrayRef(args[1].toDimVector())) {
    return call.Return(at::empty_like(wrapper, args[2].toOptional<at::ScalarType>(),
                                      args[3].toOptional<at::Layout>(),
                                      args[4].toOptional<at::Device>(), args[5].toOptional<bool>(),
                                      at::MemoryFormat::Contiguous));
  }
  args[0] = at::empty({0}, at::device(wrapper.device()).dtype(wrapper.dtype()));
  call.op.callBoxed(call.stack);
}

// The first wrapper, once all the others are known to be of its kind.
at::Tensor FirstWrapper(const BoxedCall& call) {
  at::Tensor first;
  call.ForEachTensor([&](const at::Tensor& tensor, size_t) {
    if (!first.defined() && AsShards(tensor) != nullptr) first = tensor;
  });
  call.ForEachTensor([&](const at::Tensor& tensor, size_t) {
    TORCH_CHECK(!HasWrapperKey(tensor) || KindOf(tensor) == KindOf(first), call.name(), ": ",
                KindOf(first), " cannot be combined with ", KindOf(tensor));
  });
  return first;
}

}  // namespace

void RunShardsOp(const BoxedCall& call) {
  RECPERF_RANGE("wrappers/shards/fallback");
  const at::Tensor wrapper = FirstWrapper(call);
  const std::span<c10::IValue> args = call.args();
  const auto is_shards = [](const c10::IValue& v) {
    return v.isTensor() && AsShards(v.toTensor());
  };
  switch (call.rule.kind) {
    case OpKind::kPointwise:
    case OpKind::kLike:
      return RunPerShard(call, wrapper);
    case OpKind::kConvert:
    case OpKind::kMetadata:
      // Their own code works on a wrapper.
      for (const c10::DispatchKey key : {c10::DispatchKey::CompositeImplicitAutograd,
                                         c10::DispatchKey::CompositeExplicitAutograd}) {
        if (call.op.hasKernelForDispatchKey(key)) {
          return call.op.callBoxedForDispatchKey(key, *call.stack);
        }
      }
      break;
    case OpKind::kReshape:
      if (is_shards(args[0]) && (args[1].isTensor() || args[1].isIntList())) {
        return RunView(call, wrapper);
      }
      break;
    case OpKind::kEqual:
      TORCH_CHECK(is_shards(args[0]) && is_shards(args[1]), call.name(), ": ", KindOf(wrapper),
                  " cannot be compared with a plain tensor; use shards()");
      return call.Return(Equal(*AsShards(args[0].toTensor()), *AsShards(args[1].toTensor())));
    case OpKind::kIsPinned: {
      const std::vector<at::Tensor>& shards = AsShards(wrapper)->Shards();
      const auto pinned = [](const at::Tensor& shard) { return shard.is_pinned(); };
      return call.Return(!shards.empty() && std::ranges::all_of(shards, pinned));
    }
    case OpKind::kNewEmpty:
      if (call.rule.outs == 0) return RunNewEmpty(call, wrapper);
      break;
    case OpKind::kOther:
    case OpKind::kRefused:
    case OpKind::kForeach:
    case OpKind::kPaired:
    case OpKind::kAlongDims:
    case OpKind::kReduce:
    case OpKind::kSqueeze:
    case OpKind::kUnsqueeze:
    case OpKind::kTranspose:
    case OpKind::kReverse:
    case OpKind::kPermute:
    case OpKind::kCat:
    case OpKind::kCanSetData:
      break;
  }
  TORCH_CHECK_NOT_IMPLEMENTED(false, call.name(), " is not supported on ", KindOf(wrapper),
                              "; apply it to shards()");
}

}  // namespace recperf::internal
