#include "tools/gate/results/row_builder.h"

#include <cmath>

#include "lib/core/text.h"

namespace recperf::results {
namespace {

void Record(const Entry& entry, double value, Series* series) {
  if (entry.aggregate.empty()) {
    series->samples.push_back(value);
    series->aggregates.reset();
    return;
  }
  if (!series->samples.empty()) return;
  if (!series->aggregates) series->aggregates = Aggregates{NAN, NAN, entry.repetitions};
  (entry.aggregate == "mean" ? series->aggregates->mean : series->aggregates->stddev) = value;
}

}  // namespace

Row& RowBuilder::RowFor(const Entry& entry) {
  std::vector<size_t>& positions = positions_[{entry.name, entry.index}];
  // Without indices, a repetition count that starts over is the only sign of a second benchmark.
  const bool starts_over = entry.index.first < 0 && entry.repetition_index == 0;
  if (positions.empty() || starts_over) {
    positions.push_back(rows_.size());
    rows_.push_back({.name = entry.name});
  }
  return rows_[positions.back()];
}

void RowBuilder::Add(Entry entry) {
  Row& row = RowFor(entry);
  if (entry.status > row.status || (entry.status == row.status && row.message.empty())) {
    row.status = entry.status;
    row.message = std::move(entry.message);
  }
  if (row.label.empty()) row.label = std::move(entry.label);
  if (entry.status != RowStatus::kMeasured) return;
  Record(entry, entry.real_ns, &row.real_ns);
  Record(entry, entry.cpu_ns, &row.cpu_ns);
  for (const auto& [name, value] : entry.counters) Record(entry, value, &row.counters[name]);
}

std::vector<Row> RowBuilder::Finish(std::vector<std::string>* warnings) && {
  const Row* previous = nullptr;
  for (const auto& [key, positions] : positions_) {
    for (const size_t position : positions) {
      Row& row = rows_[position];
      if (previous != nullptr && previous->name == row.name) {
        row.occurrence = previous->occurrence + 1;
      }
      if (row.occurrence == 1) {
        warnings->push_back(StrFormat(
            "several benchmarks are named {}; they are kept apart, in index order", row.name));
      }
      previous = &row;
    }
  }
  return std::move(rows_);
}

}  // namespace recperf::results
