#include "lib/gather/distributed/forecast.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <utility>

namespace recperf::internal {
namespace {

// A loop may make half as many calls in each turn.
constexpr size_t kMostCalls = 16;
// A wrong forecast sends its bytes for nothing, so two alike are too few.
constexpr size_t kFewestCalls = 4;

}  // namespace

uint64_t Forecast::Fingerprint() const {
  size_t hash = 0;
  for (const Sending& call : calls_) {
    boost::hash_combine(hash, call.root);
    boost::hash_combine(hash, call.bytes);
  }
  return hash | 1;
}

const Sending* Forecast::Next() const {
  if (calls_.size() < kFewestCalls) return nullptr;
  for (ptrdiff_t period = 1; 2 * period <= std::ssize(calls_); ++period) {
    if (!std::equal(calls_.begin() + period, calls_.end(), calls_.begin())) continue;
    const Sending& next = calls_.end()[-period];
    return next.bytes.empty() ? nullptr : &next;
  }
  return nullptr;
}

void Forecast::Add(std::span<const Header> headers, Sending sending) {
  if (std::ranges::count(headers, Fingerprint(), &Header::history) != std::ssize(headers))
    return calls_.clear();
  calls_.push_back(std::move(sending));
  if (calls_.size() > kMostCalls) calls_.pop_front();
}

}  // namespace recperf::internal
