#include "tools/trace_tool/trace_summary.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <span>

#include "lib/core/text.h"

namespace recperf {
namespace {

// The ids in order of last use. Each use takes the next place; a Fenwick tree counts the places
// that were given up, and they are squeezed out when none are left.
class RecencyStack {
 public:
  explicit RecencyStack(int64_t unique_ids)
      : place_of_(unique_ids, 0), id_at_(2 * unique_ids + 2), vacated_(id_at_.size(), 0) {}

  // Moves `id` to the top. Returns its depth before, from 1, or 0 if it is new.
  int64_t Use(int64_t id) {
    if (next_ == std::ssize(id_at_)) Squeeze();
    const int64_t place = place_of_[id];
    int64_t depth = 0;
    if (place == 0) {
      ++size_;
    } else {
      int64_t below = place - 1;
      for (int64_t i = place; i > 0; i &= i - 1) below -= vacated_[i];
      for (int64_t i = place; i < std::ssize(vacated_); i += i & -i) ++vacated_[i];
      depth = size_ - below;
      id_at_[place] = kVacant;
    }
    Push(id);
    return depth;
  }

 private:
  static constexpr int64_t kVacant = -1;

  void Push(int64_t id) {
    place_of_[id] = next_;
    id_at_[next_++] = id;
  }

  void Squeeze() {
    next_ = 1;
    for (size_t place = 1; place < id_at_.size(); ++place) {
      if (id_at_[place] != kVacant) Push(id_at_[place]);
    }
    std::ranges::fill(vacated_, 0);
  }

