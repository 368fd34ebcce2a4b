#include "lib/copy/copy_planner.h"

#include <algorithm>

#include "lib/core/arithmetic.h"

namespace recperf {
namespace {

using kernels::CopyDim;

// Staged copies start on multiples of the widest GPU load.
int64_t Padded(int64_t bytes) { return RoundUp(bytes, 16); }

}  // namespace

void CopyPlanner::Add(const StridedCopy& copy) {
  int64_t run_bytes = copy.element_bytes;
  if (copy.sizes.size() == 2 && copy.src_strides[1] == 1 && copy.dst_strides[1] == 1) {
    return AddRows(
        copy.src, copy.dst, copy.sizes[1] * run_bytes,
        {copy.sizes[0], copy.src_strides[0] * run_bytes, copy.dst_strides[0] * run_bytes});
  }
  const size_t first_dim = dims_.size();
  for (size_t d = copy.sizes.size(); d-- > 0;) {
    const CopyDim dim{copy.sizes[d], copy.src_strides[d] * copy.element_bytes,
                      copy.dst_strides[d] * copy.element_bytes};
    if (dim.size == 0) return dims_.resize(first_dim);
    if (dim.src_stride == run_bytes && dim.dst_stride == run_bytes) {
      run_bytes *= dim.size;
    } else if (dim.size > 1) {
      if (dims_.empty()) dims_.reserve(descs_.capacity());
      dims_.push_back(dim);
    }
  }
  Collapse(static_cast<const std::byte*>(copy.src), static_cast<std::byte*>(copy.dst), run_bytes,
           first_dim);
}

void CopyPlanner::Collapse(const std::byte* src, std::byte* dst, int64_t run_bytes,
                           size_t first_dim) {
  const std::span<CopyDim> dims = std::span(dims_).subspan(first_dim);
  if (dims.size() > 1) std::ranges::sort(dims, {}, &CopyDim::dst_stride);

  size_t kept = 0;
  int64_t runs = 1;
  for (const CopyDim dim : dims) {
    if (kept == 0 && dim.src_stride == run_bytes && dim.dst_stride == run_bytes) {
      run_bytes *= dim.size;
      continue;
    }
    runs *= dim.size;
    CopyDim* inner = kept == 0 ? nullptr : &dims[kept - 1];
    if (inner != nullptr && dim.src_stride == inner->size * inner->src_stride &&
        dim.dst_stride == inner->size * inner->dst_stride) {
      inner->size *= dim.size;
    } else {
      dims[kept++] = dim;
    }
  }
  // Kernels work on the two innermost dimensions. With the one that is contiguous in the source
  // second, a permutation becomes a series of transposes.
  for (size_t d = 2; d < kept; ++d) {
    if (dims[d].src_stride == run_bytes) std::swap(dims[1], dims[d]);
  }

  dims_.resize(first_dim + kept);
  bytes_ += runs * run_bytes;
  descs_.push_back({src, dst, run_bytes, bytes_, kept == 0 ? 0 : static_cast<int32_t>(first_dim),
                    static_cast<int32_t>(kept)});
}

int64_t CopyPlanner::StagedBytes() const {
  int64_t staged = 0;
  for (int64_t i = 0; i < std::ssize(descs_); ++i) {
    staged += Padded(descs_[i].end - kernels::CopyBegin(list(), i));
  }
  return staged;
}

CopyPlanner CopyPlanner::Half(std::byte* buffer, bool pack) const {
  CopyPlanner half;
  half.Reserve(descs_.size());
  for (const kernels::CopyDesc& copy : descs_) {
    const size_t first_dim = half.dims_.size();
    int64_t dense = copy.run_bytes;
    for (CopyDim dim : std::span(dims_).subspan(copy.first_dim, copy.num_dims)) {
      (pack ? dim.dst_stride : dim.src_stride) = dense;
      half.dims_.push_back(dim);
      dense *= dim.size;
    }
    half.Collapse(pack ? copy.src : buffer, pack ? buffer : copy.dst, copy.run_bytes, first_dim);
    buffer += Padded(dense);
  }
  return half;
}

}  // namespace recperf
