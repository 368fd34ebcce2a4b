// Any op on KeyedTensors: decide the result's keys, unwrap, run the op, wrap.

#include <ATen/ATen.h>

#include "lib/core/nvtx.h"
#include "lib/wrappers/internal/boxed_call.h"
#include "lib/wrappers/internal/result_keys.h"

namespace recperf::internal {
namespace {

// A wrapper that was taken off the stack, and what stands in its place.
struct Replaced {
  at::Tensor wrapper;
  KeyedImpl* impl;
  size_t arg;
  // Set for an out= argument, which the op would be free to resize.
  at::Tensor scratch;
};
using Replacements = c10::SmallVector<Replaced, 4>;

void Unwrap(const BoxedCall& call, size_t arg, at::Tensor& tensor, Replacements& replaced) {
  KeyedImpl* impl = AsKeyed(tensor);
  if (impl == nullptr) return;
  at::Tensor plain = impl->Values();
  Replaced& entry = replaced.emplace_back(Replaced{std::move(tensor), impl, arg});
  if (call.rule.IsOut(arg) && call.rule.kind != OpKind::kPointwise) {
    plain = entry.scratch = at::empty_like(plain);
  }
  tensor = std::move(plain);
}

void UnwrapArguments(const BoxedCall& call, Replacements& replaced) {
  const std::span<c10::IValue> args = call.args();
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].isTensor()) {
      Unwrap(call, i, args[i].toTensor(), replaced);
    } else if (args[i].isTensorList() || args[i].isOptionalTensorList()) {
      // The caller may still hold the list.
      c10::impl::GenericList list = args[i].toList().copy();
      for (size_t j = 0; j < list.size(); ++j) {
        c10::IValue entry = list.get(j);
        if (!entry.isTensor()) continue;
        Unwrap(call, i, entry.toTensor(), replaced);
        list.set(j, std::move(entry));
      }
      args[i] = list;
    }
  }
}

void CheckOutSize(const BoxedCall& call, at::IntArrayRef out, at::IntArrayRef result) {
  TORCH_CHECK(out == result, call.name(), ": the out= KeyedTensor has size ", out,
              " and cannot be resized to the result's size ", result);
}

void CheckOutArguments(const BoxedCall& call, const std::optional<ResultKeys>& keys) {
  const bool pointwise = call.rule.kind == OpKind::kPointwise;
  at::DimVector size;
  call.ForEachTensor([&](const at::Tensor& tensor, size_t arg) {
    // The out= arguments come last.
    if (!call.rule.IsOut(arg)) {
      if (pointwise) size = at::infer_size_dimvector(size, tensor.sizes());
    } else if (const KeyedImpl* out = AsKeyed(tensor)) {
      if (keys) CheckSameKeys(call, keys->layout, keys->key_dim, out->key_layout(), out->key_dim());
      if (pointwise) CheckOutSize(call, out->sizes(), size);
    }
  });
}

// Moves out= results into their wrappers, and returns the wrappers where the op returned what stood
// in for them.
void FinishWrites(const BoxedCall& call, const Replacements& replaced) {
  for (const Replaced& entry : replaced) {
    if (entry.scratch.defined()) CheckOutSize(call, entry.impl->sizes(), entry.scratch.sizes());
  }
  for (const Replaced& entry : replaced) {
    if (!call.rule.Writes(entry.arg)) continue;
    const at::Tensor& values = entry.impl->Values();
    if (entry.scratch.defined()) {
      values.copy_(entry.scratch);
      entry.impl->SyncAutograd();
    }
    for (c10::IValue& result : call.results()) {
      if (result.isTensor() &&
          result.toTensor().is_same(entry.scratch.defined() ? entry.scratch : values)) {
        result = entry.wrapper;
      }
    }
  }
}

