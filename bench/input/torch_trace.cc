#include "bench/input/torch_trace.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>
#include <numeric>

#include "bench/input/log_columns.h"
#include "bench/input/log_text.h"
#include "bench/input/torch_file.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

constexpr int64_t kPrunedId = -1;  // FBGEMM's mark for an id that has no row
constexpr int64_t kMostTables = 1 << 20;

// Calls visit(value) for the next `count` elements.
template <class Visit>
void ForEach(ByteStream& stream, const SavedTensor& tensor, int64_t count, const Visit& visit) {
  constexpr int64_t kAtOnce = 1 << 14;
  const auto each = [&](auto value) {
    for (int64_t left = count; left > 0; left -= kAtOnce) {
      const std::string_view bytes = stream.Take(std::min(left, kAtOnce) * sizeof value);
      for (size_t at = 0; at < bytes.size(); at += sizeof value) {
        std::memcpy(&value, &bytes[at], sizeof value);
        visit(value);
      }
    }
  };
  tensor.element_bytes == sizeof(int64_t) ? each(int64_t{}) : each(int32_t{});
}

// By its key in a dict, or else by its place.
const SavedTensor* Find(const TorchFile& file, size_t place,
                        std::initializer_list<std::string_view> names) {
  const std::vector<SavedTensor>& tensors = file.tensors();
  for (const SavedTensor& tensor : tensors) {
    if (std::ranges::count(names, FoldName(tensor.name)) > 0) return &tensor;
  }
  return place < tensors.size() && tensors[place].name.empty() ? &tensors[place] : nullptr;
}

// The file holds the bags of all tables, table after table.
struct Shape {
  int64_t tables = 1;
  int64_t samples = 0;
};

Shape ShapeOf(const TorchFile& file, const SavedTensor& offsets, std::vector<std::string>& notes) {
  Shape shape{.samples = offsets.elements - 1};
  const SavedTensor* lengths = Find(file, 2, {"lengths"});
  if (lengths != nullptr && lengths->elements != shape.samples) {
    throw InputError(StrFormat("it has {} lengths, so it needs {} offsets, not {}",
                               lengths->elements, lengths->elements + 1, offsets.elements));
  }
  if (shape.samples < 1) throw InputError("it holds no bag");
  if (lengths != nullptr && lengths->shape.size() == 2) {
    shape = {lengths->shape[0], lengths->shape[1]};
  } else {
    notes.emplace_back("it has no lengths of shape [tables, samples]: took all bags as one table");
  }
  if (shape.tables > kMostTables) {
    throw InputError(StrFormat("it has {} tables; the limit is {}", shape.tables, kMostTables));
  }
  return shape;
}

// The offsets of the chosen tables, for the most samples, and at least one, whose ids are within
// `max_ids`. Each table may lower that number, so the earlier ones are cut as it goes.
class KeptOffsets {
 public:
  KeptOffsets(int64_t samples, int64_t max_ids) : samples_(samples), max_ids_(max_ids) {}

  void StartTable(int64_t offset) { tables_.push_back({offset}); }

  // The end of the current table's next bag.
  void Add(int64_t offset) {
    std::vector<int64_t>& table = tables_.back();
    const int64_t sample = std::ssize(table) - 1;
    if (sample == samples_) return;
    if (tables_.size() == 1) ids_up_to_.push_back(0);
    if (ids_up_to_[sample] + offset - table.front() <= max_ids_ || sample == 0) {
      ids_up_to_[sample] += offset - table.front();
      return table.push_back(offset);
    }
    samples_ = sample;
    for (std::vector<int64_t>& earlier : tables_) {
      earlier.resize(samples_ + 1);
      if (earlier.capacity() > 4 * earlier.size()) earlier.shrink_to_fit();
    }
  }

  int64_t samples() const { return samples_; }
  int64_t ids() const { return ids_up_to_[samples_ - 1]; }
  // In the file's order.
  std::vector<std::vector<int64_t>>& tables() { return tables_; }

 private:
  int64_t samples_;
  const int64_t max_ids_;
  std::vector<int64_t> ids_up_to_;  // each sample, in the tables so far
  std::vector<std::vector<int64_t>> tables_;
};

