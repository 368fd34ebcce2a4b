// A model of three GPUs, on which the library's CUDA code runs unchanged. GPUs 0 and 1 are peers.
// It tests the order and lifetime rules as we read them, and is no proof about a real driver. A
// broken rule fails the running test.
//
// Streams are queues that run only when something waits for them. Memory is host memory that is
// overwritten when libtorch's allocators could reuse it. Kernels are the real source, run on the
// host. stub_cudart.cc presents all this as the CUDA runtime, and fake_libtorch.cc to a CPU-only
// libtorch as its CUDA backend.

#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "tests/kernels/block_fibers.h"

namespace recperf::test::fake {

inline constexpr int kGpus = 3;
inline constexpr int kPinned = -1;
inline constexpr int kPageable = -2;

inline bool ArePeers(int from, int to) { return from + to == 1; }

// Guards the queues and the memory.
std::unique_lock<std::recursive_mutex> Lock();

struct Settings {
  // Of a grid's threads. Backward, all other queues also race ahead whenever the host waits for
  // one. Every second run of the tests turns it round.
  Order order = Order::kForward;
  bool host_is_reachable = false;  // kernels may be given pageable memory
  unsigned last_blocks = ~0U;      // only so many of each grid run
};
inline Settings settings;

struct Queue;

struct Graph {
  std::vector<std::function<void()>> work;  // in the order of its capture
  std::vector<std::shared_ptr<void>> memory;
  Queue* origin;
  std::map<const Queue*, size_t> last_work;  // how much work there was after each queue's last
  std::map<const Queue*, size_t> joined;     // and at the last event of it that `origin` waited for
};

struct Queue {
  int gpu;
  std::deque<std::function<void()>> pending;
  int64_t done = 0;
  Graph* capture = nullptr;

  int64_t end() const;
  void Push(std::function<void()> work);
  // Keeps it until the work that is queued now has run.
  void Hold(std::shared_ptr<void> memory);
  void RunTo(int64_t position);
  // The host waits.
  void Synchronize(int64_t position);
};

// Queues 0 to kGpus - 1 are the default streams.
std::deque<Queue>& Queues();
// Of a cudaStream_t.
Queue& QueueOf(void* stream);

struct State {
  int gpu = 0;
  int64_t streams[kGpus] = {0, 1, 2};
};
// Of the calling thread.
State& Current();
inline Queue& CurrentQueue(int gpu) { return Queues()[Current().streams[gpu]]; }
void SetGpu(int gpu);
inline bool peer_enabled[kGpus][kGpus];

class Event {
 public:
  void Record(Queue& queue, bool timed);
  void Block(Queue& waiting) const;
  bool Reached() const;
  void Synchronize() const;
  double MillisecondsSince(const Event& start) const;

 private:
  using Clock = std::chrono::steady_clock;
  Queue* queue_ = nullptr;
  int64_t position_ = 0;
  Graph* capture_ = nullptr;
  std::shared_ptr<Clock::time_point> time_;
};

void BeginCapture(Queue& queue);
std::unique_ptr<Graph> EndCapture(Queue& queue);

// `place` is a GPU or kPinned. A GPU's block belongs to its current stream.
void* Allocate(size_t bytes, int place);
void Free(void* block);
int PlaceOf(const void* address);
// Once it is freed, a block is held back until that queue too has run its work.
void RecordUse(const void* address, Queue& queue);

// As cudaMemcpyAsync, which waits for the stream if either side is pageable.
void Memcpy(void* dst, const void* src, size_t bytes, Queue& queue);
// Those of `words`, the parameters, that are addresses must be in the current GPU's reach.
void Launch(const std::string& name, std::span<const void* const> words, void* stream,
            std::function<void()> work);
void LaunchGrid(const std::string& name, std::span<const void* const> words, unsigned blocks,
                unsigned threads, void* stream, std::function<void()> kernel);

struct Call {
  enum Kind { kLaunch, kFill, kCopy, kCopyToHost, kRecord, kWait, kSynchronize, kSetGpu };
  Kind kind;
  const Queue* queue;  // null for kSetGpu
  std::string kernel;  // with its parameters' types
  size_t parameter_bytes;
  int gpu;  // that was current
  std::thread::id thread;
};

void Note(Call::Kind kind, const Queue* queue, const std::string& kernel = "",
          size_t parameter_bytes = 0);
// Those of all threads while `work` runs.
std::vector<Call> CallsOf(const std::function<void()>& work);

}  // namespace recperf::test::fake
