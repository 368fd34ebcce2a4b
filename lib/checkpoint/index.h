// The index of a checkpoint, as docs/wrappers.md describes it. During a save, ranks also send
// each other parts of one.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/wrappers/box.h"

namespace recperf::internal {

inline constexpr std::string_view kIndexName = "recperf-index.json";
inline constexpr int64_t kMaxIndexBytes = int64_t{256} << 20;
inline constexpr size_t kMaxChunksPerTensor = size_t{1} << 17;
inline constexpr size_t kMaxDims = 64;
// Each chunk is checksummed, and so read, in blocks of this size.
inline constexpr int64_t kBlockBytes = 16 << 10;

struct FileRecord {
  std::string name;
  int64_t bytes = 0;
  // The safetensors header, with its length prefix.
  int64_t header_bytes = 0;
  std::string header_checksum;
};

// One saved shard.
struct ChunkRecord {
  Box box;
  // Its file's position in Index::files, and its name in that file.
  int64_t file = 0;
  std::string key;
  // Where in the file its bytes and their checksums start.
  int64_t data_at = 0;
  int64_t checksums_at = 0;
};

struct KeysRecord {
  std::vector<std::string> keys;
  std::vector<int64_t> lengths;
  int64_t key_dim = 0;

  bool operator==(const KeysRecord& other) const = default;
};

struct TensorRecord {
  // As safetensors spells it. Empty between ranks for a LocalShardsWrapper with no shards.
  std::string dtype;
  std::vector<int64_t> size;
  // True between ranks for a LocalShardsWrapper: `size` is only how far its shards reach.
  bool may_grow = false;
  std::optional<KeysRecord> keys;
  std::vector<ChunkRecord> chunks;
  // True between ranks for listed rows: this rank's follow those of the ranks before it.
  bool listed = false;
};

struct Index {
  // Random; it tells one save from another.
  std::string id;
  int64_t step = 0;
  std::vector<FileRecord> files;
  std::map<std::string, TensorRecord> tensors;
};

// Both throw InputError. Parsing checks the checksum, the version, the limits and the file names,
// but not whether the records fit together. `source` names the text in messages.
std::string SerializeIndex(const Index& index);
Index ParseIndex(std::string_view text, std::string_view source);

// Throws InputError if the folder holds no checkpoint.
Index ReadIndex(const std::filesystem::path& folder);

std::string DataFileName(std::string_view id, int64_t rank);
bool IsDataFileName(std::string_view name);

}  // namespace recperf::internal
