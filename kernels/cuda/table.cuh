// The forms in which a Table reaches a kernel.

#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels/cuda/table.h"
#include "kernels/host_device.h"

namespace recperf::kernels::cuda {

template <size_t kBytes>
struct InlineTable {
  alignas(16) std::byte bytes[kBytes];
  RECPERF_HOST_DEVICE const std::byte* data() const { return bytes; }
};

struct DeviceTable {
  const std::byte* bytes;
  RECPERF_HOST_DEVICE const std::byte* data() const { return bytes; }
};

// Calls `launch` with the smallest form that holds the table: a launch copies all its parameters.
template <class Launch>
void WithTable(const Table& table, const Launch& launch) {
  if (table.on_device != nullptr) return launch(DeviceTable{table.on_device});
  const auto pass_inline = [&]<size_t kBytes>() {
    InlineTable<kBytes> parameter{};
    std::ranges::copy(table.on_host, parameter.bytes);
    launch(parameter);
  };
  // It leaves room for the other parameters in the 4 KiB that every launch may have.
  constexpr size_t kPageBytes = 4000;
  const size_t bytes = table.on_host.size();
  if (bytes <= kSmallTableBytes) return pass_inline.template operator()<kSmallTableBytes>();
  if (bytes <= kPageBytes) return pass_inline.template operator()<kPageBytes>();
  if (bytes <= kInlineTableBytes / 2)
    return pass_inline.template operator()<kInlineTableBytes / 2>();
  pass_inline.template operator()<kInlineTableBytes>();
}

}  // namespace recperf::kernels::cuda
