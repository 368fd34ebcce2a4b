#include "lib/wrappers/internal/result_keys.h"

#include <ATen/ExpandUtils.h>

#include <algorithm>

namespace recperf::internal {
namespace {

using Operands = c10::SmallVector<const at::Tensor*, 8>;

ResultKeys KeysOf(const KeyedImpl& impl) { return {impl.key_layout(), impl.key_dim()}; }

// The first keyed operand, once all the others are known to match it.
const KeyedImpl* CommonKeys(const BoxedCall& call, const Operands& operands) {
  const KeyedImpl* first = nullptr;
  for (const at::Tensor* operand : operands) {
    const KeyedImpl* impl = AsKeyed(*operand);
    if (impl == nullptr) continue;
    if (first == nullptr) {
      first = impl;
      continue;
    }
    CheckSameKeys(call, first->key_layout(), first->key_dim(), impl->key_layout(), impl->key_dim());
    // Broadcasting aligns the last dimensions, which would misalign the keys.
    TORCH_CHECK(first->dim() == impl->dim(), call.name(), ": KeyedTensors of sizes ",
                first->sizes(), " and ", impl->sizes(), " differ in rank");
  }
  return first;
}

std::optional<ResultKeys> Pointwise(const BoxedCall& call, const Operands& operands) {
  const KeyedImpl* first = CommonKeys(call, operands);
  if (first == nullptr) return std::nullopt;
  // What is written keeps its own kind and shape.
  if (call.rule.written != 0) return KeysOf(*first);
  const auto same_size = [&](const at::Tensor* t) { return SameInts(t->sizes(), first->sizes()); };
  if (std::ranges::all_of(operands, same_size)) return KeysOf(*first);

  at::DimVector size(first->sizes());
  for (const at::Tensor* operand : operands) {
    if (AsKeyed(*operand) != nullptr) size = at::infer_size_dimvector(size, operand->sizes());
  }
  for (const at::Tensor* operand : operands) {
    if (at::is_expandable_to(operand->sizes(), size)) continue;
    // A keyed gradient given to backward() meets formulas that broadcast it.
    if (InBackwardPass()) return std::nullopt;
    TORCH_CHECK(false, call.name(), ": a plain operand of size ", operand->sizes(),
                " does not broadcast to the KeyedTensor's size ", at::IntArrayRef(size),
                "; use values() for a plain result");
  }
  return KeysOf(*first);
}

Operands AllOperands(const BoxedCall& call) {
  Operands operands;
  call.ForEachTensor([&](const at::Tensor& tensor, size_t) { operands.push_back(&tensor); });
  return operands;
}

std::optional<ResultKeys> Cat(const BoxedCall& call) {
  const c10::IValue& dim = call.args()[call.rule.dim_arg];
  if (!dim.isInt()) return std::nullopt;
  Operands inputs;
  for (const c10::IValue& entry : call.args()[0].toListRef()) inputs.push_back(&entry.toTensor());

  const KeyedImpl* first = nullptr;
  bool along_keys = true;
  bool all_keyed = true;
  for (const at::Tensor* input : inputs) {
    const KeyedImpl* impl = AsKeyed(*input);
    all_keyed &= impl != nullptr;
    if (impl == nullptr) continue;
    if (first == nullptr) first = impl;
    along_keys &= impl->key_dim() == c10::maybe_wrap_dim(dim.toInt(), impl->dim());
  }
  if (first == nullptr) return std::nullopt;
  if (!along_keys) return KeysOf(*CommonKeys(call, inputs));
  if (!all_keyed) return std::nullopt;

  std::vector<std::string> keys;
  std::vector<int64_t> lengths;
  for (const at::Tensor* input : inputs) {
    const KeyLayout& layout = AsKeyed(*input)->key_layout();
    keys.insert(keys.end(), layout.keys().begin(), layout.keys().end());
    lengths.insert(lengths.end(), layout.length_per_key().begin(), layout.length_per_key().end());
  }
  try {
    return ResultKeys{KeyLayout(std::move(keys), std::move(lengths)), first->key_dim()};
  } catch (const c10::Error& error) {
    TORCH_CHECK(false, call.name(), " along the key dimension: ", error.what_without_backtrace());
  }
}

// The `dim` argument as non-negative dimensions. Empty if it is absent, None or a name.
at::DimVector DimsArgument(const BoxedCall& call, int64_t rank) {
  at::DimVector dims;
  if (call.rule.dim_arg == OpRule::kNone) return dims;
  const c10::IValue& value = call.args()[call.rule.dim_arg];
  if (value.isInt()) dims.push_back(value.toInt());
  if (value.isIntList()) dims = value.toDimVector();
  for (int64_t& dim : dims) dim = c10::maybe_wrap_dim(dim, rank);
  return dims;
}

std::optional<int64_t> AfterDropping(const at::DimVector& dims, int64_t key_dim) {
  if (std::ranges::count(dims, key_dim) != 0) return std::nullopt;
  return key_dim - std::ranges::count_if(dims, [&](int64_t dim) { return dim < key_dim; });
}

std::optional<int64_t> AfterSqueeze(const BoxedCall& call, const KeyedImpl& self) {
  const at::DimVector named = DimsArgument(call, self.dim());
  const bool all = call.rule.dim_arg == OpRule::kNone;
  if (!all && named.empty()) return std::nullopt;
  at::DimVector dropped;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (self.size(dim) == 1 && (all || std::ranges::count(named, dim) != 0)) dropped.push_back(dim);
  }
  return AfterDropping(dropped, self.key_dim());
}

std::optional<int64_t> AfterTranspose(const BoxedCall& call, const KeyedImpl& self) {
  // With no arguments it swaps the last two.
  int64_t a = -2;
  int64_t b = -1;
  if (call.rule.num_args >= 3) {
    if (!call.args()[1].isInt()) return std::nullopt;
    a = call.args()[1].toInt();
    b = call.args()[2].toInt();
  }
  a = c10::maybe_wrap_dim(a, self.dim());
  b = c10::maybe_wrap_dim(b, self.dim());
  if (self.key_dim() == a) return b;
  return self.key_dim() == b ? a : self.key_dim();
}

// Where the key dimension of `self` ends up, if its blocks stay whole.
std::optional<int64_t> NewKeyDim(const BoxedCall& call, const KeyedImpl& self) {
  const int64_t key_dim = self.key_dim();
  switch (call.rule.kind) {
    case OpKind::kLike:
    case OpKind::kConvert:
    case OpKind::kReshape:
      return key_dim;
    case OpKind::kAlongDims:
    case OpKind::kReduce: {
      const at::DimVector dims = DimsArgument(call, self.dim());
      const std::optional<int64_t> renumbered = AfterDropping(dims, key_dim);
      if (dims.empty() || !renumbered) return std::nullopt;
      const bool keepdim =
          call.rule.keepdim_arg != OpRule::kNone && call.args()[call.rule.keepdim_arg].toBool();
      return keepdim || call.rule.kind == OpKind::kAlongDims ? key_dim : *renumbered;
    }
    case OpKind::kSqueeze:
      return AfterSqueeze(call, self);
    case OpKind::kUnsqueeze:
      return key_dim + (DimsArgument(call, self.dim() + 1)[0] <= key_dim ? 1 : 0);
    case OpKind::kTranspose:
      return AfterTranspose(call, self);
    case OpKind::kReverse:
      return self.dim() - 1 - key_dim;
    case OpKind::kPermute: {
      const at::DimVector dims = DimsArgument(call, self.dim());
      return std::ranges::find(dims, key_dim) - dims.begin();
    }
    case OpKind::kOther:
    case OpKind::kIsPinned:
    case OpKind::kNewEmpty:
    case OpKind::kRefused:
    case OpKind::kPointwise:
    case OpKind::kForeach:
    case OpKind::kPaired:
    case OpKind::kCat:
    case OpKind::kEqual:
    case OpKind::kMetadata:
    case OpKind::kCanSetData:
      break;
  }
  return std::nullopt;
}

}  // namespace

