#include "lib/wrappers/backend_tensor.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "lib/copy/copy_plan.h"
#include "lib/wrappers/internal/backend_impl.h"
#include "lib/wrappers/internal/boxed_call.h"
#include "lib/wrappers/listed_rows.h"

namespace recperf {
namespace {

using internal::BackendView;

const BackendView& ViewOf(const at::Tensor& tensor) { return internal::AsBackend(tensor)->view(); }

const BackendView& BoundedViewOf(const at::Tensor& tensor) {
  const BackendView& view = ViewOf(tensor);
  TORCH_CHECK(!view.unbounded,
              "BackendTensor: its rows are unbounded, so they can only be read and written by id");
  return view;
}

BackendTensor Wrap(BackendView view) {
  internal::RequireWrapperKey();
  return BackendTensor(at::detail::make_tensor<internal::BackendImpl>(std::move(view)));
}

BackendView WholeView(std::shared_ptr<const RowBackend> backend, std::vector<int64_t> sizes,
                      at::ScalarType dtype) {
  TORCH_CHECK(backend != nullptr && !sizes.empty(), "a BackendTensor needs a backend, and rows");
  const bool unbounded = sizes[0] == BackendTensor::kUnbounded;
  if (unbounded) sizes[0] = 0;
  const std::vector<int64_t> origin(sizes.size());
  return {std::move(backend), dtype, unbounded, {origin, sizes}, sizes, origin};
}

at::Tensor BackendIds(const BackendView& view, const at::Tensor& ids) {
  RefuseTransforms("a BackendTensor");
  TORCH_CHECK(internal::IsPlainStrided(ids) && ids.dim() == 1 &&
                  (ids.scalar_type() == at::kLong || ids.scalar_type() == at::kInt),
              "BackendTensor: ids must be a plain 1-D int32 or int64 tensor");
  at::Tensor shifted = at::empty(ids.sizes(), at::kLong).copy_(ids);
  for (int64_t& id : std::span(shifted.mutable_data_ptr<int64_t>(), shifted.numel())) {
    TORCH_CHECK_INDEX(id >= 0, "BackendTensor: id ", id, " is negative");
    TORCH_CHECK_INDEX(view.unbounded || id < view.part.size[0], "BackendTensor: id ", id,
                      " is not among its ", view.part.size[0], " rows");
    id += view.part.offset[0];
  }
  return shifted;
}

at::Tensor ViewsColumns(const BackendView& view, at::Tensor rows) {
  for (int64_t d = 1; d < rows.dim(); ++d)
    rows = rows.narrow(d, view.part.offset[d], view.part.size[d]);
  return rows;
}

at::Tensor Range(const at::Tensor& tensor, int64_t start, int64_t length) {
  const int64_t rows = BoundedViewOf(tensor).part.size[0];
  TORCH_CHECK_INDEX(start >= 0 && length >= 0 && length <= rows - start, "BackendTensor: ", length,
                    " rows from ", start, " are not among its ", rows, " rows");
  return at::arange(start, start + length, at::kLong);
}

}  // namespace

BackendTensor::BackendTensor(std::shared_ptr<const RowBackend> backend, std::vector<int64_t> sizes,
                             at::ScalarType dtype)
    : at::Tensor(Wrap(WholeView(std::move(backend), std::move(sizes), dtype))) {}

BackendTensor::BackendTensor(at::Tensor tensor) : at::Tensor(std::move(tensor)) {
  TORCH_CHECK(Is(*this), "expected a BackendTensor, not ", internal::KindOf(*this));
}

bool BackendTensor::Is(const at::Tensor& tensor) { return internal::AsBackend(tensor) != nullptr; }

at::Tensor BackendTensor::Read(int64_t start, int64_t length) const {
  return ReadIds(Range(*this, start, length));
}

at::Tensor BackendTensor::ReadIds(const at::Tensor& ids) const {
  const BackendView& view = ViewOf(*this);
  return ViewsColumns(view, view.backend->Read(BackendIds(view, ids))).contiguous();
}

void BackendTensor::Write(int64_t start, const at::Tensor& values) const {
  TORCH_CHECK(values.dim() > 0, "BackendTensor: the values to write need a dimension for rows");
  WriteIds(Range(*this, start, values.size(0)), values);
}

void BackendTensor::WriteIds(const at::Tensor& ids, const at::Tensor& values) const {
  const BackendView& view = ViewOf(*this);
  const auto* live = dynamic_cast<const LiveRowBackend*>(view.backend.get());
  TORCH_CHECK(live != nullptr, "BackendTensor: a snapshot cannot be written");
  const at::Tensor targets = BackendIds(view, ids);
  std::vector<int64_t> size = view.part.size;
  size[0] = targets.numel();
  TORCH_CHECK(values.sizes() == at::IntArrayRef(size), "BackendTensor: the values must have size ",
              at::IntArrayRef(size), ", not ", values.sizes());
  const at::NoGradGuard no_grad;
  // Reading no rows tells their whole size.
  at::Tensor rows = live->Read(targets.narrow(0, 0, 0));
  rows = rows.sizes().slice(1) == values.sizes().slice(1) ? at::empty(size, view.dtype)
                                                          : live->Read(targets);
  ViewsColumns(view, rows).copy_(values);
  live->Write(targets, rows);
}

BackendTensor BackendTensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  BackendView view = ViewOf(*this);
  dim = c10::maybe_wrap_dim(dim, this->dim());
  if (dim == 0) BoundedViewOf(*this);
  const int64_t whole = size(dim);
  const int64_t first = start < 0 ? start + whole : start;
  TORCH_CHECK_INDEX(first >= 0 && length >= 0 && length <= whole - first, "BackendTensor: ", length,
                    " indices from ", start, " are not in dimension ", dim, " of size ", whole);
  view.part.offset[dim] += first;
  view.global_offset[dim] += first;
  view.part.size[dim] = length;
  return Wrap(std::move(view));
}

