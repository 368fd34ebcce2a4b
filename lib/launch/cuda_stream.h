// libtorch's CUDA streams, through the device-generic API that a CPU-only libtorch also links.

#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace recperf {

inline c10::Stream CurrentStream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

// For short work that should not queue behind the blocks of long kernels.
inline c10::Stream SideStream(c10::Device gpu) {
  return c10::impl::VirtualGuardImpl(gpu.type())
      .getStreamFromGlobalPool(gpu,
                               /*isHighPriority=*/true);
}

// The cudaStream_t. A template so that it still compiles where the method is missing.
template <class Stream>
void* NativeHandle(const Stream& stream) {
  if constexpr (requires { stream.native_handle(); }) {
    return stream.native_handle();
  } else {
    TORCH_CHECK(false, "recperf's CUDA kernels need libtorch 2.11 or later");
  }
}

}  // namespace recperf
