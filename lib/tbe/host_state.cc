#include "lib/tbe/host_state.h"

#include <algorithm>
#include <new>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::internal {
namespace {

constexpr int64_t kFirstStateTable = int64_t{1} << 31;
constexpr size_t kPiecesAtOnce = 1 << 13;

}  // namespace

template <class Move>
void HostState::ForChangedPieces(const Move& move) {
  std::vector<RowKey> keys;
  std::vector<std::byte*> rows;
  for (int64_t t = 0; t < std::ssize(tables_); ++t) {
    Table& table = tables_[t];
    for (int64_t piece = 0; piece < std::ssize(table.changed); ++piece) {
      if (!table.changed[piece]) continue;
      keys.push_back({kFirstStateTable + t, piece});
      rows.push_back(&table.bytes[piece * piece_bytes_]);
      if (keys.size() < kPiecesAtOnce) continue;
      move(keys, rows);
      keys.clear();
      rows.clear();
    }
  }
  if (!keys.empty()) move(keys, rows);
  for (Table& table : tables_) table.changed.assign(table.changed.size(), false);
}

HostState::HostState(const TbeConfig& config, const RowLayout& layout, RowStore& store)
    : layout_(layout), store_(store), piece_bytes_(store.format().bytes()) {
  const bool resumed = !store.metadata().empty();
  for (int64_t t = 0; t < std::ssize(config.tables); ++t) {
    const int64_t bytes = config.tables[t].rows * layout.state_bytes_in_memory(t);
    const int64_t pieces = (bytes + piece_bytes_ - 1) / piece_bytes_;
    try {
      tables_.push_back(
          {std::vector<std::byte>(pieces * piece_bytes_), std::vector<bool>(pieces, resumed)});
    } catch (const std::bad_alloc&) {
      throw InputError(
          StrFormat("the {} bytes of optimizer state of {} do not fit in memory; set "
                    "enable_optimizer_offloading",
                    bytes, TableLabel(config, t)));
    }
  }
  ForChangedPieces([&](const auto& keys, const auto& rows) { store.Read(keys, rows); });
}

void HostState::Restore(std::span<const RowKey> keys, std::span<std::byte* const> rows) const {
  for (size_t i = 0; i < keys.size(); ++i) {
    const TableLayout& table = layout_.table(keys[i].table);
    std::copy_n(&tables_[keys[i].table].bytes[keys[i].id * table.state_bytes], table.state_bytes,
                rows[i] + table.state_offset);
  }
}

std::byte* HostState::Change(RowKey key) {
  const int64_t bytes = layout_.table(key.table).state_bytes;
  Table& table = tables_[key.table];
  const int64_t start = key.id * bytes;
  for (int64_t piece = start / piece_bytes_; piece * piece_bytes_ < start + bytes; ++piece)
    table.changed[piece] = true;
  return &table.bytes[start];
}

void HostState::Take(std::span<const RowKey> keys, std::span<std::byte* const> rows) {
  for (size_t i = 0; i < keys.size(); ++i) {
    const TableLayout& layout = layout_.table(keys[i].table);
    std::copy_n(rows[i] + layout.state_offset, layout.state_bytes, Change(keys[i]));
    std::fill_n(rows[i] + layout.state_offset, layout.state_bytes, std::byte{0});
  }
}

void HostState::Clear(std::span<const RowKey> keys) {
  for (const RowKey key : keys)
    std::fill_n(Change(key), layout_.table(key.table).state_bytes, std::byte{0});
}

void HostState::WriteToStore() {
  ForChangedPieces([this](const auto& keys, const auto& rows) {
    std::vector<RowKey> empty;
    std::vector<RowKey> used;
    std::vector<const std::byte*> pieces;
    for (size_t i = 0; i < keys.size(); ++i) {
      const bool zeros = std::all_of(rows[i], rows[i] + piece_bytes_,
                                     [](std::byte value) { return value == std::byte{0}; });
      (zeros ? empty : used).push_back(keys[i]);
      if (!zeros) pieces.push_back(rows[i]);
    }
    store_.Erase(empty);
    store_.Write(used, pieces);
  });
}

void HostState::RestoreFrom(const RowStore::Snapshot& snapshot, std::span<const RowKey> keys,
                            std::span<std::byte* const> rows) const {
  // The pieces of a row's state come out adjacent. Neighbouring rows share theirs.
  std::vector<RowKey> pieces;
  std::vector<int64_t> starts;
  for (const RowKey key : keys) {
    const int64_t bytes = layout_.table(key.table).state_bytes;
    RowKey piece{kFirstStateTable + key.table, key.id * bytes / piece_bytes_};
    if (pieces.empty() || pieces.back() != piece) pieces.push_back(piece);
    starts.push_back((std::ssize(pieces) - 1) * piece_bytes_ + key.id * bytes % piece_bytes_);
    while (++piece.id * piece_bytes_ < (key.id + 1) * bytes) pieces.push_back(piece);
  }
  std::vector<std::byte> buffer(pieces.size() * piece_bytes_);
  std::vector<std::byte*> addresses(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) addresses[i] = &buffer[i * piece_bytes_];
  store_.Read(pieces, addresses, &snapshot);
  for (size_t i = 0; i < keys.size(); ++i) {
    const TableLayout& table = layout_.table(keys[i].table);
    std::copy_n(&buffer[starts[i]], table.state_bytes, rows[i] + table.state_offset);
  }
}

}  // namespace recperf::internal
