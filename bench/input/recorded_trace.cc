#include "bench/input/recorded_trace.h"

#include <zlib.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>
#include <numeric>
#include <span>

#include "bench/input/log_columns.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

constexpr std::string_view kFirstLine = "recperf trace 1\n";
constexpr uint32_t kWeighted = 1;
constexpr uint32_t kBatches = 2;
constexpr uint64_t kMostFeatures = 1 << 20;
constexpr uint64_t kMostNameBytes = 1 << 16;

// In pieces, so that a damaged count meets the file's end before it takes the memory.
template <class T>
void TakeArray(ByteStream& stream, uint64_t count, std::vector<T>& values) {
  constexpr uint64_t kAtOnce = 1 << 14;
  values.clear();
  while (values.size() < count) {
    const std::string_view bytes =
        stream.Take(std::min(count - values.size(), kAtOnce) * sizeof(T));
    const size_t first = values.size();
    values.resize(first + bytes.size() / sizeof(T));
    std::memcpy(&values[first], bytes.data(), bytes.size());
  }
}

void CheckCrc(ByteStream& stream) {
  const uint32_t found = stream.FinishChecksum();
  if (stream.TakeUnsigned(4) != found)
    throw InputError(StrFormat("it is damaged before byte {}", stream.position()));
  stream.StartChecksum();
}

uint64_t TakeAtMost(ByteStream& stream, uint64_t most) {
  const uint64_t number = stream.TakeUnsigned(4);
  if (number > most) throw InputError("its header is damaged");
  return number;
}

// One feature's part of a block.
struct Piece {
  std::vector<uint32_t> lengths;
  std::vector<int64_t> ids;
  std::vector<float> weights;

  void Take(ByteStream& stream, uint64_t samples, bool weighted) {
    TakeArray(stream, samples, lengths);
    TakeArray(stream, std::reduce(lengths.begin(), lengths.end(), uint64_t{0}), ids);
    TakeArray(stream, weighted ? ids.size() : 0, weights);
  }
};

class TableBuilder {
 public:
  void Add(const Piece& piece, size_t samples, TraceTable& table) {
    for (const uint32_t length : std::span(piece.lengths).first(samples))
      table.offsets.push_back(table.offsets.back() + length);
    const size_t count = table.offsets.back() - table.ids.size();
    for (const int64_t id : std::span(piece.ids).first(count)) {
      const auto [entry, added] = numbers_.try_emplace(id, std::ssize(numbers_));
      if (added) table.values.push_back(id);
      table.ids.push_back(entry->second);
    }
    table.unique_ids = std::ssize(numbers_);
    const std::span weights = std::span(piece.weights).first(std::min(count, piece.weights.size()));
    table.weights.insert(table.weights.end(), weights.begin(), weights.end());
  }

 private:
  boost::unordered_flat_map<int64_t, int64_t> numbers_;
};

// How many of a block's samples fit in `room`, which shrinks by their ids. An empty bag takes
// memory too, and so counts as one.
size_t SamplesThatFit(const std::vector<Piece>& pieces, const std::vector<size_t>& chosen,
                      int64_t& room) {
  const size_t samples = pieces.front().lengths.size();
  for (size_t sample = 0; sample < samples; ++sample) {
    for (const size_t feature : chosen) room -= std::max(pieces[feature].lengths[sample], 1U);
    if (room < 0) return sample;
  }
  return samples;
}

class Writer {
 public:
  template <class T>
  void Put(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void PutCount(size_t count) { Put(static_cast<uint32_t>(count)); }
  void PutCrc() {
    PutCount(crc32_z(0, reinterpret_cast<const Bytef*>(&bytes[summed_]), bytes.size() - summed_));
    summed_ = bytes.size();
  }

  std::string bytes{kFirstLine};

 private:
  size_t summed_ = bytes.size();
};

}  // namespace

Trace ReadRecordedTrace(ByteStream& stream, const TraceOptions& options) {
  if (stream.Take(kFirstLine.size()) != kFirstLine)
    throw InputError("it is a trace in a later format than 1; upgrade recperf");
  stream.StartChecksum();
  const uint64_t flags = TakeAtMost(stream, kWeighted | kBatches);
  LogLayout layout{.has_header = true};
  for (uint64_t left = TakeAtMost(stream, kMostFeatures); left > 0; --left)
    layout.names.push_back(ValidUtf8(stream.Take(TakeAtMost(stream, kMostNameBytes))));
  CheckCrc(stream);
  if (layout.names.empty()) throw InputError("it has no feature");

  const std::vector<size_t> chosen =
      options.columns.empty() ? AllColumns(layout) : FindColumns(layout, options.columns);
  Trace trace{.has_real_ids = true};
  for (const size_t feature : chosen)
    trace.tables.push_back({.name = ColumnName(layout, feature), .offsets = {0}});
  std::vector<TableBuilder> builders(chosen.size());
  std::vector<Piece> pieces(layout.names.size());
  int64_t room = options.max_ids;
  while (const uint64_t samples = stream.TakeUnsigned(4)) {
    for (Piece& piece : pieces) piece.Take(stream, samples, (flags & kWeighted) != 0);
    CheckCrc(stream);
    const size_t kept =
        std::max<size_t>(SamplesThatFit(pieces, chosen, room), trace.bags == 0 ? 1 : 0);
    for (size_t i = 0; i < chosen.size(); ++i)
      builders[i].Add(pieces[chosen[i]], kept, trace.tables[i]);
    trace.rows = trace.bags += static_cast<int64_t>(kept);
    if ((flags & kBatches) != 0 && kept > 0) trace.batch_ends.push_back(trace.bags);
    if (kept < samples) {
      trace.notes.push_back(StrFormat("took only the first {} samples; see --max-ids", trace.bags));
      return trace;
    }
  }
  if (!stream.Peek(1).empty()) throw InputError("bytes follow its end; traces cannot be joined");
  return trace;
}

std::string RecordedBytes(const Trace& trace) {
  constexpr int64_t kBlockSamples = 4096;
  const bool weighted = trace.IsWeighted();
  Writer out;
  out.PutCount((weighted ? kWeighted : 0) | (trace.batch_ends.empty() ? 0 : kBatches));
  out.PutCount(trace.tables.size());
  for (const TraceTable& table : trace.tables) {
    if (table.name.size() > kMostNameBytes)
      throw InputError(StrFormat("the name {} is over 64 KiB long", Quoted(table.name)));
    out.PutCount(table.name.size());
    out.bytes += table.name;
  }
  out.PutCrc();
  for (int64_t first = 0, last = 0; first < trace.bags; first = last) {
    last = trace.EndOfBatch(first, trace.batch_ends.empty() ? kBlockSamples : 0);
    out.PutCount(last - first);
    for (const TraceTable& table : trace.tables) {
      const std::vector<int64_t>& offsets = table.offsets;
      for (int64_t bag = first; bag < last; ++bag) out.PutCount(offsets[bag + 1] - offsets[bag]);
      for (int64_t i = offsets[first]; i < offsets[last]; ++i) out.Put(table.values[table.ids[i]]);
      for (int64_t i = offsets[first]; weighted && i < offsets[last]; ++i)
        out.Put(table.weights[i]);
    }
    out.PutCrc();
  }
  out.PutCount(0);
  return std::move(out.bytes);
}

}  // namespace recperf::bench
