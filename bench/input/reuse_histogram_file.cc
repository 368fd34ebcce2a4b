// A block of locality statistics. Other lines, such as the running totals, are passed over.
//
//   Avg # of indices: 887017990
//   Avg # of unique cols: 128435723
//   Avg col size: 6.9
//   Histogram of col sizes:                                  shares of the distinct ids
//   (0, 1]: 0.473
//   ...
//   (32768+: 0.000
//   Ratio of index distribution at different column sizes:   shares of all ids, same buckets

#include "bench/input/reuse_histogram_file.h"

#include <algorithm>
#include <optional>

#include "bench/input/line_reader.h"
#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// Parses all of `text`, which is part of `line`.
template <typename Number>
Number Parse(std::string_view text, std::string_view line) {
  text = Trim(text);
  if (const std::optional<Number> number = ParseNumber<Number>(text)) return *number;
  throw InputError(StrFormat("{} is not a number, in the line {}", Quoted(text), Quoted(line)));
}

double Value(std::string_view line) { return Parse<double>(line.substr(line.find(':') + 1), line); }

// Leaves the line's share in `id_share`.
ReuseBucket ParseBucket(std::string_view line) {
  const size_t mark = line.find_first_of(",+");
  const int64_t above = Parse<uint32_t>(line.substr(1, mark - 1), line);
  if (mark == std::string_view::npos) throw InputError("it is cut off at " + Quoted(line));
  const std::string_view rest = line.substr(mark + 1);
  const int64_t most = line[mark] == '+' ? std::max<int64_t>(2 * above, 1)
                                         : Parse<uint32_t>(rest.substr(0, rest.find(']')), line);
  return {.min_count = above + 1, .max_count = most, .id_share = Value(line)};
}

ReuseHistogram Read(const std::filesystem::path& path) {
  std::optional<double> ids;
  std::optional<double> distinct;
  std::optional<double> mean;
  std::vector<ReuseBucket> by_distinct;
  std::vector<ReuseBucket> by_ids;
  std::vector<ReuseBucket>* section = nullptr;
  LineReader lines(path);
  while (const std::optional<std::string_view> next = lines.Next()) {
    const std::string_view line = Trim(*next);
    const std::string key = FoldName(line.substr(0, line.find(':')));
    if (line.starts_with('(') && section != nullptr) {
      section->push_back(ParseBucket(line));
    } else if (!line.empty() && !by_ids.empty()) {
      break;
    } else if (key == "avg#ofindices") {
      ids = Value(line);
    } else if (key == "avg#ofuniquecols") {
      distinct = Value(line);
    } else if (key == "avgcolsize") {
      mean = Value(line);
    } else if (key == "histogramofcolsizes") {
      section = &by_distinct;
    } else if (key.starts_with("ratioofindexdistribution")) {
      section = &by_ids;
    }
  }
  if (ids && distinct) mean = *ids / *distinct;  // The stated mean has only one decimal.
  if (!mean || by_distinct.empty()) {
    throw InputError(
        "it is not locality statistics: 'Avg col size' or 'Histogram of col sizes' is "
        "missing");
  }
  const auto bounds = [](const ReuseBucket& b) { return std::pair(b.min_count, b.max_count); };
  if (!std::ranges::equal(by_distinct, by_ids, {}, bounds, bounds)) {
    throw InputError("it is cut off, or its two histograms have different buckets");
  }
  for (size_t i = 0; i < by_ids.size(); ++i) by_ids[i].distinct_share = by_distinct[i].id_share;
  ReuseHistogram histogram{.buckets = std::move(by_ids), .mean_reuse = *mean};
  histogram.Check();
  return histogram;
}

}  // namespace

ReuseHistogram ReadReuseHistogram(const std::filesystem::path& path) {
  try {
    return Read(path);
  } catch (const InputError& error) {
    throw InputError(StrFormat("{}: {}", Printable(path.string()), error.what()));
  }
}

}  // namespace recperf::bench
