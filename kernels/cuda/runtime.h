// The few CUDA runtime calls that the library makes itself. Failures throw std::runtime_error.

#pragma once

#include <cstdint>
#include <string>

namespace recperf::kernels::cuda {

// A cudaStream_t of the current device.
using Stream = void*;

// `status` is a cudaError_t.
void Check(int status, const char* what);
// The same for a call that has put so many kernels, copies or fills on a stream.
void CheckQueued(int status, const char* what, int64_t operations = 1);
// All those of the calling thread.
int64_t QueuedOperations();

std::string GpuName(int index);

// Of the current device.
int Multiprocessors();

// Whether kernels on GPU `from` can write to the memory of GPU `to`.
bool CanAccessPeer(int from, int to);

// Whether the stream's work goes into a CUDA graph, and does not run.
bool IsCapturing(Stream stream);

// Waits for all streams of the current device.
void SynchronizeDevice();

// Queues a contiguous copy on the copy engine.
void EngineCopy(void* dst, const void* src, int64_t bytes, Stream stream);

void Zero(void* dst, int64_t bytes, Stream stream);

}  // namespace recperf::kernels::cuda
