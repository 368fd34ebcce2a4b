#include "bench/tbe_rows/model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "lib/core/text.h"

namespace recperf::bench {
namespace {

// The ids of a table in samples [first, last).
int64_t IdsIn(const ModelSpec& spec, const TableSpec& table, int64_t first, int64_t last) {
  if (!table.log_table) return std::llround(table.bag_size * static_cast<double>(last - first));
  const std::vector<int64_t>& offsets = spec.log->tables[*table.log_table].offsets;
  return offsets[last] - offsets[first];
}

// The end of a table's samples in the batch [first, last).
int64_t EndOfSamples(const TableSpec& table, int64_t last) {
  const std::vector<int64_t>& sizes = table.batch_sizes;
  return sizes.empty() ? last : std::reduce(sizes.begin(), sizes.end());
}

int64_t EndOfBatch(const ModelSpec& spec, int64_t first) {
  return spec.log ? spec.log->EndOfBatch(first, spec.batch_size) : spec.batch_size;
}

class Drifting : public IdGenerator {
 public:
  Drifting(int64_t rows, int64_t window, int64_t ids_per_window, uint64_t seed)
      : rows_(rows),
        window_(window),
        ids_per_window_(ids_per_window),
        within_(MakeUniformIds(window, seed)) {}

  void Fill(std::span<int64_t> ids) override {
    within_->Fill(ids);
    for (int64_t& id : ids) id = (id + drawn_++ * window_ / ids_per_window_) % rows_;
  }

 private:
  const int64_t rows_;
  const int64_t window_;
  const int64_t ids_per_window_;
  const std::unique_ptr<IdGenerator> within_;
  int64_t drawn_ = 0;
};

class Batches {
 public:
  // Reuse is a property of one table's stream, so each table has a generator of its own.
  Batches(ModelSpec spec, uint64_t number)
      : spec_(std::move(spec)), previous_(spec_.tables.size()), random_(spec_.seed * 16 + number) {
    for (const TableSpec& table : spec_.tables) {
      const uint64_t seed = (spec_.seed * 16 + number) * spec_.tables.size() + generators_.size();
      generators_.push_back(table.log_table ? nullptr : table.ids.make(table.table.rows, seed));
      real_ids_.push_back(KeepsRealIds(spec_, table));
    }
  }

  Batch Next() {
    const int64_t samples = spec_.log ? spec_.log->bags : spec_.batch_size;
    const int64_t last = EndOfBatch(spec_, first_);
    Batch batch{.offsets = {0}};
    for (size_t t = 0; t < spec_.tables.size(); ++t) {
      const int64_t start = std::ssize(batch.ids);
      for (int64_t end = first_ + 1; end <= EndOfSamples(spec_.tables[t], last); ++end) {
        batch.offsets.push_back(start + IdsIn(spec_, spec_.tables[t], first_, end));
      }
      batch.ids.resize(batch.offsets.back());
      const std::span<int64_t> ids = std::span(batch.ids).subspan(start);
      generators_[t] ? Generate(t, ids) : Replay(t, ids);
      if (weighted_) AddWeights(spec_.tables[t], ids.size(), batch.weights);
    }
    first_ = last % samples;
    return batch;
  }

 private:
  void Generate(size_t table, std::span<int64_t> ids) {
    generators_[table]->Fill(ids);
    if (spec_.reuse == 0) return;
    std::vector<int64_t>& previous = previous_[table];
    std::vector<size_t> places(std::min(ids.size(), previous.size()));
    std::iota(places.begin(), places.end(), 0);
    const auto copies = static_cast<size_t>(spec_.reuse * static_cast<double>(places.size()));
    for (size_t i = 0; i < copies; ++i) {
      std::swap(places[i], places[i + random_() % (places.size() - i)]);
      ids[places[i]] = previous[places[i]];
    }
    previous.assign(ids.begin(), ids.end());
  }

