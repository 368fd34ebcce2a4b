// Registers the wrapper key: a boxed fallback for every op, and unboxed kernels for the hot ones.
// An unboxed kernel handles the common case and hands every other to the fallback, so it holds no
// rule of its own.

#include <ATen/ATen.h>
#include <ATen/ExpandUtils.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/library.h>

#include <utility>

#include "lib/copy/copy_plan.h"
#include "lib/core/nvtx.h"
#include "lib/wrappers/internal/backend_impl.h"
#include "lib/wrappers/internal/boxed_call.h"
#include "lib/wrappers/internal/keyed_impl.h"
#include "lib/wrappers/internal/shard_copies.h"
#include "lib/wrappers/internal/shards_impl.h"

namespace recperf::internal {

std::string_view KindOf(const at::Tensor& tensor) {
  if (!tensor.defined()) return "an undefined tensor";
  if (AsKeyed(tensor) != nullptr) return "a KeyedTensor";
  if (const ShardsImpl* impl = AsShards(tensor)) {
    return impl->is_global() ? "a ShardedTensor" : "a LocalShardsWrapper";
  }
  if (AsBackend(tensor) != nullptr) return "a BackendTensor";
  return IsPlainStrided(tensor) ? "a plain tensor" : "a sparse, nested or other special tensor";
}

namespace {

using at::Tensor;
using c10::DispatchKeySet;

bool HasAutogradWork(const Tensor& tensor) {
  const auto* meta =
      static_cast<torch::autograd::AutogradMeta*>(tensor.unsafeGetTensorImpl()->autograd_meta());
  if (meta == nullptr) return false;
  // A view's state depends on its base. Otherwise the fields will do, and fw_grad() takes a lock.
  return meta->is_view_ || meta->requires_grad_ || meta->grad_fn_ || meta->fw_grad_;
}

template <class NoTensor>
bool HasAutogradWork(const NoTensor& /*argument*/) {
  return false;
}

bool OnlyAutogradIsNext(DispatchKeySet keys) {
  constexpr DispatchKeySet kFromAutograd =
      c10::after_autograd_keyset | c10::autograd_dispatch_keyset;
  return ((keys & kBelowWrapper).raw_repr() & ~kFromAutograd.raw_repr()) == 0;
}

// Where autograd is next in line and has nothing to record, this does what its kernel would. The
// hop through the dispatcher that it saves pays for the one that the wrapper adds.
template <class Op, class... Args>
Tensor Redispatch(DispatchKeySet keys, const Args&... args) {
  if (!OnlyAutogradIsNext(keys) || (HasAutogradWork(args) || ...))
    return Op::redispatch(keys & kBelowWrapper, args...);
  const c10::impl::ExcludeDispatchKeyGuard guard(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  return Op::redispatch(keys & c10::after_ADInplaceOrView_keyset, args...);
}

// The same shortcut for a boxed pointwise op whose one tensor is a KeyedTensor. Returns false, with
// nothing done, for any other call.
bool TryUnary(const BoxedCall& call) {
  if (!call.rule.fresh_unary || !OnlyAutogradIsNext(call.keys)) return false;
  Tensor& operand = call.args()[0].toTensor();
  KeyedImpl* impl = AsKeyed(operand);
  if (impl == nullptr || HasAutogradWork(impl->ReadOnlyValues())) return false;
  RECPERF_RANGE("wrappers/keyed/fallback");
  const Tensor wrapper = std::exchange(operand, impl->ReadOnlyValues());
  {
    const c10::impl::ExcludeDispatchKeyGuard guard(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    call.op.redispatchBoxed(call.keys & c10::after_ADInplaceOrView_keyset, call.stack);
  }
  Tensor& result = call.stack->back().toTensor();
  if (IsPlainStrided(result))
    result = KeyedImpl::Wrap(std::move(result), impl->key_layout(), impl->key_dim());
  return true;
}

// Where the answer is no, Module.to replaces a parameter without a word, and its optimizer goes on
// with the old one. So it is no only if it would be for the tensors inside, or if set_data would
// put the wrapper key on a plain tensor. Other cases are for the wrapper's shallow_copy_from to
// refuse.
bool CanSetData(const Tensor& self, const Tensor& from) {
  return (AsKeyed(self) != nullptr || AsShards(self) != nullptr || AsBackend(self) != nullptr) &&
         self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set() |
                                                                      kWrapperKeySet);
}

void Fallback(const c10::OperatorHandle& op, DispatchKeySet keys, torch::jit::Stack* stack) {
  const BoxedCall call{op, keys, stack, RuleFor(op)};
  if (TryUnary(call)) return;
  if (call.rule.kind == OpKind::kCanSetData) {
    return call.Return(CanSetData(call.args()[0].toTensor(), call.args()[1].toTensor()));
  }
  bool has_shards = false;
  bool has_backend = false;
  call.ForEachTensor([&](const Tensor& tensor, size_t) {
    if (AsKeyed(tensor) != nullptr) return;
    has_shards |= AsShards(tensor) != nullptr;
    has_backend |= AsBackend(tensor) != nullptr;
  });
  if (has_backend) return RunBackendOp(call);
  has_shards ? RunShardsOp(call) : RunKeyedOp(call);
}

template <class Op, class... Args>
C10_NOINLINE Tensor Boxed(DispatchKeySet keys, const Args&... args) {
  static const c10::OperatorHandle kOp =
      c10::Dispatcher::singleton().findSchemaOrThrow(Op::name, Op::overload_name);
  torch::jit::Stack stack;
  torch::jit::push(stack, args...);
  Fallback(kOp, keys, &stack);
  return std::move(stack[0]).toTensor();
}

// Runs an op that writes and views nothing, and whose result has the positions of `self`.
template <class Op, class... Args>
Tensor KeepKeys(DispatchKeySet keys, const KeyedImpl& self, const Args&... args) {
  RECPERF_RANGE("wrappers/keyed/op");
  Tensor result = Redispatch<Op>(keys, args...);
  // A transform of torch.func, or a mode, returns tensors of its own kind.
  if (!IsPlainMemory(result) && !IsPlainStrided(result)) return result;
  return KeyedImpl::Wrap(std::move(result), self.key_layout(), self.key_dim());
}

// What to pass for `other` if it pairs with `self` in the obvious way, else null.
const Tensor* PlainOperand(const KeyedImpl& self, const Tensor& other) {
  if (!HasWrapperKey(other)) {
    const bool fits = other.defined() && other.layout() == at::kStrided && !other.is_nested() &&
                      at::is_expandable_to(other.sizes(), self.sizes());
    return fits ? &other : nullptr;
  }
  KeyedImpl* impl = AsKeyed(other);
  const bool fits =
      impl != nullptr && impl->SameLayout(self) && SameInts(impl->sizes(), self.sizes());
  return fits ? &impl->ReadOnlyValues() : nullptr;
}

template <class Op, class Signature = typename Op::schema>
struct Pointwise;

template <class Op, class... Rest>
struct Pointwise<Op, Tensor(const Tensor&, Rest...)> {
  static Tensor Run(DispatchKeySet keys, const Tensor& self, Rest... rest) {
    KeyedImpl* impl = AsKeyed(self);
    if (impl == nullptr) return Boxed<Op>(keys, self, rest...);
    return KeepKeys<Op>(keys, *impl, impl->ReadOnlyValues(), rest...);
  }
};

template <class Op, class... Rest>
struct Pointwise<Op, Tensor(const Tensor&, const Tensor&, Rest...)> {
  static Tensor Run(DispatchKeySet keys, const Tensor& self, const Tensor& other, Rest... rest) {
    KeyedImpl* impl = AsKeyed(self);
    const Tensor* operand = impl != nullptr ? PlainOperand(*impl, other) : nullptr;
    if (operand == nullptr) return Boxed<Op>(keys, self, other, rest...);
    return KeepKeys<Op>(keys, *impl, impl->ReadOnlyValues(), *operand, rest...);
  }
};

template <class Op, class... Rest>
struct Pointwise<Op, Tensor&(Tensor&, const Tensor&, Rest...)> {
  static Tensor& Run(DispatchKeySet keys, Tensor& self, const Tensor& other, Rest... rest) {
    KeyedImpl* impl = AsKeyed(self);
    const Tensor* operand = impl != nullptr ? PlainOperand(*impl, other) : nullptr;
    if (operand == nullptr) {
      Boxed<Op>(keys, self, other, rest...);
    } else {
      RECPERF_RANGE("wrappers/keyed/op");
      // ATen never reseats the argument of an in-place op; its own methods cast like this.
      Op::redispatch(keys & kBelowWrapper, const_cast<Tensor&>(impl->Values()), *operand, rest...);
      impl->SyncAutograd();
    }
    return self;
  }
};

Tensor& Copy(DispatchKeySet keys, Tensor& self, const Tensor& src, bool non_blocking) {
  if (AsKeyed(self) == nullptr) {
    const ShardsImpl* to = AsShards(self);
    const ShardsImpl* from = AsShards(src);
    if (to != nullptr && from != nullptr && CopyShards(*to, *from)) return self;
  }
  return Pointwise<at::_ops::copy_>::Run(keys, self, src, non_blocking);
}

template <class Op, auto kOnShards, class... Args>
Tensor RunLike(DispatchKeySet keys, const Tensor& self, const LikeOptions& options,
               const Args&... args) {
  if (KeyedImpl* impl = AsKeyed(self)) {
    if (options.layout.value_or(at::kStrided) == at::kStrided &&
        !(options.dtype && c10::isQIntType(*options.dtype))) {
      return KeepKeys<Op>(keys, *impl, impl->ReadOnlyValues(), args...);
    }
  } else if (const ShardsImpl* shards = AsShards(self)) {
    if (Tensor result = kOnShards(*shards, options); result.defined()) return result;
  }
  return Boxed<Op>(keys, self, args...);
}

Tensor Clone(DispatchKeySet keys, const Tensor& self, std::optional<at::MemoryFormat> format) {
  return RunLike<at::_ops::clone, CopyOfShards>(keys, self, {.memory_format = format}, format);
}

template <class Op, auto kOnShards>
Tensor Like(DispatchKeySet keys, const Tensor& self, std::optional<at::ScalarType> dtype,
            std::optional<at::Layout> layout, std::optional<at::Device> device,
            std::optional<bool> pin, std::optional<at::MemoryFormat> format) {
  return RunLike<Op, kOnShards>(keys, self, {dtype, layout, device, pin, format}, dtype, layout,
                                device, pin, format);
}

Tensor ToCopy(DispatchKeySet keys, const Tensor& self, std::optional<at::ScalarType> dtype,
              std::optional<at::Layout> layout, std::optional<at::Device> device,
              std::optional<bool> pin, bool non_blocking, std::optional<at::MemoryFormat> format) {
  return RunLike<at::_ops::_to_copy, CopyOfShards>(keys, self, {dtype, layout, device, pin, format},
                                                   dtype, layout, device, pin, non_blocking,
                                                   format);
}

template <auto kKernel>
void Register(torch::Library& library, const char* name) {
  library.impl(
      name, c10::CompileTimeFunctionPointer<std::remove_pointer_t<decltype(kKernel)>, kKernel>());
}

void RegisterKernels(torch::Library& library) {
  namespace ops = at::_ops;
  Register<&Pointwise<ops::add_Tensor>::Run>(library, "add.Tensor");
  Register<&Pointwise<ops::sub_Tensor>::Run>(library, "sub.Tensor");
  Register<&Pointwise<ops::mul_Tensor>::Run>(library, "mul.Tensor");
  Register<&Pointwise<ops::div_Tensor>::Run>(library, "div.Tensor");
  Register<&Pointwise<ops::add_Scalar>::Run>(library, "add.Scalar");
  Register<&Pointwise<ops::mul_Scalar>::Run>(library, "mul.Scalar");
  Register<&Pointwise<ops::relu>::Run>(library, "relu");
  Register<&Pointwise<ops::sigmoid>::Run>(library, "sigmoid");
  Register<&Pointwise<ops::add__Tensor>::Run>(library, "add_.Tensor");
  Register<&Pointwise<ops::mul__Tensor>::Run>(library, "mul_.Tensor");
  Register<&Copy>(library, "copy_");
  Register<&Clone>(library, "clone");
  Register<&Like<ops::empty_like, EmptyLikeShards>>(library, "empty_like");
  Register<&Like<ops::zeros_like, ZerosLikeShards>>(library, "zeros_like");
  Register<&ToCopy>(library, "_to_copy");
}

// TORCH_LIBRARY_IMPL would need the key spelled out a second time.
struct Registrations {
  Registrations() {
    // A second fallback would throw while the library is being loaded, which ends the process.
    key_was_free = !c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kWrapperKey);
    if (!key_was_free) return;
    all_ops.fallback(torch::CppFunction::makeFromBoxedFunction<&Fallback>());
    RegisterKernels(aten);
    // It returns inputs themselves, which the fallback would have unwrapped.
    ours.impl("all_to_one", torch::CppFunction::makeFallthrough());
  }
  bool key_was_free;
  torch::Library all_ops{torch::Library::IMPL, "_", kWrapperKey, __FILE__, __LINE__};
  torch::Library aten{torch::Library::IMPL, "aten", kWrapperKey, __FILE__, __LINE__};
  torch::Library ours{torch::Library::IMPL, "recperf", kWrapperKey, __FILE__, __LINE__};
};
const Registrations kRegistrations;

}  // namespace

void RequireWrapperKey() {
  TORCH_CHECK(kRegistrations.key_was_free, "recperf's wrapper tensors need the dispatch key ",
              kWrapperKey, ", but another library in this process uses it");
}

}  // namespace recperf::internal
