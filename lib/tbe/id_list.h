// The ids of a table's stored rows, by position. They are in a temporary file without a name, so
// that a state dict takes no memory for them. Needs no libtorch.

#pragma once

#include <cstdint>
#include <span>

#include "lib/core/file.h"

namespace recperf::internal {

class IdList {
 public:
  IdList();

  void Append(std::span<const int64_t> ids);

  int64_t size() const { return size_; }
  // Replaces each position by its id. Thread-safe. REQUIRES: they are below size().
  void Resolve(std::span<int64_t> positions) const;

 private:
  const File file_;
  int64_t size_ = 0;
};

}  // namespace recperf::internal
