// Reads the file of --model: a user's tables and optimizer. docs/sizing.md has its fields.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lib/tbe/config.h"

namespace recperf::bench {

// Of all tables together. Their bytes then fit in 63 bits.
inline constexpr int64_t kMostModelRows = 1'000'000'000'000;

// What is optional is left to the command line and its defaults.
struct ModelFile {
  struct Table {
    std::string name;
    int64_t rows = 0;
    int64_t dim = 0;
    std::optional<Precision> precision;
    std::optional<Pooling> pooling;
    std::optional<std::string> column;  // of the id log
    std::optional<double> bag_size;
    std::optional<double> alpha;
  };

  std::vector<Table> tables;
  std::optional<OptimizerKind> optimizer;
  std::optional<int64_t> batch_size;
  std::vector<std::string> notes;
};

// Throws InputError, naming the file, the place and the cause.
ModelFile ReadModelFile(const std::filesystem::path& path);

// "rows and dim, and optionally name, ...".
std::string ModelFieldsHelp();

}  // namespace recperf::bench