// REQUIRES: `chosen` is sorted.
KeptOffsets ReadOffsets(ByteStream& stream, TorchFile& file, const SavedTensor& offsets,
                        int64_t indices, Shape shape, const std::vector<size_t>& chosen,
                        int64_t max_ids, std::vector<std::string>& notes) {
  KeptOffsets kept(shape.samples, max_ids);
  int64_t last = 0;
  int64_t all_ids = 0;
  bool rising = true;
  file.Scan([&](const std::string& storage) {
    if (storage != offsets.storage) return;
    file.MoveTo(offsets, 0);
    ForEach(stream, offsets, 1, [&](int64_t offset) { rising = offset == 0; });
    for (int64_t table = 0; table < shape.tables; ++table) {
      const bool wanted = std::ranges::binary_search(chosen, static_cast<size_t>(table));
      const int64_t first = last;
      if (wanted) kept.StartTable(first);
      ForEach(stream, offsets, shape.samples, [&](int64_t offset) {
        rising &= offset >= last && offset <= indices;
        if (rising) last = offset;
        if (wanted) kept.Add(last);
      });
      if (wanted) all_ids += last - first;
    }
  });
  if (!rising || last != indices)
    throw InputError(StrFormat("its offsets do not rise from 0 to its {} indices", indices));
  if (kept.samples() < shape.samples) {
    notes.push_back(StrFormat("took the first {} of {} samples, with {} of {} ids; see --max-ids",
                              kept.samples(), shape.samples, kept.ids(), all_ids));
  }
  return kept;
}

std::string TableName(size_t table) { return StrFormat("table_{}", table); }

std::vector<size_t> ChooseTables(int64_t tables, const std::vector<std::string>& columns) {
  std::vector<size_t> chosen(tables);
  std::iota(chosen.begin(), chosen.end(), 0);
  if (columns.empty()) return chosen;
  LogLayout layout{.has_header = true};
  for (const size_t table : chosen) layout.names.push_back(TableName(table));
  return FindColumns(layout, columns);
}

}  // namespace

Trace ReadTorchTrace(ByteStream& stream, const TraceOptions& options) {
  TorchFile file(stream);
  const SavedTensor* indices = Find(file, 0, {"indices", "values", "ids"});
  const SavedTensor* offsets = Find(file, 1, {"offsets"});
  if (indices == nullptr || offsets == nullptr) {
    throw InputError("it lacks indices or offsets; a trace is (indices, offsets, lengths)");
  }
  Trace trace;
  const Shape shape = ShapeOf(file, *offsets, trace.notes);
  const std::vector<size_t> chosen = ChooseTables(shape.tables, options.columns);
  std::vector<size_t> file_order(chosen.size());
  std::iota(file_order.begin(), file_order.end(), 0);
  std::ranges::sort(file_order, {}, [&](size_t i) { return chosen[i]; });
  std::vector<size_t> sorted = chosen;
  std::ranges::sort(sorted);
  KeptOffsets kept = ReadOffsets(stream, file, *offsets, indices->elements, shape, sorted,
                                 options.max_ids, trace.notes);
  trace.rows = trace.bags = kept.samples();
  trace.tables.resize(chosen.size());

  int64_t pruned = 0;
  for (size_t i = 0; i < sorted.size(); ++i) {
    const std::vector<int64_t> starts = std::move(kept.tables()[i]);
    TraceTable& table = trace.tables[file_order[i]];
    table = {.name = TableName(sorted[i]), .offsets = {0}};
    table.ids.reserve(starts.back() - starts.front());
    table.offsets.reserve(starts.size());
    boost::unordered_flat_map<int64_t, int64_t> numbers;
    file.MoveTo(*indices, starts.front());
    for (int64_t bag = 0; bag < trace.bags; ++bag) {
      ForEach(stream, *indices, starts[bag + 1] - starts[bag], [&](int64_t id) {
        if (id == kPrunedId) {
          ++pruned;
          return;
        }
        const auto [entry, added] = numbers.try_emplace(id, std::ssize(numbers));
        if (added && options.keep_values) table.values.push_back(id);
        table.ids.push_back(entry->second);
      });
      table.offsets.push_back(std::ssize(table.ids));
    }
    table.unique_ids = std::ssize(numbers);
  }
  if (pruned > 0) trace.notes.push_back(StrFormat("left out {} pruned ids (-1)", pruned));
  return trace;
}

}  // namespace recperf::bench