BackendTensor BackendTensor::Snapshot() const {
  if (is_snapshot()) return *this;
  BackendView view = ViewOf(*this);
  view.backend = static_cast<const LiveRowBackend&>(*view.backend).Snapshot();
  if (internal::AsListed(*this) != nullptr) {
    view.part.size[0] = view.global_size[0] =
        dynamic_cast<const internal::ListedRows&>(*view.backend).count();
  }
  return Wrap(std::move(view));
}

bool BackendTensor::is_snapshot() const {
  return dynamic_cast<const LiveRowBackend*>(ViewOf(*this).backend.get()) == nullptr;
}

BackendTensor BackendTensor::AsShardOf(at::IntArrayRef global_size, at::IntArrayRef offset) const {
  BackendView view = BoundedViewOf(*this);
  bool fits = std::ssize(global_size) == dim() && std::ssize(offset) == dim();
  for (int64_t d = 0; fits && d < dim(); ++d)
    fits = offset[d] >= 0 && global_size[d] >= size(d) && offset[d] <= global_size[d] - size(d);
  TORCH_CHECK(fits, "BackendTensor: size ", sizes(), " at offset ", offset,
              " is not within the global size ", global_size);
  view.global_size = global_size.vec();
  view.global_offset = offset.vec();
  return Wrap(std::move(view));
}

const std::vector<int64_t>& BackendTensor::global_size() const {
  return BoundedViewOf(*this).global_size;
}

Box BackendTensor::box() const { return {BoundedViewOf(*this).global_offset, sizes().vec()}; }

namespace internal {
namespace {

BackendTensor Slice(const BackendTensor& self, std::span<const c10::IValue> args) {
  TORCH_CHECK(args[4].toInt() == 1, "BackendTensor: a slice's step must be 1");
  const int64_t dim = args[1].toInt();
  const int64_t size = self.size(dim);
  const auto bound = [size](const c10::IValue& given, int64_t otherwise) {
    const int64_t index = given.isNone() ? otherwise : given.toInt();
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const int64_t start = bound(args[2], 0);
  return self.narrow(dim, start, std::max<int64_t>(bound(args[3], size) - start, 0));
}

void Copy(const BackendTensor& self, at::Tensor source) {
  BoundedViewOf(self);
  // The two may be views of the same rows.
  source =
      BackendTensor::Is(source) ? BackendTensor(source).Snapshot() : source.expand(self.sizes());
  TORCH_CHECK(source.sizes() == self.sizes(), "BackendTensor: cannot copy size ", source.sizes(),
              " into size ", self.sizes());
  const int64_t rows = self.size(0);
  const int64_t rows_at_once = 1 + (1 << 20) / (1 + c10::multiply_integers(self.sizes().slice(1)));
  for (int64_t first = 0; first < rows; first += rows_at_once)
    self.Write(first, source.narrow(0, first, std::min(rows_at_once, rows - first)));
}

}  // namespace

const ListedRows* AsListed(const at::Tensor& tensor) {
  if (!BackendTensor::Is(tensor)) return nullptr;
  const BackendView& view = ViewOf(tensor);
  const auto* listed = dynamic_cast<const ListedRows*>(view.backend.get());
  const bool whole = listed != nullptr && view.part.size == view.global_size &&
                     view.part.size[0] == listed->count();
  return whole ? listed : nullptr;
}

const RowNotes* AsNotes(const at::Tensor& tensor) {
  if (!BackendTensor::Is(tensor)) return nullptr;
  return dynamic_cast<const RowNotes*>(ViewOf(tensor).backend.get());
}

void RunBackendOp(const BoxedCall& call) {
  constexpr c10::DispatchKey kComposite = c10::DispatchKey::CompositeImplicitAutograd;
  if (call.rule.kind == OpKind::kMetadata && call.op.hasKernelForDispatchKey(kComposite))
    return call.op.callBoxedForDispatchKey(kComposite, *call.stack);
  const std::span<c10::IValue> args = call.args();
  const std::string name = call.name();
  const std::string& base = call.op.operator_name().name;
  if (args[0].isTensor() && BackendTensor::Is(args[0].toTensor())) {
    const BackendTensor self(args[0].toTensor());
    if (base == "aten::detach" || base == "aten::alias") return call.Return(Wrap(ViewOf(self)));
    if (call.rule.kind == OpKind::kIsPinned) return call.Return(false);
    if (name == "aten::new_empty") {
      args[0] = at::empty({0}, self.scalar_type());
      return call.op.callBoxed(call.stack);
    }
    if (name == "aten::narrow")
      return call.Return(self.narrow(args[1].toInt(), args[2].toInt(), args[3].toInt()));
    if (name == "aten::slice.Tensor") return call.Return(Slice(self, args));
    if (name == "aten::index_select" && c10::maybe_wrap_dim(args[1].toInt(), self.dim()) == 0)
      return call.Return(self.ReadIds(args[2].toTensor()));
    if (name == "aten::copy_") {
      Copy(self, args[1].toTensor());
      return call.Return(self);
    }
  }
  TORCH_CHECK(name == "aten::clone" || name == "aten::_to_copy" || name == "aten::copy_" ||
                  base == "aten::to" || name == "aten::equal",
              name,
              " would bring a whole BackendTensor into memory; narrow it, and clone the part");
  for (c10::IValue& arg : args) {
    if (arg.isTensor() && BackendTensor::Is(arg.toTensor()))
      arg = BackendTensor(arg.toTensor()).Read(0, arg.toTensor().size(0));
  }
  call.op.callBoxed(call.stack);
}

}  // namespace internal
}  // namespace recperf
