#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "lib/tbe/tbe.h"

namespace recperf {

// A TBE whose tables are wholly in the memory of its device.
class DenseTbe : public Tbe {
 public:
  // Throws InputError for a bad config.
  explicit DenseTbe(TbeConfig config, Pages pages = Pages::kHuge);

  // A table itself, [rows, dim], not a copy. It may outlive the TBE, which follows it into shared
  // memory.
  at::Tensor table(int64_t index) const;

 private:
  class Source;
  const Source* source_;  // owned by the base class
};

}  // namespace recperf
