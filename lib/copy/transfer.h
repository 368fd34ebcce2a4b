// Runs the copies of a plan that involves GPUs, in the order that schedule.h gives.

#pragma once

#include <c10/core/Device.h>

#include <memory>
#include <span>

#include "lib/copy/copy_planner.h"
#include "lib/copy/schedule.h"

namespace recperf {

namespace internal {
struct KeptTiles;
}  // namespace internal

struct Leg {
  LegEnds ends;
  CopyPlanner planner;
  std::shared_ptr<internal::KeptTiles> kept = nullptr;
};

// REQUIRES: the CPU or a CUDA device with an index.
inline int PlaceOf(c10::Device device) { return device.is_cpu() ? kHost : device.index(); }

inline c10::Device DeviceAt(int place) {
  if (place == kHost) return at::kCPU;
  return {at::kCUDA, static_cast<c10::DeviceIndex>(place)};
}

// This machine's Topology. The first call for a pair enables peer access where it exists.
bool HasPeerAccess(int from, int to);

void RunLegs(std::span<const Leg> legs, const Topology& topology);

}  // namespace recperf
