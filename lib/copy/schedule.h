// Routes and event order for copies between devices, as a pure function. Needs no libtorch or GPU.
//
// Each GPU has one queue, libtorch's current stream. The order gives three guarantees:
//  - a source is read on its own queue, after the work that produced it and before it can be freed;
//  - a destination is written after the work queued on it earlier, which may still use that memory;
//  - work queued later on the destination sees the data.
// The host waits only for data that is bound for the host.

#pragma once

#include <functional>
#include <span>
#include <vector>

namespace recperf {

// A place is a GPU's index, or this.
inline constexpr int kHost = -1;

// Whether a kernel on GPU `from` can write to the memory of GPU `to`.
using Topology = std::function<bool(int from, int to)>;

// Copies of a plan that go from one place to one place.
struct LegEnds {
  int src;
  int dst;
  bool operator==(const LegEnds&) const = default;
};

enum class Route {
  kLocal,     // within one place
  kPeer,      // the source GPU writes to the other GPU
  kViaHost,   // between GPUs without peer access, through pinned memory
  kUpload,    // host to GPU, through pinned memory
  kDownload,  // GPU to host, through pinned memory
};

Route ChooseRoute(LegEnds leg, const Topology& topology);
const char* RouteName(Route route);

struct Step {
  enum Kind {
    kCopy,     // run leg `index` whole
    kSend,     // pack the leg's sources into its pinned buffer
    kReceive,  // unpack its pinned buffer into its destinations
    kRecord,   // record event `index`
    kWait,     // wait for event `index`
  };
  Kind kind;
  int place;  // whose queue takes the step
  int index;
  bool operator==(const Step&) const = default;
};

// The steps in the order the host issues them. Events are numbered from 0 as they are recorded.
std::vector<Step> Schedule(std::span<const LegEnds> legs, const Topology& topology);

}  // namespace recperf
