// Geometry of shards. Unless it says otherwise, a function REQUIRES valid boxes of one rank.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>

#include "lib/wrappers/box.h"

namespace recperf::internal {

// Whether any box has `dims` offsets and sizes, none negative, and ends within int64.
bool IsValidBox(const Box& box, size_t dims);

// Whether any box is valid and inside a tensor of this size.
bool IsInside(const Box& box, std::span<const int64_t> size);

// The product of the sizes; nothing if one is negative or it overflows.
std::optional<int64_t> CheckedVolume(std::span<const int64_t> size);

// Whether they share an element.
bool Meet(const Box& a, const Box& b);

// Makes `hull` hold `box` too.
void Extend(Box& hull, const Box& box);

// The elements that both boxes have, if any.
std::optional<Box> Intersect(const Box& a, const Box& b);

// The positions of two boxes that share an element, if any do.
std::optional<std::pair<size_t, size_t>> FindOverlap(std::span<const Box> boxes);

// For each dimension separately, the length of the union of the boxes' ranges.
// REQUIRES: at least one box.
std::vector<int64_t> UnionSize(std::span<const Box> boxes);

// Why any boxes fail to cover a tensor of this size exactly once, or nothing if they do.
std::optional<std::string> TilingFault(std::span<const Box> boxes, std::span<const int64_t> size);

// "[2, 4] at [3, 0]".
std::string Describe(const Box& box);

}  // namespace recperf::internal
