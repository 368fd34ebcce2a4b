#include "lib/copy/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace recperf {
namespace {

using Steps = std::vector<Step>;
using Legs = std::vector<LegEnds>;

bool AllPeers(int /*from*/, int /*to*/) { return true; }
bool NoPeers(int /*from*/, int /*to*/) { return false; }
bool TwoSockets(int from, int to) { return from / 4 == to / 4; }

// Something that happens: a mark of one of these kinds, with its place or leg.
enum Kind { kEarlierWork, kRead, kWritten };
using Marks = std::set<std::pair<Kind, int>>;

// Follows what happens before what, and names the first promise of schedule.h that is broken.
std::string BrokenPromise(const Legs& legs, const Topology& topology, const Steps& steps) {
  std::map<int, Marks> past;  // of each queue's next step
  for (const LegEnds leg : legs) {
    for (const int place : {leg.src, leg.dst}) past[place].emplace(kEarlierWork, place);
  }
  const bool host_receives = std::ranges::count(legs, kHost, &LegEnds::dst) > 0;
  std::vector<Marks> events;
  Marks issued;
  for (const auto [kind, place, index] : steps) {
    Marks& known = past[place];
    // The host has finished its own earlier steps when it queues one on a GPU.
    known.insert(past[kHost].begin(), past[kHost].end());
    if (kind == Step::kRecord) {
      if (place == kHost || index != std::ssize(events)) return "a bad event";
      events.push_back(known);
      continue;
    }
    if (kind == Step::kWait) {
      if (index >= std::ssize(events)) return "a wait for an event that is not recorded yet";
      if (place == kHost && !host_receives) return "the host waits";
      known.insert(events[index].begin(), events[index].end());
      continue;
    }
    const auto [src, dst] = legs[index];
    if (kind != Step::kReceive) {
      if (place != src) return "a source is read on another queue";
      if (!issued.emplace(kRead, index).second) return "a leg is read twice";
      known.emplace(kRead, index);
    }
    if (kind != Step::kSend) {
      if (place != dst && (place == kHost || dst == kHost || !topology(place, dst))) {
        return "a write without access";
      }
      if (!known.contains({kRead, index})) return "a leg is received before it is sent";
      if (!known.contains({kEarlierWork, dst})) return "a destination may still be in use";
      if (!issued.emplace(kWritten, index).second) return "a leg is written twice";
      known.emplace(kWritten, index);
    }
  }
  for (int index = 0; index < std::ssize(legs); ++index) {
    if (!past[legs[index].dst].contains({kWritten, index})) return "later work may miss the data";
  }
  return "";
}

TEST(Schedule, ChoosesRoutesOnAMachineWithTwoSockets) {
  EXPECT_STREQ(RouteName(ChooseRoute({2, 2}, TwoSockets)), "local");
  EXPECT_STREQ(RouteName(ChooseRoute({kHost, kHost}, TwoSockets)), "local");
  EXPECT_STREQ(RouteName(ChooseRoute({3, 0}, TwoSockets)), "peer");
  EXPECT_STREQ(RouteName(ChooseRoute({4, 0}, TwoSockets)), "via host");
  EXPECT_STREQ(RouteName(ChooseRoute({kHost, 0}, TwoSockets)), "upload");
  EXPECT_STREQ(RouteName(ChooseRoute({0, kHost}, TwoSockets)), "download");
}

TEST(Schedule, NeedsAccessOnlyFromTheSource) {
  const auto upward = [](int from, int to) { return from < to; };
  EXPECT_EQ(ChooseRoute({0, 1}, upward), Route::kPeer);
  EXPECT_EQ(ChooseRoute({1, 0}, upward), Route::kViaHost);
}

TEST(Schedule, UsesNoEventsOnOneGpu) {
  EXPECT_EQ(Schedule({}, NoPeers), Steps{});
  EXPECT_EQ(Schedule(Legs{{kHost, 0}, {0, 0}}, NoPeers),
            (Steps{{Step::kCopy, 0, 1}, {Step::kSend, kHost, 0}, {Step::kReceive, 0, 0}}));
}

TEST(Schedule, G9StagesThroughTheHostWithoutBlockingIt) {
  EXPECT_EQ(Schedule(Legs{{1, 0}}, NoPeers), (Steps{{Step::kSend, 1, 0},
                                                    {Step::kRecord, 1, 0},
                                                    {Step::kWait, 0, 0},
                                                    {Step::kReceive, 0, 0}}));
}

TEST(Schedule, G10PeersWaitForTheTargetButNotForEachOther) {
  EXPECT_EQ(Schedule(Legs{{0, 0}, {1, 0}, {2, 0}}, AllPeers), (Steps{{Step::kRecord, 0, 0},
                                                                     {Step::kCopy, 0, 0},
                                                                     {Step::kWait, 1, 0},
                                                                     {Step::kCopy, 1, 1},
                                                                     {Step::kRecord, 1, 1},
                                                                     {Step::kWait, 2, 0},
                                                                     {Step::kCopy, 2, 2},
                                                                     {Step::kRecord, 2, 2},
                                                                     {Step::kWait, 0, 1},
                                                                     {Step::kWait, 0, 2}}));
}

TEST(Schedule, NeedsEveryStepOnAMachineWithTwoSockets) {
  Legs legs{{kHost, 0}};
  for (int gpu = 0; gpu < 8; ++gpu) legs.push_back({gpu, 0});
  const Steps steps = Schedule(legs, TwoSockets);
  EXPECT_EQ(BrokenPromise(legs, TwoSockets, steps), "");
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    Steps fewer = steps;
    fewer.erase(fewer.begin() + i);
    EXPECT_NE(BrokenPromise(legs, TwoSockets, fewer), "") << "without step " << i;
  }
}

TEST(Schedule, KeepsItsPromisesOnRandomMachines) {
  std::mt19937_64 random(5);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int round = 0; round < 3000; ++round) {
    const uint64_t links = random();
    const Topology topology = [links](int from, int to) {
      EXPECT_TRUE(from >= 0 && to >= 0 && from != to);
      return (links >> (from * 8 + to) & 1) != 0;
    };
    const uint64_t places = 2 + random() % 8;
    const auto place = [&] { return static_cast<int>(random() % places) - 1; };
    Legs legs(random() % 12);
    for (LegEnds& leg : legs) leg = {place(), place()};
    const Steps steps = Schedule(legs, topology);
    ASSERT_EQ(BrokenPromise(legs, topology, steps), "") << "round " << round;
    const auto blocked = std::ranges::find_if(
        steps, [](const Step& step) { return step.kind == Step::kWait && step.place == kHost; });
    ASSERT_EQ(std::ranges::count(blocked, steps.end(), kHost, &Step::place), steps.end() - blocked)
        << "a GPU gets work only after the host has blocked";
  }
}

}  // namespace
}  // namespace recperf
