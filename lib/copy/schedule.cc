#include "lib/copy/schedule.h"

#include <algorithm>
#include <map>

namespace recperf {

Route ChooseRoute(LegEnds leg, const Topology& topology) {
  if (leg.src == leg.dst) return Route::kLocal;
  if (leg.src == kHost) return Route::kUpload;
  if (leg.dst == kHost) return Route::kDownload;
  return topology(leg.src, leg.dst) ? Route::kPeer : Route::kViaHost;
}

const char* RouteName(Route route) {
  switch (route) {
    case Route::kLocal:
      return "local";
    case Route::kPeer:
      return "peer";
    case Route::kViaHost:
      return "via host";
    case Route::kUpload:
      return "upload";
    case Route::kDownload:
      return "download";
  }
  return "";
}

std::vector<Step> Schedule(std::span<const LegEnds> legs, const Topology& topology) {
  std::vector<Step> steps;
  int events = 0;
  const auto record = [&](int place) {
    steps.push_back({Step::kRecord, place, events});
    return events++;
  };

  // Recorded before any copy is queued, so that no source waits for another one's copy.
  std::map<int, int> destination_free;
  for (const LegEnds leg : legs) {
    if (ChooseRoute(leg, topology) == Route::kPeer && !destination_free.contains(leg.dst)) {
      destination_free[leg.dst] = record(leg.dst);
    }
  }

  std::vector<Step> host_work;
  std::vector<Step> arrivals;
  for (int index = 0; index < std::ssize(legs); ++index) {
    const LegEnds leg = legs[index];
    switch (ChooseRoute(leg, topology)) {
      case Route::kLocal:
        (leg.src == kHost ? host_work : steps).push_back({Step::kCopy, leg.src, index});
        break;
      case Route::kPeer:
        steps.push_back({Step::kWait, leg.src, destination_free[leg.dst]});
        steps.push_back({Step::kCopy, leg.src, index});
        arrivals.push_back({Step::kWait, leg.dst, record(leg.src)});
        break;
      case Route::kUpload:
        host_work.push_back({Step::kSend, kHost, index});
        host_work.push_back({Step::kReceive, leg.dst, index});
        break;
      case Route::kViaHost:
      case Route::kDownload:
        steps.push_back({Step::kSend, leg.src, index});
        arrivals.push_back({Step::kWait, leg.dst, record(leg.src)});
        arrivals.push_back({Step::kReceive, leg.dst, index});
        break;
    }
  }

  // Every GPU is busy before the host does its own share, and the host blocks last of all.
  std::ranges::stable_partition(arrivals, [](const Step& step) { return step.place != kHost; });
  steps.insert(steps.end(), host_work.begin(), host_work.end());
  steps.insert(steps.end(), arrivals.begin(), arrivals.end());
  return steps;
}

}  // namespace recperf
