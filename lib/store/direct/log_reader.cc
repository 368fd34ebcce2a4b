#include "lib/store/direct/log_reader.h"

#include <fcntl.h>

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cstring>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::internal {
namespace {

[[noreturn]] void FailChecksum(const Extent& extent) {
  throw IoError(StrFormat("{} is damaged: the checksum of bytes {} to {} is wrong",
                          extent.file->path().string(), extent.offset,
                          extent.offset + extent.bytes));
}

struct Wanted {
  Location location;
  size_t position;  // in the caller's lists
};

}  // namespace

void LogReader::Replay(const std::filesystem::path& folder, DeadRows dead, RowMap& map) const {
  constexpr int64_t kBlocksAtOnce = 512;
  for (const int64_t number : SegmentNumbers(folder)) {
    const auto segment =
        std::make_shared<Segment>(folder, number, O_RDONLY | (reader_.direct() ? O_DIRECT : 0));
    segment->state = Segment::State::kClosed;
    segment->in_commit = true;
    segment->dead = std::move(dead[number]);
    map.With([&](SegmentSet& segments, const RowIndex& /*index*/) { segments.Add(segment); });
    const int64_t blocks = (segment->file.size() - 1) / layout_.block_bytes() + 1;
    for (int64_t block = 0; block < blocks;) {
      for (const std::vector<RowKey>& keys :
           ReadKeys(*segment, block, std::min(block + kBlocksAtOnce, blocks))) {
        map.Publish(keys, Location(segment->slot, block++, 0), RowMap::Change::kNewValues);
      }
    }
  }
}

std::vector<std::vector<RowKey>> LogReader::ReadKeys(const Segment& segment, int64_t begin,
                                                     int64_t end) const {
  std::vector<Extent> heads;
  for (int64_t block = begin; block < end; ++block) {
    heads.push_back({&segment.file, block * layout_.block_bytes(), layout_.head_bytes()});
  }
  std::vector<std::vector<RowKey>> keys(heads.size());
  const auto decode = [&](size_t i, std::span<const std::byte> head) {
    auto decoded = layout_.Keys(head, {segment.number, begin + static_cast<int64_t>(i)});
    if (!decoded) FailChecksum(heads[i]);
    keys[i] = std::move(*decoded);
  };
  reader_.Read(heads, decode, nullptr);
  return keys;
}

void LogReader::ReadRows(std::span<const RowKey> keys, std::span<const Location> found,
                         const Pins& pins, std::span<std::byte* const> rows,
                         ReadCounts* counts) const {
  std::vector<Wanted> wanted;
  wanted.reserve(found.size());
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i].exists()) wanted.push_back({found[i], i});
  }
  boost::sort::pdqsort_branchless(
      wanted.begin(), wanted.end(),
      [](const Wanted& a, const Wanted& b) { return a.location.bits() < b.location.bits(); });
  std::vector<Extent> records;
  records.reserve(wanted.size());
  for (const auto& [location, position] : wanted) {
    records.push_back(
        {&pins[location.slot()]->file,
         location.block() * layout_.block_bytes() + layout_.RecordOffset(location.row()),
         layout_.record_bytes()});
  }
  const auto copy = [&](size_t i, std::span<const std::byte> record) {
    const auto& [location, position] = wanted[i];
    if (!layout_.IsSound(record, {pins[location.slot()]->number, location.block()},
                         keys[position])) {
      FailChecksum(records[i]);
    }
    std::memcpy(rows[position], record.data(), layout_.row_bytes());
  };
  reader_.Read(records, copy, counts);
}

}  // namespace recperf::internal
