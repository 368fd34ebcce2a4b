// Rows for tests: each is one number, spread over all its bytes.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <ostream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "lib/store/row_store.h"

namespace recperf::test {

using Values = std::map<RowKey, int64_t>;
using Batch = std::vector<std::pair<RowKey, int64_t>>;

// REQUIRES: rows of at least 8 bytes.
void Put(RowStore& store, const Batch& batch);
// The keys that have a row. Throws std::logic_error for a row that Put cannot have written.
Values Get(RowStore& store, const std::vector<RowKey>& keys,
           const RowStore::Snapshot* snapshot = nullptr);

// Of the first so many tables, in order.
std::vector<RowKey> ListedKeys(RowStore& store, int64_t tables);

// Scattered over three tables.
std::vector<RowKey> SomeKeys(int64_t count);
// Random values for random `keys`, some repeated. They are entered in `model` too.
Batch RandomBatch(const std::vector<RowKey>& keys, size_t count, std::mt19937_64& random,
                  Values& model);
Batch AllSetTo(const std::vector<RowKey>& keys, int64_t value);

// A kind of store and a way to run it.
struct Variant {
  // With buffers so small that rows soon reach the files.
  StoreOptions Options(const std::filesystem::path& directory) const;

  std::string name;
  StoreKind kind;
  RocksDbTuning tuning = RocksDbTuning::kRecperf;
  bool allow_io_uring = true;
  bool allow_direct_io = true;
};

inline void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name; }

std::vector<Variant> BothKinds();
std::vector<Variant> AllVariants();

}  // namespace recperf::test
