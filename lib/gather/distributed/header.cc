#include "lib/gather/distributed/header.h"

#include <functional>

namespace recperf::internal {

std::string Shortened(std::string_view text, size_t limit) {
  std::string result(text.substr(0, limit));
  if (text.size() > limit) {
    const std::string tail = "... #" + std::to_string(std::hash<std::string_view>()(text));
    result.replace(limit - tail.size(), tail.size(), tail);
  }
  std::ranges::replace_if(result, [](char c) { return c < ' ' || c > '~'; }, ' ');
  return result;
}

std::string Objection(std::span<const Header> headers) {
  const auto rank = [&](const Header& header) {
    return "rank " + std::to_string(&header - headers.data());
  };
  for (const Header& header : headers) {
    if (header.protocol != Header().protocol) {
      return rank(header) + " runs another collective, or another version of recperf";
    }
  }
  for (const Header& header : headers) {
    if (!header.error.empty()) return rank(header) + " failed: " + header.error.Get();
  }
  const Header* holder = nullptr;
  for (const Header& header : headers) {
    if (header.call != headers[0].call) {
      return "the processes disagree: rank 0 called " + headers[0].call.Get() + ", but " +
             rank(header) + " called " + header.call.Get();
    }
    if (header.tensors.empty()) continue;
    if (holder == nullptr) holder = &header;
    if (header.tensors != holder->tensors) {
      return "the processes disagree: " + rank(*holder) + " has " + holder->tensors.Get() +
             ", but " + rank(header) + " has " + header.tensors.Get();
    }
  }
  return {};
}

}  // namespace recperf::internal
