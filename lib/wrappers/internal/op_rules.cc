#include "lib/wrappers/internal/op_rules.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <ranges>
#include <string_view>
#include <unordered_map>

namespace recperf::internal {
namespace {

constexpr std::string_view kAten = "aten::";
constexpr std::string_view kForeachPrefix = "_foreach_";

struct Names {
  OpKind kind;
  std::string_view names;
};

// A name covers all overloads, and the in-place form `name_` unless that is listed itself. Ops that
// libtorch tags as pointwise or as in-place views need no entry.
constexpr Names kTable[] = {
    {OpKind::kRefused,
     "set_data shallow_copy_data_ _resize_output_ _mkldnn_transpose_ resize_as_sparse_ rename_ "
     "sparse_resize_ sparse_resize_and_clear_ _copy_from_and_resize"},
    {OpKind::kPointwise,
     "copy_ fill zero uniform_ normal_ random_ cauchy_ exponential_ geometric_ log_normal_ "
     "bernoulli dropout alpha_dropout native_dropout absolute arccos arccosh arcsin arcsinh arctan "
     "arctan2 arctanh divide multiply subtract negative fix floor_divide greater greater_equal "
     "less less_equal not_equal isclose isreal celu elu gelu selu relu6 rrelu hardswish "
     "hardsigmoid hardshrink hardtanh leaky_relu log_sigmoid mish softplus softshrink threshold "
     "complex polar masked_fill _add_relu __and__ __iand__ __or__ __ior__ __xor__ __ixor__ "
     "__lshift__ __ilshift__ __rshift__ __irshift__ special_digamma special_psi special_erf "
     "special_erfc special_erfinv special_exp2 special_expm1 special_expit special_gammaln "
     "special_i0 special_log1p special_logit special_ndtr special_round special_sinc "
     "special_xlogy"},
    {OpKind::kPaired,
     "allclose dist stack masked_select cosine_similarity mse_loss l1_loss smooth_l1_loss "
     "huber_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits"},
    {OpKind::kLike,
     "clone _lazy_clone detach detach_ detach_copy alias alias_copy contiguous _to_copy pin_memory "
     "_pin_memory real imag conj _conj resolve_conj resolve_neg empty_like zeros_like ones_like "
     "full_like rand_like randn_like randint_like"},
    {OpKind::kConvert, "to type_as"},
    {OpKind::kReshape, "view view_as reshape reshape_as _unsafe_view expand expand_as flatten"},
    {OpKind::kAlongDims,
     "slice slice_copy narrow narrow_copy index_select split split_with_sizes chunk tensor_split "
     "flip roll repeat_interleave softmax _softmax log_softmax _log_softmax cumsum cumprod cummax "
     "cummin logcumsumexp sort argsort topk"},
    {OpKind::kReduce,
     "select select_copy unbind sum nansum mean nanmean prod amax amin aminmax argmax argmin max "
     "min median nanmedian mode kthvalue all any count_nonzero logsumexp norm linalg_vector_norm "
     "std var std_mean var_mean"},
    {OpKind::kSqueeze, "squeeze"},
    {OpKind::kUnsqueeze, "unsqueeze"},
    {OpKind::kTranspose, "transpose swapaxes swapdims mT mH adjoint"},
    {OpKind::kReverse, "t numpy_T matrix_H"},
    {OpKind::kPermute, "permute"},
    {OpKind::kCat, "cat concat concatenate"},
    {OpKind::kEqual, "equal"},
    {OpKind::kMetadata,
     "size stride sym_size sym_stride sym_numel result_type is_floating_point is_complex is_signed "
     "is_conj is_neg is_inference _assert_tensor_metadata"},
    {OpKind::kIsPinned, "is_pinned"},
    {OpKind::kNewEmpty, "new_empty"},
    {OpKind::kCanSetData, "_has_compatible_shallow_copy_type"},
};

using KindByName = std::unordered_map<std::string, OpKind>;

KindByName ReadTable() {
  KindByName kinds;
  for (const Names& row : kTable) {
    for (const auto name : std::views::split(row.names, ' ')) {
      kinds.emplace(std::string(name.begin(), name.end()), row.kind);
    }
  }
  // libtorch tags only some overloads of a pointwise op, so one tag counts for all.
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (!name.name.starts_with(kAten)) continue;
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op) continue;
    const std::string bare = name.name.substr(kAten.size());
    if (op->hasTag(at::Tag::inplace_view)) kinds.emplace(bare, OpKind::kRefused);
    if (op->hasTag(at::Tag::pointwise)) kinds.emplace(bare, OpKind::kPointwise);
  }
  return kinds;
}

