// The file "recperf-store", which says what a store is and which commit counts. It is text:
//
//   recperf-store 3
//   kind rocksdb                 or direct
//   weight_bytes N
//   state_bytes N
//   shards N                     1 for the direct store
//   commit N                     0 before the first
//   sizes N
//   TABLE BYTES                  N times: the tables whose rows have a size of their own
//   files N
//   NAME BYTES CHECKSUM          N times: the files in commit-N/. 0 for one that checks itself.
//   checksum N                   of all lines above
//
// Version 2 has no sizes, and no file kDeadRowsFile. It is still written if a commit needs neither,
// so that earlier releases can read it. Version 1 has only the lines weight_bytes to commit, and is
// always of kind rocksdb.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "lib/store/row_store.h"

namespace recperf::internal {

inline constexpr int64_t kMostRowBytes = 2 << 20;
// Of the direct store: which records no longer count.
inline constexpr char kDeadRowsFile[] = "dead";

struct ListedFile {
  std::string name;  // relative to the commit's folder
  int64_t bytes = 0;
  uint64_t checksum = 0;
};

struct Manifest {
  StoreKind kind = StoreKind::kRocksDb;
  RowFormat format{};
  int64_t shards = 0;
  int64_t commit = 0;
  RowSizes sizes;
  std::vector<ListedFile> files;  // empty if read from version 1
};

std::string ManifestText(const Manifest& manifest);

// Throws IoError if the file is damaged, and InputError if its version is unknown.
Manifest ReadManifest(const std::filesystem::path& path);

// Throws InputError, naming the first difference in kind, row format or shards.
void RequireSameLayout(const Manifest& stored, const Manifest& wanted,
                       const std::filesystem::path& folder);

}  // namespace recperf::internal
