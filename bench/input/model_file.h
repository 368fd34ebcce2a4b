// Reads the file of --model: a user's tables and optimizer. docs/sizing.md has its fields.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bench/workload/id_generator.h"
#include "lib/tbe/config.h"

namespace recperf::bench {

// Of all tables together. Their bytes then fit in 63 bits.
inline constexpr int64_t kMostModelRows = 1'000'000'000'000;
inline constexpr int64_t kMostBatchSize = 1 << 18;
inline constexpr double kMostBagSize = 4096;

// What is optional is left to the command line and its defaults.
struct ModelFile {
  struct Feature {
    std::optional<std::string> column;  // of the id log
    std::optional<double> bag_size;
    std::optional<double> alpha;
    std::optional<ZipfLaw> law;  // in place of `alpha`
  };

  struct Table {
    std::string name;
    int64_t rows = 0;
    int64_t dim = 0;
    std::optional<Precision> precision;
    std::optional<Pooling> pooling;
    std::vector<Feature> features;  // at least one
  };

  std::vector<Table> tables;
  std::optional<OptimizerKind> optimizer;
  std::optional<int64_t> batch_size;
  bool weighted = false;
  bool mixes_dims = false;  // as --mixed
  std::vector<std::string> notes;
};

// Throws InputError, naming the file, the place and the cause.
ModelFile ReadModelFile(const std::filesystem::path& path);

// "rows and dim, and optionally name, ...".
std::string ModelFieldsHelp();

}  // namespace recperf::bench