  std::vector<int64_t> place_of_;  // Places count from 1; 0 is none.
  std::vector<int64_t> id_at_;
  std::vector<int64_t> vacated_;
  int64_t next_ = 1;
  int64_t size_ = 0;
};

using bench::TraceTable;
using Json = nlohmann::ordered_json;

// One cache for all of `tables`, which each bag visits in turn.
TableSummary SummarizeTables(const std::string& name, std::span<const TraceTable> tables,
                             int64_t bags) {
  TableSummary summary{name};
  for (const TraceTable& table : tables) {
    summary.ids += std::ssize(table.ids);
    summary.unique_ids += table.unique_ids;
  }
  const auto feed = [&](const LruCurve::AddRun& add) {
    for (int64_t bag = 0; bag < bags; ++bag) {
      int64_t shift = 0;
      int64_t length = 0;
      for (const TraceTable& table : tables) {
        const int64_t count = table.offsets[bag + 1] - table.offsets[bag];
        add(std::span(table.ids).subspan(table.offsets[bag], count), shift);
        shift += table.unique_ids;
        length += count;
      }
      summary.longest_bag = std::max(summary.longest_bag, length);
    }
  };
  const LruCurve curve(feed, summary.unique_ids);
  for (const int64_t percent : {1, 2, 5, 10, 20, 50, 100}) {
    const int64_t cache_rows = (summary.unique_ids * percent + 99) / 100;
    summary.lru.push_back({percent, cache_rows, curve.Hits(cache_rows)});
  }
  return summary;
}

double Ratio(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string Grouped(int64_t number) {
  std::string text = std::to_string(number);
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

std::string TableLine(const TableSummary& table, int64_t bags, size_t name_width) {
  std::string line =
      StrFormat("{:<{}} {:>13} {:>13} {:>9.1f} {:>8.1f} {:>8}", Printable(table.name), name_width,
                Grouped(table.ids), Grouped(table.unique_ids), Ratio(table.ids, table.unique_ids),
                Ratio(table.ids, bags), Grouped(table.longest_bag));
  return line + "\n";
}

Json LruJson(const TableSummary& table) {
  Json points = Json::array();
  for (const CachePoint& point : table.lru) {
    points.push_back({{"cache_share", Ratio(point.percent, 100)},
                      {"cache_rows", point.cache_rows},
                      {"hits", point.hits},
                      {"hit_rate", Ratio(point.hits, table.ids)}});
  }
  return points;
}

std::string PolicyText(const TraceSummary& summary) {
  std::string text = StrFormat(
      "\nThe SSD TBE's cache in {}, each distinct row counted once\n{:>11} {:>13} {:>9} {:>9} "
      "{:>9}\n",
      summary.batch_size == 0 ? "the recorded batches"
                              : StrFormat("batches of {}", summary.batch_size),
      "of distinct", "rows", "lru", "frequency", "best");
  for (size_t i = 0; i < summary.policies.size(); ++i) {
    const PolicyHits& hits = summary.policies[i];
    text +=
        StrFormat("{:>10}% {:>13} {:>8.1f}% {:>8.1f}% {:>8.1f}%{}\n", summary.all.lru[i].percent,
                  Grouped(summary.all.lru[i].cache_rows), 100 * Ratio(hits.lru, hits.lookups),
                  100 * Ratio(hits.frequency, hits.lookups), 100 * Ratio(hits.best, hits.lookups),
                  hits.overflows ? "  batches need more than this cache" : "");
  }
  return text;
}

Json PolicyJson(const TraceSummary& summary) {
  Json points = Json::array();
  for (size_t i = 0; i < summary.policies.size(); ++i) {
    const PolicyHits& hits = summary.policies[i];
    points.push_back({{"cache_share", Ratio(summary.all.lru[i].percent, 100)},
                      {"cache_rows", summary.all.lru[i].cache_rows},
                      {"lru", Ratio(hits.lru, hits.lookups)},
                      {"frequency", Ratio(hits.frequency, hits.lookups)},
                      {"best", Ratio(hits.best, hits.lookups)}});
  }
  return points;
}

}  // namespace

LruCurve::LruCurve(std::span<const int64_t> ids, int64_t unique_ids)
    : LruCurve([ids](const AddRun& add) { add(ids, 0); }, unique_ids) {}

LruCurve::LruCurve(const std::function<void(const AddRun&)>& feed, int64_t unique_ids)
    : hits_(unique_ids + 1, 0) {
  RecencyStack stack(unique_ids);
  feed([&](std::span<const int64_t> ids, int64_t shift) {
    for (const int64_t id : ids) ++hits_[stack.Use(id + shift)];
  });
  hits_[0] = 0;  // First uses miss at any size.
  std::partial_sum(hits_.begin(), hits_.end(), hits_.begin());
}

int64_t LruCurve::Hits(int64_t cache_rows) const {
  return hits_[std::min(cache_rows, std::ssize(hits_) - 1)];
}

TraceSummary Summarize(const bench::Trace& trace, int64_t batch_size) {
  TraceSummary summary{.rows = trace.rows, .bags = trace.bags, .notes = trace.notes};
  for (const TraceTable& table : trace.tables) {
    summary.tables.push_back(SummarizeTables(table.name, {&table, 1}, trace.bags));
  }
  summary.all =
      trace.tables.size() == 1 ? summary.tables[0] : SummarizeTables("", trace.tables, trace.bags);
  summary.all.name = "(all)";
  summary.batch_size = trace.BatchSize(batch_size);
  std::vector<int64_t> sizes(summary.all.lru.size());
  std::ranges::transform(summary.all.lru, sizes.begin(), &CachePoint::cache_rows);
  summary.policies = HitsOfPolicies(trace, summary.batch_size, sizes);
  return summary;
}

std::string ToText(const TraceSummary& summary) {
  size_t name_width = summary.all.name.size();
  for (const TableSummary& table : summary.tables) {
    name_width = std::max(name_width, Printable(table.name).size());
  }
  std::string text = StrFormat("{} rows in {} bags\n\n{:<{}} {:>13} {:>13} {:>9} {:>8} {:>8}\n",
                               Grouped(summary.rows), Grouped(summary.bags), "table", name_width,
                               "ids", "distinct", "reuse", "ids/bag", "longest");
  for (const TableSummary& table : summary.tables)
    text += TableLine(table, summary.bags, name_width);
  const bool several = summary.tables.size() > 1;
  if (several) text += TableLine(summary.all, summary.bags, name_width);

  text += StrFormat("\nLRU cache{}, id by id, starting empty\n{:>11} {:>13} {:>9}\n",
                    several ? " shared by all tables" : "", "of distinct", "rows", "hit rate");
  for (const CachePoint& point : summary.all.lru) {
    constexpr int64_t kBarWidth = 40;
    const int64_t bar = point.hits * kBarWidth / std::max<int64_t>(summary.all.ids, 1);
    text += StrFormat("{:>10}% {:>13} {:>8.1f}%{}\n", point.percent, Grouped(point.cache_rows),
                      100 * Ratio(point.hits, summary.all.ids),
                      bar == 0 ? "" : "  " + std::string(bar, '#'));
  }
  return text + PolicyText(summary);
}

std::string ToJson(const TraceSummary& summary) {
  Json tables = Json::array();
  for (const TableSummary& table : summary.tables) {
    tables.push_back({{"name", table.name},
                      {"ids", table.ids},
                      {"unique_ids", table.unique_ids},
                      {"longest_bag", table.longest_bag},
                      {"lru", LruJson(table)}});
  }
  const Json json = {{"format", 1},
                     {"rows", summary.rows},
                     {"bags", summary.bags},
                     {"ids", summary.all.ids},
                     {"unique_ids", summary.all.unique_ids},
                     {"tables", tables},
                     {"lru", LruJson(summary.all)},
                     {"batch_size", summary.batch_size},
                     {"policies", PolicyJson(summary)},
                     {"notes", summary.notes}};
  return json.dump(2) + "\n";
}

}  // namespace recperf
