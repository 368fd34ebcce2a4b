#include "lib/cache/slot_memory.h"

#include <algorithm>

#include "lib/core/huge_pages.h"
#include "lib/core/prefetch.h"

namespace recperf::internal {
namespace {

class HostMemory final : public SlotMemory {
 public:
  std::byte* rows() const override { return memory_->data(); }

  void Grow(int64_t bytes) override {
    auto grown = std::make_unique<HugeBuffer>(bytes);
    if (memory_) std::copy_n(rows(), bytes_, grown->data());
    memory_ = std::move(grown);
    bytes_ = bytes;
  }

  // CPU kernels are done when their launch returns.
  std::function<void()> FenceAfterKernels() override {
    return [] {};
  }

  void CopyOut(std::span<const Place> places, std::span<std::byte* const> to) override {
    CopyRows(places, AddressesOf(places), to);
  }

  std::vector<std::byte*> BeginFill(std::span<const Place> places) override {
    return AddressesOf(places);
  }

  void EndFill() override {}

 private:
  std::vector<std::byte*> AddressesOf(std::span<const Place> places) const {
    std::vector<std::byte*> addresses(places.size());
    std::ranges::transform(places, addresses.begin(),
                           [base = rows()](Place place) { return base + place.offset; });
    return addresses;
  }

  int64_t bytes_ = 0;
  std::unique_ptr<HugeBuffer> memory_;
};

}  // namespace

void SlotMemory::Shift(const Shifts& shifts) {
  std::vector<std::byte> buffer;
  for (size_t first = 0, count = 0; first < shifts.from.size(); first += count) {
    count = RowsAtOnce(std::span(shifts.from).subspan(first));
    const std::span<const Place> from = std::span(shifts.from).subspan(first, count);
    const std::vector<std::byte*> copies = LayOut(from, buffer);
    CopyOut(from, copies);
    CopyRows(from, copies, BeginFill(std::span(shifts.to).subspan(first, count)));
    EndFill();
  }
}

std::unique_ptr<SlotMemory> HostSlots() { return std::make_unique<HostMemory>(); }

void CopyRows(std::span<const Place> sizes, std::span<std::byte* const> from,
              std::span<std::byte* const> to) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (const size_t ahead = i + kRowsAhead; ahead < sizes.size()) {
      PrefetchRow(from[ahead], sizes[ahead].bytes);
      PrefetchRow(to[ahead], sizes[ahead].bytes);
    }
    std::copy_n(from[i], sizes[i].bytes, to[i]);
  }
}

std::vector<std::byte*> LayOut(std::span<const Place> places, std::vector<std::byte>& buffer) {
  size_t bytes = 0;
  for (const Place place : places) bytes += place.bytes;
  buffer.resize(std::max(buffer.size(), bytes));
  std::vector<std::byte*> rows(places.size());
  std::byte* next = buffer.data();
  for (size_t i = 0; i < places.size(); next += places[i++].bytes) rows[i] = next;
  return rows;
}

size_t RowsAtOnce(std::span<const Place> places) {
  constexpr int64_t kBytesAtOnce = 8 << 20;
  size_t count = 0;
  for (int64_t bytes = 0; count < places.size() && bytes <= kBytesAtOnce;)
    bytes += places[count++].bytes;
  return count;
}

}  // namespace recperf::internal
