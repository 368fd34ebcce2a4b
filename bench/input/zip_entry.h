// One entry of a zip archive that is read from the front, without its directory. PyTorch stores its
// entries uncompressed, and gives their sizes only after them. Throws as ByteStream does.

#pragma once

#include <cstdint>
#include <string>

#include "bench/input/byte_stream.h"

namespace recperf::bench {

class ZipEntry {
 public:
  static bool IsNext(ByteStream& stream);
  // Reads the rest of an archive, after its last entry.
  static void FinishArchive(ByteStream& stream);

  // Moves to the entry's first byte. REQUIRES: IsNext(stream).
  explicit ZipEntry(ByteStream& stream);

  const std::string& name() const { return name_; }

  // Moves from anywhere in the entry to what follows it, and compares its checksum.
  void Finish();

 private:
  void MoveToDescriptor();

  ByteStream& stream_;
  std::string name_;
  int64_t start_;
  bool has_descriptor_;
  uint64_t size_;
  uint64_t checksum_;
};

}  // namespace recperf::bench
