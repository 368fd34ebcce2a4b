// The tables of a TBE benchmark and the batches that it trains on. Needs no libtorch.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/input/trace.h"
#include "bench/workload/id_generator.h"
#include "lib/tbe/config.h"

namespace recperf::bench {

// As Tbe::Forward takes it.
struct Batch {
  std::vector<int64_t> ids;
  std::vector<int64_t> offsets;
  std::vector<float> weights;  // empty unless a trace has them
};

using BatchStream = std::function<Batch()>;

struct Model {
  TbeConfig config;
  int64_t batch_size = 0;     // of the largest batch
  int64_t ids_per_batch = 0;  // on average
  int64_t most_ids = 0;       // in any one batch
  int64_t lookup_bytes = 0;   // of the rows that a batch names, on average
  bool weighted = false;      // whether ids come with per-sample weights
  // By table and rank, if batch sizes vary.
  std::vector<std::vector<int64_t>> batch_sizes;
  std::string ids;  // where the ids come from, for labels
  // The batches after which a log repeats; 0 for generated ids.
  int64_t period = 0;
  // Streams with the same number give the same batches.
  std::function<BatchStream(uint64_t number)> stream;

  size_t features() const;
  size_t TableOf(size_t feature) const;
  int64_t TotalRows() const;
  int64_t WeightBytes() const;
};

struct IdKind {
  std::string name;
  std::function<std::unique_ptr<IdGenerator>(int64_t rows, uint64_t seed)> make;
  // As MakeZipfSample. Empty unless each id is drawn without regard to the others.
  std::function<std::unique_ptr<IdGenerator>(int64_t rows, int64_t one_in, uint64_t seed)> sample;
};

IdKind UniformIds();
IdKind ZipfIds(double alpha);
IdKind ZipfIds(const std::string& name, const ZipfLaw& law);
// As in FBGEMM's benchmarks: uniform up to 1, and Zipf above.
IdKind IdsOfAlpha(double alpha);
// Uniform in a window of that share of the rows, which moves on by its own size in so many ids. At
// the table's end it starts again.
IdKind DriftingIds(double share, int64_t ids_per_window);
IdKind ReuseIds(const std::string& name, const ReuseHistogram& histogram);

// A feature and the table that it reads.
struct TableSpec {
  TableConfig table;
  // The table of ModelSpec::log to replay. Its ids are spread over the rows, or folded onto them,
  // unless they are real ids that fit.
  std::optional<size_t> log_table;
  // Without one, ids are generated. Bags differ in length by at most 1, and have this mean.
  double bag_size = 0;
  IdKind ids;
  // Its batch size on each rank, in place of ModelSpec::batch_size. For all tables or none.
  std::vector<int64_t> batch_sizes;
  // It reads the table of the entry before it, of which `table` is a copy. Only SSD steps take
  // that.
  bool shares_table = false;
};

// What a Model is built from.
struct ModelSpec {
  std::vector<TableSpec> tables;
  int64_t batch_size = 0;  // 0 stands for the batches that `log` recorded
  uint64_t seed = 0;
  // The rate and eps are those of FBGEMM's benchmark.
  OptimizerConfig optimizer{.learning_rate = 0.1F, .eps = 0.1F};
  bool stochastic_rounding = true;
  bool weighted = false;
  // The share of generated ids that are copied from the same place in the batch before.
  double reuse = 0;
  int gpu = -1;
  std::shared_ptr<const Trace> log;  // replayed in a loop
  double scale = 1;                  // below 1 if ScaledDown has shrunk the tables
};

// Whether the table replays a trace's ids as they are.
bool KeepsRealIds(const ModelSpec& spec, const TableSpec& table);

Model BuildModel(const ModelSpec& spec);

// Each table keeps that share of its rows, but no fewer than its log has distinct ids.
ModelSpec ScaledDown(ModelSpec spec, double share);

struct ModelShape {
  int64_t tables;
  int64_t rows;  // of each table
  int64_t dim;
  int64_t batch_size;
  int64_t bag_size;
};

ModelSpec GeneratedSpec(const ModelShape& shape, const IdKind& ids, uint64_t seed);

// One table for each column of the log that has ids, with a row for each distinct id.
ModelSpec TraceSpec(Trace trace, int64_t dim, int64_t batch_size, uint64_t seed);

inline Model GeneratedModel(const ModelShape& shape, const IdKind& ids, uint64_t seed) {
  return BuildModel(GeneratedSpec(shape, ids, seed));
}

inline Model TraceModel(const Trace& trace, int64_t dim, int64_t batch_size, uint64_t seed) {
  return BuildModel(TraceSpec(trace, dim, batch_size, seed));
}

}  // namespace recperf::bench