  void AddWeights(const TableSpec& table, size_t count, std::vector<float>& weights) const {
    weights.resize(weights.size() + count, 1);
    if (!table.log_table) return;
    const TraceTable& log = spec_.log->tables[*table.log_table];
    std::ranges::copy(std::span(log.weights).subspan(log.offsets[first_], count),
                      std::span(weights).last(count).begin());
  }

  void Replay(size_t t, std::span<int64_t> ids) const {
    const TableSpec& table = spec_.tables[t];
    const TraceTable& log = spec_.log->tables[*table.log_table];
    const int64_t rows = table.table.rows;
    const int64_t spread = std::max<int64_t>(rows / std::max<int64_t>(log.unique_ids, 1), 1);
    std::ranges::transform(std::span(log.ids).subspan(log.offsets[first_], ids.size()), ids.begin(),
                           [&, real = real_ids_[t]](int64_t id) {
                             return real ? log.values[id] : id * spread % rows;
                           });
  }

  const ModelSpec spec_;
  const bool weighted_ = spec_.log && spec_.log->IsWeighted();
  std::vector<bool> real_ids_;
  std::vector<std::unique_ptr<IdGenerator>> generators_;
  std::vector<std::vector<int64_t>> previous_;
  std::mt19937_64 random_;
  int64_t first_ = 0;
};

std::string IdsLabel(const ModelSpec& spec, int64_t period) {
  std::vector<std::string> kinds;
  for (const TableSpec& table : spec.tables) {
    const std::string kind =
        table.log_table ? StrFormat("an id log of {} batches, looped", period) : table.ids.name;
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  }
  std::string label = kinds.front();
  if (kinds.size() > 1) label += " and " + (kinds.size() == 2 ? kinds[1] : "other ids");
  if (spec.reuse > 0) label += StrFormat(", reuse {}", spec.reuse);
  if (spec.scale < 1) label += StrFormat(", SCALED DOWN to {:.3g}% of the rows", 100 * spec.scale);
  return label;
}

}  // namespace

size_t Model::features() const {
  return std::max(config.tables.size(), config.feature_table_map.size());
}

size_t Model::TableOf(size_t feature) const {
  return config.feature_table_map.empty() ? feature : config.feature_table_map[feature];
}

int64_t Model::TotalRows() const {
  int64_t rows = 0;
  for (const TableConfig& table : config.tables) rows += table.rows;
  return rows;
}

int64_t Model::WeightBytes() const {
  int64_t bytes = 0;
  for (const TableConfig& table : config.tables) {
    bytes += table.rows * table.dim * BytesOf(table.precision);
  }
  return bytes;
}

IdKind UniformIds() {
  return {"uniform ids", MakeUniformIds, [](int64_t rows, int64_t one_in, uint64_t seed) {
            return MakeUniformIds(std::max<int64_t>((rows + one_in / 2) / one_in, 1), seed);
          }};
}

IdKind ZipfIds(double alpha) { return ZipfIds(StrFormat("Zipf {} ids", alpha), {alpha}); }

IdKind ZipfIds(const std::string& name, const ZipfLaw& law) {
  return {name, [law](int64_t rows, uint64_t seed) { return MakeZipfIds(rows, law, seed); },
          [law](int64_t rows, int64_t one_in, uint64_t seed) {
            return MakeZipfSample(rows, law, one_in, seed);
          }};
}

IdKind IdsOfAlpha(double alpha) { return alpha <= 1 ? UniformIds() : ZipfIds(alpha); }

IdKind DriftingIds(double share, int64_t ids_per_window) {
  return {"ids that drift through the table", [=](int64_t rows, uint64_t seed) {
            const int64_t window = std::llround(std::ceil(share * static_cast<double>(rows)));
            return std::make_unique<Drifting>(rows, window, ids_per_window, seed);
          }};
}

IdKind ReuseIds(const std::string& name, const ReuseHistogram& histogram) {
  return {name,
          [histogram](int64_t rows, uint64_t seed) { return MakeReuseIds(rows, histogram, seed); }};
}

bool KeepsRealIds(const ModelSpec& spec, const TableSpec& table) {
  return table.log_table && spec.log->has_real_ids &&
         std::ranges::all_of(spec.log->tables[*table.log_table].values,
                             [&](int64_t id) { return id >= 0 && id < table.table.rows; });
}

Model BuildModel(const ModelSpec& spec) {
  Model model{.weighted = spec.weighted || (spec.log && spec.log->IsWeighted())};
  const bool shared = std::ranges::any_of(spec.tables, &TableSpec::shares_table);
  for (const TableSpec& table : spec.tables) {
    if (!table.shares_table) model.config.tables.push_back(table.table);
    if (shared) model.config.feature_table_map.push_back(std::ssize(model.config.tables) - 1);
    if (!table.batch_sizes.empty()) model.batch_sizes.push_back(table.batch_sizes);
  }
  model.config.optimizer = spec.optimizer;
  model.config.seed = spec.seed;
  model.config.stochastic_rounding = spec.stochastic_rounding;
  model.config.gpu = spec.gpu;

  const int64_t samples = spec.log ? spec.log->bags : spec.batch_size;
  int64_t batches = 0;
  for (int64_t first = 0; first < samples; first = EndOfBatch(spec, first), ++batches) {
    model.batch_size = std::max(model.batch_size, EndOfBatch(spec, first) - first);
    int64_t in_batch = 0;
    for (const TableSpec& table : spec.tables) {
      const int64_t last = EndOfSamples(table, EndOfBatch(spec, first));
      const int64_t ids = IdsIn(spec, table, first, last);
      in_batch += ids;
      model.lookup_bytes += ids * table.table.dim * BytesOf(table.table.precision);
    }
    model.ids_per_batch += in_batch;
    model.most_ids = std::max(model.most_ids, in_batch);
  }
  model.ids_per_batch = (model.ids_per_batch + batches / 2) / batches;
  model.lookup_bytes /= batches;
  model.period = spec.log ? batches : 0;
  model.ids = IdsLabel(spec, model.period);
  model.stream = [spec](uint64_t number) -> BatchStream {
    return [stream = std::make_shared<Batches>(spec, number)] { return stream->Next(); };
  };
  return model;
}

ModelSpec ScaledDown(ModelSpec spec, double share) {
  double before = 0;
  double after = 0;
  for (size_t t = 0; t < spec.tables.size(); ++t) {
    TableSpec& table = spec.tables[t];
    int64_t& rows = table.table.rows;
    if (table.shares_table) {
      rows = spec.tables[t - 1].table.rows;
      continue;
    }
    const int64_t least = table.log_table ? spec.log->tables[*table.log_table].unique_ids : 1;
    before += static_cast<double>(rows);
    rows = std::min(rows,
                    std::max<int64_t>({std::llround(share * static_cast<double>(rows)), least, 1}));
    after += static_cast<double>(rows);
  }
  spec.scale *= after / before;
  return spec;
}

ModelSpec GeneratedSpec(const ModelShape& shape, const IdKind& ids, uint64_t seed) {
  const TableSpec table{.table = {shape.rows, shape.dim},
                        .bag_size = static_cast<double>(shape.bag_size),
                        .ids = ids};
  return {.tables = std::vector(shape.tables, table), .batch_size = shape.batch_size, .seed = seed};
}

ModelSpec TraceSpec(Trace trace, int64_t dim, int64_t batch_size, uint64_t seed) {
  ModelSpec spec{.batch_size = trace.BatchSize(batch_size), .seed = seed};
  for (size_t t = 0; t < trace.tables.size(); ++t) {
    const int64_t rows = trace.tables[t].unique_ids;
    if (rows > 0) spec.tables.push_back({.table = {rows, dim}, .log_table = t});
  }
  spec.log = std::make_shared<const Trace>(std::move(trace));
  return spec;
}

}  // namespace recperf::bench