void Wrap(const BoxedCall& call, const ResultKeys& keys, const Replacements& replaced,
          at::Tensor& result) {
  if (!IsPlainStrided(result) || result.dim() <= keys.key_dim ||
      result.size(keys.key_dim) != keys.layout.total_length()) {
    return;
  }
  KeyedImpl& first = *replaced.front().impl;
  if (call.rule.kind == OpKind::kReshape && result.sizes() != first.sizes()) return;
  // Ops such as `to` may return their input.
  if (result.use_count() > 1 && result.is_same(first.Values()) &&
      keys.layout == first.key_layout() && keys.key_dim == first.key_dim()) {
    result = replaced.front().wrapper;
  } else {
    result = KeyedImpl::Wrap(std::move(result), keys.layout, keys.key_dim);
  }
}

// keys_of(i) gives the keys of entry i, or null.
template <class KeysOf>
void WrapList(const BoxedCall& call, const KeysOf& keys_of, const Replacements& replaced,
              const c10::IValue& result) {
  const c10::List<at::Tensor> list = result.toTensorList();
  for (size_t i = 0; i < list.size(); ++i) {
    const std::optional<ResultKeys>& keys = keys_of(i);
    if (!keys) continue;
    at::Tensor entry = list.extract(i);
    Wrap(call, *keys, replaced, entry);
    list.set(i, std::move(entry));
  }
}

void UnwrapAndRun(const BoxedCall& call, Replacements& replaced) {
  UnwrapArguments(call, replaced);
  if (call.rule.outs != 0 && !replaced.empty()) {
    // A scratch output may have other dispatch keys than its wrapper.
    call.op.callBoxed(call.stack);
  } else {
    call.op.redispatchBoxed(call.keys & kBelowWrapper, call.stack);
  }
  if (call.rule.written != 0) FinishWrites(call, replaced);
}

void RunForeach(const BoxedCall& call) {
  size_t count = 0;
  for (const c10::IValue& arg : call.args()) {
    if (arg.isTensorList()) count = std::max(count, arg.toListRef().size());
  }
  std::vector<std::optional<ResultKeys>> keys(count);
  for (size_t i = 0; i < count; ++i) keys[i] = KeysOfForeachEntry(call, i);
  Replacements replaced;
  UnwrapAndRun(call, replaced);
  for (const c10::IValue& result : call.results()) {
    WrapList(call, [&](size_t i) -> auto& { return keys.at(i); }, replaced, result);
  }
}

}  // namespace

void RunKeyedOp(const BoxedCall& call) {
  RECPERF_RANGE("wrappers/keyed/fallback");
  if (call.rule.kind == OpKind::kRefused) {
    // A wrapper may still be the source, as in plain.resize_as_(keyed).
    call.ForEachTensor([&](const at::Tensor& tensor, size_t arg) {
      TORCH_CHECK(AsKeyed(tensor) == nullptr || (call.rule.written != 0 && !call.rule.Writes(arg)),
                  call.name(), " changes a tensor's shape or storage in place, which would leave ",
                  "the keys of a KeyedTensor stale");
    });
  } else if (call.rule.kind == OpKind::kEqual) {
    const KeyedImpl* a = AsKeyed(call.args()[0].toTensor());
    const KeyedImpl* b = AsKeyed(call.args()[1].toTensor());
    if (a != nullptr && b != nullptr && !a->SameLayout(*b)) return call.Return(false);
  } else if (call.rule.kind == OpKind::kForeach) {
    return RunForeach(call);
  }

  const std::optional<ResultKeys> keys = KeysOfResult(call);
  if (call.rule.outs != 0) CheckOutArguments(call, keys);
  Replacements replaced;
  UnwrapAndRun(call, replaced);
  if (!keys || call.rule.written != 0) return;
  for (c10::IValue& result : call.results()) {
    if (result.isTensor()) {
      Wrap(call, *keys, replaced, result.toTensor());
    } else if (result.isTensorList()) {
      WrapList(call, [&](size_t) -> auto& { return keys; }, replaced, result);
    }
  }
}

}  // namespace recperf::internal
