// A grid of CUDA threads on the host. The blocks run one after another. A block's threads are
// fibers: the lanes of a warp take turns from one shuffle to the next, and so do the warps.

#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace recperf::test {

enum class Order { kForward, kBackward };

struct Coordinate {
  unsigned x;
};

// Of the running thread.
struct GridPlace {
  Coordinate thread;
  Coordinate block;
  Coordinate threads;
  Coordinate blocks;
};
inline GridPlace grid_place;

// Aborts if only some lanes reach a shuffle, or only some warps a barrier. One thread at a time may
// run a grid. REQUIRES: whole warps.
void RunGrid(unsigned first_block, unsigned blocks, unsigned threads, Order order,
             const std::function<void()>& kernel);

// Waits for the warp, and returns what each of its lanes gave.
std::span<const uint64_t, 32> ShareInWarp(uint64_t value);
// Waits for the block.
bool AnyInBlock(bool value);

}  // namespace recperf::test
