#include "bench/input/torch_trace.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>
#include <numeric>
#include <ranges>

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

// The bags of all tables, table after table.
struct BagOffsets {
  int64_t tables = 1;
  int64_t samples = 0;
  std::vector<int64_t> offsets;

  int64_t Start(size_t table, int64_t sample) const { return offsets[table * samples + sample]; }
};

BagOffsets ReadBagOffsets(ByteStream& stream, TorchFile& file, const SavedTensor& indices,
                          const SavedTensor& offsets, std::vector<std::string>& notes) {
  BagOffsets bags{.samples = offsets.elements - 1};
  const SavedTensor* lengths = Find(file, 2, {"lengths"});
  if (lengths != nullptr && lengths->elements != bags.samples) {
    throw InputError(StrFormat("it has {} lengths, so it needs {} offsets, not {}",
                               lengths->elements, lengths->elements + 1, offsets.elements));
  }
  if (bags.samples < 1) throw InputError("it holds no bag");
  if (lengths != nullptr && lengths->shape.size() == 2) {
    bags.tables = lengths->shape[0];
    bags.samples = lengths->shape[1];
  } else {
    notes.emplace_back("it has no lengths of shape [tables, samples]: took all bags as one table");
  }
  if (bags.tables > kMostTables) {
    throw InputError(StrFormat("it has {} tables; the limit is {}", bags.tables, kMostTables));
  }
  file.Scan([&](const std::string& storage) {
    if (storage != offsets.storage) return;
    file.MoveTo(offsets, 0);
    ForEach(stream, offsets, offsets.elements, [&](int64_t at) { bags.offsets.push_back(at); });
  });
  if (bags.offsets.front() != 0 || bags.offsets.back() != indices.elements ||
      !std::ranges::is_sorted(bags.offsets)) {
    throw InputError(
        StrFormat("its offsets do not rise from 0 to its {} indices", indices.elements));
  }
  return bags;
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

// The most samples, and at least one, whose ids are within `max_ids`.
int64_t SamplesToKeep(const BagOffsets& bags, const std::vector<size_t>& chosen, int64_t max_ids,
                      std::vector<std::string>& notes) {
  const auto ids_in = [&](int64_t samples) {
    int64_t ids = 0;
    for (const size_t table : chosen) ids += bags.Start(table, samples) - bags.Start(table, 0);
    return ids;
  };
  if (ids_in(bags.samples) <= max_ids) return bags.samples;
  const auto counts = std::views::iota(int64_t{1}, bags.samples + 1);
  const int64_t kept =
      std::max<int64_t>(*std::ranges::upper_bound(counts, max_ids, {}, ids_in) - 1, 1);
  notes.push_back(StrFormat("took the first {} of {} samples, with {} of {} ids; see --max-ids",
                            kept, bags.samples, ids_in(kept), ids_in(bags.samples)));
  return kept;
}

}  // namespace

Trace ReadTorchTrace(ByteStream& stream, const TraceOptions& options) {
  if (!options.bag_by.empty()) throw InputError("a .pt trace has its own bags; drop --bag-by");
  TorchFile file(stream);
  const SavedTensor* indices = Find(file, 0, {"indices", "values", "ids"});
  const SavedTensor* offsets = Find(file, 1, {"offsets"});
  if (indices == nullptr || offsets == nullptr) {
    throw InputError("it lacks indices or offsets; a trace is (indices, offsets, lengths)");
  }
  Trace trace;
  const BagOffsets bags = ReadBagOffsets(stream, file, *indices, *offsets, trace.notes);
  const std::vector<size_t> chosen = ChooseTables(bags.tables, options.columns);
  trace.rows = trace.bags = SamplesToKeep(bags, chosen, options.max_ids, trace.notes);
  trace.tables.resize(chosen.size());

  std::vector<size_t> file_order(chosen.size());
  std::iota(file_order.begin(), file_order.end(), 0);
  std::ranges::sort(file_order, {}, [&](size_t i) { return chosen[i]; });
  int64_t pruned = 0;
  for (const size_t i : file_order) {
    const size_t number = chosen[i];
    TraceTable& table = trace.tables[i];
    table = {.name = TableName(number), .offsets = {0}};
    table.ids.reserve(bags.Start(number, trace.bags) - bags.Start(number, 0));
    table.offsets.reserve(trace.bags + 1);
    boost::unordered_flat_map<int64_t, int64_t> numbers;
    file.MoveTo(*indices, bags.Start(number, 0));
    for (int64_t bag = 0; bag < trace.bags; ++bag) {
      ForEach(stream, *indices, bags.Start(number, bag + 1) - bags.Start(number, bag),
              [&](int64_t id) {
                if (id == kPrunedId) {
                  ++pruned;
                } else {
                  table.ids.push_back(numbers.try_emplace(id, std::ssize(numbers)).first->second);
                }
              });
      table.offsets.push_back(std::ssize(table.ids));
    }
    table.unique_ids = std::ssize(numbers);
  }
  if (pruned > 0) trace.notes.push_back(StrFormat("left out {} pruned ids (-1)", pruned));
  return trace;
}

}  // namespace recperf::bench