void CheckSameKeys(const BoxedCall& call, const KeyLayout& a, int64_t a_dim, const KeyLayout& b,
                   int64_t b_dim) {
  if (a == b && a_dim == b_dim) return;
  size_t same = 0;
  while (a != b && same < std::min(a.keys().size(), b.keys().size()) &&
         a.keys()[same] == b.keys()[same] && a.length_per_key()[same] == b.length_per_key()[same]) {
    ++same;
  }
  TORCH_CHECK(false, call.name(), ": the operands have different key layouts: ", a.ToString(same),
              " on dimension ", a_dim, " and ", b.ToString(same), " on dimension ", b_dim);
}

std::optional<ResultKeys> KeysOfResult(const BoxedCall& call) {
  switch (call.rule.kind) {
    case OpKind::kOther:
    case OpKind::kIsPinned:
    case OpKind::kNewEmpty:
      return std::nullopt;
    case OpKind::kPointwise:
      return Pointwise(call, AllOperands(call));
    case OpKind::kPaired:
      CommonKeys(call, AllOperands(call));
      return std::nullopt;
    case OpKind::kCat:
      return Cat(call);
    case OpKind::kRefused:
    case OpKind::kForeach:
    case OpKind::kLike:
    case OpKind::kConvert:
    case OpKind::kReshape:
    case OpKind::kAlongDims:
    case OpKind::kReduce:
    case OpKind::kSqueeze:
    case OpKind::kUnsqueeze:
    case OpKind::kTranspose:
    case OpKind::kReverse:
    case OpKind::kPermute:
    case OpKind::kEqual:
    case OpKind::kMetadata:
    case OpKind::kCanSetData:
      break;
  }
  const c10::IValue& first = call.args()[0];
  const KeyedImpl* self = first.isTensor() ? AsKeyed(first.toTensor()) : nullptr;
  if (self == nullptr) return std::nullopt;
  const std::optional<int64_t> key_dim = NewKeyDim(call, *self);
  if (!key_dim) return std::nullopt;
  return ResultKeys{self->key_layout(), *key_dim};
}

std::optional<ResultKeys> KeysOfForeachEntry(const BoxedCall& call, size_t i) {
  Operands operands;
  for (const c10::IValue& arg : call.args()) {
    if (arg.isTensorList() && i < arg.toListRef().size()) {
      operands.push_back(&arg.toListRef()[i].toTensor());
    }
  }
  return Pointwise(call, operands);
}

}  // namespace recperf::internal
