// One rank's safetensors file: its chunks, then one U8 tensor with the checksum of every block of
// every chunk. The checksums are not in the index because they grow with the data.

#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lib/checkpoint/index.h"
#include "lib/core/file.h"

namespace recperf::internal {

struct ChunkToWrite {
  using Sink = std::function<void(std::span<const std::byte>)>;

  std::string name;
  std::string dtype;
  int64_t element_bytes;
  bool is_whole_tensor;
  // Its box is read; its key and positions are filled in.
  ChunkRecord* record;
  // Gives the sink all the chunk's bytes, row-major, in any number of parts.
  std::function<void(const Sink&)> produce;
};

// Creates the file and flushes it to disk. `id` goes into the header, so that a file of another
// save cannot pass for this one.
FileRecord WriteDataFile(const std::filesystem::path& path, const std::string& id,
                         std::vector<ChunkToWrite> chunks);

// Throws InputError for a file that is missing or damaged. `shard` is what messages call the chunk
// that was wanted.
class DataFileReader {
 public:
  // Checks the file's size and header against the index. The header is never parsed.
  DataFileReader(const std::filesystem::path& folder, const FileRecord& record,
                 const std::string& shard);

  // Throws unless a chunk of `chunk_bytes` and its checksums lie inside the file.
  void CheckPlace(const ChunkRecord& chunk, int64_t chunk_bytes, const std::string& shard) const;

  // Bytes [begin, end) of the chunk, verified, and valid until the next call.
  // REQUIRES: CheckPlace has passed.
  std::span<std::byte> Read(const ChunkRecord& chunk, int64_t chunk_bytes, int64_t begin,
                            int64_t end, const std::string& shard);

  int64_t bytes_read() const { return bytes_read_; }

 private:
  [[noreturn]] void Fail(const std::string& shard, const std::string& problem) const;

  std::filesystem::path path_;
  std::optional<File> file_;
  int64_t file_bytes_;
  std::vector<std::byte> buffer_;
  std::vector<uint64_t> checksums_;
  int64_t bytes_read_ = 0;
};

}  // namespace recperf::internal
