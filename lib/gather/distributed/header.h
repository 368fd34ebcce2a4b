// What each process tells all others before any data moves. Every process judges the same headers
// by the same rules, so they all go on or all stop. Needs no libtorch.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace recperf::internal {

// At most `limit` printable ASCII characters. Texts that differ still do when they are cut short.
std::string Shortened(std::string_view text, size_t limit);

template <size_t kSize>
struct FixedText {
  void Set(std::string_view text) {
    chars = {};
    std::ranges::copy(Shortened(text, kSize), chars.begin());
  }
  std::string Get() const { return {chars.begin(), std::ranges::find(chars, '\0')}; }
  bool empty() const { return chars[0] == '\0'; }
  bool operator==(const FixedText&) const = default;

  std::array<char, kSize> chars{};
};

// Sent as it lies in memory. Other versions must keep its size and its first field.
struct Header {
  FixedText<16> protocol{{"recperf-gather1"}};
  int64_t message_bytes = 0;  // 0 for a process that holds nothing
  int64_t table_bytes = 0;    // the start of the message that holds the shapes
  int64_t dtype = 0;          // of a merge's or a sum's result
  FixedText<104> call;        // all processes must agree on it
  FixedText<112> tensors;     // those that state it must agree on it
  FixedText<248> error;       // why this process cannot go on
  uint64_t history = 0;       // what it remembers of earlier calls; see forecast.h
};
static_assert(sizeof(Header) == 512);

// Why the processes, whose headers are in rank order, cannot go on. Empty if they can.
std::string Objection(std::span<const Header> headers);

}  // namespace recperf::internal
