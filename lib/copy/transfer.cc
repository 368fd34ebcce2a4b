#include "lib/copy/transfer.h"

#include <ATen/ATen.h>
#include <c10/core/Event.h>

#include <map>
#include <mutex>
#include <vector>

#include "kernels/cuda/runtime.h"
#include "lib/launch/cuda_stream.h"
#include "lib/launch/launch.h"

namespace recperf {
namespace {

std::byte* Bytes(const at::Tensor& buffer) {
  return static_cast<std::byte*>(buffer.mutable_data_ptr());
}

// Staging buffers are tensors, moved by ATen's non-blocking copy. That copy tells the pinned
// allocator which stream uses the block, and a device block is only reused in stream order, so
// either may be dropped as soon as its work is queued.
at::Tensor Send(const CopyPlanner& planner, c10::Device from) {
  const int64_t bytes = planner.StagedBytes();
  at::Tensor pinned = at::empty({bytes}, at::dtype(at::kByte).pinned_memory(true));
  const at::Tensor packed =
      from.is_cpu() ? pinned : at::empty({bytes}, at::dtype(at::kByte).device(from));
  internal::LaunchCopy(from, planner.Pack(Bytes(packed)).list());
  if (!from.is_cpu()) pinned.copy_(packed, /*non_blocking=*/true);
  return pinned;
}

void Receive(const CopyPlanner& planner, const at::Tensor& pinned, c10::Device to) {
  const at::Tensor packed = pinned.to(to, /*non_blocking=*/true);
  internal::LaunchCopy(to, planner.Unpack(Bytes(packed)).list());
}

}  // namespace

bool HasPeerAccess(int from, int to) {
  static std::mutex mutex;
  static std::map<std::pair<int, int>, bool> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find({from, to}); found != known.end()) return found->second;
  const bool possible = kernels::cuda::CanAccessPeer(from, to);
  // ATen's first copy between two GPUs enables access through the caching allocator. Enabling it
  // directly would miss the memory of expandable segments and of cudaMallocAsync.
  if (possible) at::zeros({1}, DeviceAt(from)).to(DeviceAt(to), /*non_blocking=*/true);
  return known[{from, to}] = possible;
}

void RunLegs(std::span<const Leg> legs, const Topology& topology) {
  std::vector<LegEnds> ends;
  for (const Leg& leg : legs) {
    ends.push_back(leg.ends);
    if (leg.ends.src == leg.ends.dst) continue;
    for (const int place : {leg.ends.src, leg.ends.dst})
      internal::RefuseCapture(DeviceAt(place), "recperf's copies between devices");
  }
  std::vector<at::Tensor> pinned(legs.size());
  std::vector<c10::Event> events;
  for (const Step& step : Schedule(ends, topology)) {
    const c10::Device device = DeviceAt(step.place);
    switch (step.kind) {
      case Step::kCopy: {
        const Leg& leg = legs[step.index];
        internal::LaunchCopy(device, leg.planner.list(), leg.ends.src != leg.ends.dst,
                             leg.kept.get());
        break;
      }
      case Step::kSend:
        pinned[step.index] = Send(legs[step.index].planner, device);
        break;
      case Step::kReceive:
        Receive(legs[step.index].planner, pinned[step.index], device);
        break;
      case Step::kRecord:
        events.emplace_back(at::kCUDA).record(CurrentStream(device));
        break;
      case Step::kWait:
        if (device.is_cpu()) {
          events[step.index].synchronize();
        } else {
          events[step.index].block(CurrentStream(device));
        }
        break;
    }
  }
}

}  // namespace recperf
