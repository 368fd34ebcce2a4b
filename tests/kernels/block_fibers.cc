#include "tests/kernels/block_fibers.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

// swapcontext makes a system call, which would be most of the tests' time. x86-64, System V.
extern "C" void RecperfSwitchStack(void** save, void* resume);
asm(R"(
  .text
RecperfSwitchStack:
  .irp r, rbx, rbp, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbp, rbx
  pop %\r
  .endr
  ret
)");

namespace recperf::test {
namespace {

constexpr unsigned kLanes = 32;
constexpr unsigned kMostWarps = 32;

enum class Stop { kShuffle, kBarrier, kEnd };

struct Fiber {
  void* saved;
  Stop stop;
};

struct Warp {
  Fiber lanes[kLanes];
  // By round, since a lane gives its next value before others have taken the last.
  uint64_t values[2][kLanes];
  int round;
  Stop stop;
};

// The odd size keeps the stacks' tops out of one another's cache sets.
constexpr size_t kStackWords = (128 << 10) / 8 + 40;
alignas(64) void* stacks[kMostWarps * kLanes][kStackWords];
Warp warps[kMostWarps];
void* scheduler;
const std::function<void()>* body;
bool votes;
bool outcome;

Warp& ThisWarp() { return warps[grid_place.thread.x / kLanes]; }

void Yield(Stop stop) {
  Fiber& fiber = ThisWarp().lanes[grid_place.thread.x % kLanes];
  fiber.stop = stop;
  RecperfSwitchStack(&fiber.saved, scheduler);
}

// A fiber serves the same thread of every block.
[[noreturn]] void RunFiber() {
  for (;;) {
    (*body)();
    Yield(Stop::kEnd);
  }
}

void Require(bool condition, const char* problem) {
  if (condition) return;
  std::fprintf(stderr, "in block %u, %s\n", grid_place.block.x, problem);
  std::abort();
}

unsigned Nth(unsigned i, unsigned count, Order order) {
  return order == Order::kForward ? i : count - 1 - i;
}

void Advance(unsigned number, Order order) {
  Warp& warp = warps[number];
  for (unsigned i = 0; i < kLanes; ++i) {
    const unsigned thread = grid_place.thread.x = number * kLanes + Nth(i, kLanes, order);
    Fiber& fiber = warp.lanes[thread % kLanes];
    if (fiber.saved == nullptr) {
      // Six registers, the address to return to, and a word for the alignment of a call.
      void** frame = std::end(stacks[thread]) - 8;
      frame[6] = reinterpret_cast<void*>(RunFiber);
      fiber.saved = static_cast<void*>(frame);
    }
    RecperfSwitchStack(&scheduler, fiber.saved);
  }
  warp.round ^= 1;
  warp.stop = warp.lanes[0].stop;
  Require(std::ranges::count(warp.lanes, warp.stop, &Fiber::stop) == kLanes,
          "only some lanes of a warp reach a shuffle");
}

void RunBlock(std::span<Warp> block, Order order) {
  const auto stopped_at = [block](Stop stop) {
    return static_cast<size_t>(std::ranges::count(block, stop, &Warp::stop));
  };
  for (;;) {
    for (Warp& warp : block) warp.stop = Stop::kShuffle;
    outcome = votes;
    votes = false;
    while (stopped_at(Stop::kShuffle) > 0) {
      for (unsigned i = 0; i < block.size(); ++i) {
        const unsigned number = Nth(i, block.size(), order);
        if (block[number].stop == Stop::kShuffle) Advance(number, order);
      }
    }
    if (stopped_at(Stop::kEnd) == block.size()) return;
    Require(stopped_at(Stop::kBarrier) == block.size(), "only some warps reach a barrier");
  }
}

}  // namespace

void RunGrid(unsigned first_block, unsigned blocks, unsigned threads, Order order,
             const std::function<void()>& kernel) {
  Require(threads % kLanes == 0 && threads <= kMostWarps * kLanes, "the warps are not whole");
  body = &kernel;
  grid_place.threads.x = threads;
  grid_place.blocks.x = blocks;
  for (unsigned i = 0; first_block + i < blocks; ++i) {
    grid_place.block.x = first_block + Nth(i, blocks - first_block, order);
    RunBlock(std::span(warps).first(threads / kLanes), order);
  }
  body = nullptr;
}

std::span<const uint64_t, 32> ShareInWarp(uint64_t value) {
  Warp& warp = ThisWarp();
  auto& values = warp.values[warp.round];
  values[grid_place.thread.x % kLanes] = value;
  Yield(Stop::kShuffle);
  return values;
}

bool AnyInBlock(bool value) {
  votes |= value;
  Yield(Stop::kBarrier);
  return outcome;
}

}  // namespace recperf::test