OpKind KindOfName(std::string name) {
  static const auto* kinds = new KindByName(ReadTable());
  if (const auto it = kinds->find(name); it != kinds->end()) return it->second;
  if (!name.ends_with('_')) return OpKind::kOther;
  name.pop_back();
  const auto it = kinds->find(name);
  if (it == kinds->end()) return OpKind::kOther;
  const bool keeps_shape = it->second == OpKind::kPointwise || it->second == OpKind::kAlongDims;
  return keeps_shape ? it->second : OpKind::kRefused;
}

OpKind KindOfOp(const c10::FunctionSchema& schema) {
  if (!schema.name().starts_with(kAten)) return OpKind::kOther;
  const std::string name = schema.name().substr(kAten.size());
  if (name.starts_with(kForeachPrefix)) {
    const bool pointwise = KindOfName(name.substr(kForeachPrefix.size())) == OpKind::kPointwise;
    return pointwise ? OpKind::kForeach : OpKind::kOther;
  }
  // Three names stand for two different things.
  if ((name == "max" || name == "min") && schema.argumentIndexWithName("other")) {
    return OpKind::kPointwise;
  }
  if (name == "where" && schema.arguments().size() == 1) return OpKind::kOther;
  return KindOfName(name);
}

// A composite, such as dropout, may return its input without saying so.
bool IsPointwiseKernel(const c10::OperatorHandle& op) {
  return op.hasTag(at::Tag::pointwise) &&
         !op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
         op.schema().returns().size() == 1;
}

bool IsJoinable(const c10::OperatorHandle& op) {
  return IsPointwiseKernel(op) && !op.hasTag(at::Tag::nondeterministic_seeded) &&
         !op.schema().hasAnyAliasInfo();
}

bool IsFreshUnary(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const auto is_own_tensor = [](const c10::Argument& arg) {
    return arg.type()->kind() == c10::TypeKind::TensorType && arg.alias_info() == nullptr;
  };
  const auto is_scalar = [](const c10::Argument& arg) {
    return arg.type()->isSubtypeOf(*c10::OptionalType::create(c10::NumberType::get()));
  };
  return IsPointwiseKernel(op) && is_own_tensor(schema.returns()[0]) &&
         !schema.arguments().empty() && is_own_tensor(schema.arguments()[0]) &&
         std::ranges::all_of(schema.arguments() | std::views::drop(1), is_scalar);
}

OpRule MakeRule(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const std::vector<c10::Argument>& args = schema.arguments();
  TORCH_CHECK(args.size() <= 64 && schema.returns().size() <= 64, NameOf(op),
              " has more arguments or results than wrapper tensors support (64)");
  OpRule rule{.kind = KindOfOp(schema),
              .num_args = static_cast<uint8_t>(args.size()),
              .num_returns = static_cast<uint8_t>(schema.returns().size())};
  rule.fresh_unary = rule.kind == OpKind::kPointwise && IsFreshUnary(op);
  rule.joinable = rule.kind == OpKind::kPointwise && IsJoinable(op);
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].name() == "dim" || args[i].name() == "dims") rule.dim_arg = static_cast<int8_t>(i);
    if (args[i].name() == "keepdim") rule.keepdim_arg = static_cast<int8_t>(i);
    if (args[i].alias_info() != nullptr && args[i].alias_info()->isWrite()) {
      rule.written |= uint64_t{1} << i;
      if (args[i].kwarg_only()) rule.outs |= uint64_t{1} << i;
    }
  }
  return rule;
}

struct CachedRule {
  c10::OperatorHandle op;
  OpRule rule;
};

// Open addressing, insert only. ATen has about 3,500 overloads.
constexpr int kCacheBits = 14;
constexpr size_t kCacheSlots = size_t{1} << kCacheBits;
std::array<std::atomic<const CachedRule*>, kCacheSlots> cache;

// The slot that holds the op, or else the free one where it belongs.
std::pair<size_t, const CachedRule*> Probe(const c10::OperatorHandle& op) {
  size_t slot = (std::hash<c10::OperatorHandle>()(op) * 0x9e3779b97f4a7c15U) >> (64 - kCacheBits);
  for (;; slot = (slot + 1) % kCacheSlots) {
    const CachedRule* entry = cache[slot].load(std::memory_order_acquire);
    if (entry == nullptr || entry->op == op) return {slot, entry};
  }
}

}  // namespace

OpRule RuleFor(const c10::OperatorHandle& op) {
  if (const CachedRule* entry = Probe(op).second) return entry->rule;
  const OpRule rule = MakeRule(op);
  // Other libraries' ops can be unloaded, and their handles then reused.
  if (op.operator_name().name.starts_with(kAten)) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const auto [slot, entry] = Probe(op);
    if (entry == nullptr) cache[slot].store(new CachedRule{op, rule}, std::memory_order_release);
  }
  return rule;
}

}  // namespace recperf::internal
