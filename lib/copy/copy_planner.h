// Turns strided copies into descriptors for a copy kernel: drops empty ones, orders dimensions for
// sequential writes, and collapses those that are contiguous on both sides. Needs no libtorch.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/copy_desc.h"

namespace recperf {

// Strides count elements, are not negative, and match `sizes` in length. Any rank is allowed.
struct StridedCopy {
  const void* src;
  void* dst;
  std::span<const int64_t> sizes;
  std::span<const int64_t> src_strides;
  std::span<const int64_t> dst_strides;
  int64_t element_bytes;
};

class CopyPlanner {
 public:
  void Reserve(size_t copies) { descs_.reserve(copies); }

  void AddContiguous(const void* src, void* dst, int64_t bytes) {
    if (bytes == 0) return;
    bytes_ += bytes;
    descs_.push_back(
        {static_cast<const std::byte*>(src), static_cast<std::byte*>(dst), bytes, bytes_, 0, 0});
  }

  // As Add for `rows` runs of `run_bytes` each, with strides in bytes, at a fraction of its cost.
  void AddRows(const void* src, void* dst, int64_t run_bytes, kernels::CopyDim rows) {
    if (rows.size <= 1 || run_bytes == 0 ||
        (rows.src_stride == run_bytes && rows.dst_stride == run_bytes)) {
      return AddContiguous(src, dst, rows.size * run_bytes);
    }
    // Neighbouring blocks of one width can share their dimension.
    if (dims_.empty() || dims_.back() != rows) dims_.push_back(rows);
    bytes_ += rows.size * run_bytes;
    descs_.push_back({static_cast<const std::byte*>(src), static_cast<std::byte*>(dst), run_bytes,
                      bytes_, static_cast<int32_t>(dims_.size() - 1), 1});
  }

  void Add(const StridedCopy& copy);

  // Valid until the next Add.
  kernels::CopyList list() const { return {descs_.data(), dims_.data(), std::ssize(descs_)}; }
  int64_t bytes() const { return bytes_; }

  // A plan can also run in two halves, through a buffer of StagedBytes() that starts on a 16-byte
  // boundary: Pack gathers the sources into it, and Unpack scatters it, or a copy of it.
  int64_t StagedBytes() const;
  CopyPlanner Pack(std::byte* buffer) const { return Half(buffer, /*pack=*/true); }
  CopyPlanner Unpack(std::byte* buffer) const { return Half(buffer, /*pack=*/false); }

 private:
  // Finishes a copy whose dimensions are dims_[first_dim...].
  void Collapse(const std::byte* src, std::byte* dst, int64_t run_bytes, size_t first_dim);
  CopyPlanner Half(std::byte* buffer, bool pack) const;

  std::vector<kernels::CopyDesc> descs_;
  std::vector<kernels::CopyDim> dims_;
  int64_t bytes_ = 0;
};

}  // namespace recperf
