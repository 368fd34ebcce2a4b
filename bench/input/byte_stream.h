// Streams the bytes of a file, plain or gzip. Not thread-safe.
//
// Every method throws InputError for a file that is unreadable, damaged or cut off. The message
// does not name the file.

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's name.

namespace recperf::bench {

class ByteStream {
 public:
  explicit ByteStream(const std::filesystem::path& path);

  // The next `size` bytes, or all that are left. Valid until the next call of any method.
  std::string_view Peek(size_t size);
  // The same, and moves past them.
  std::string_view TakeUpTo(size_t size);
  // Throws if fewer are left.
  std::string_view Take(size_t size);
  // A little-endian number of 1 to 8 bytes.
  uint64_t TakeUnsigned(size_t size);

  int64_t position() const { return position_; }
  // Reads all the bytes up to there. Going back starts the file again, which a pipe cannot do.
  void MoveTo(int64_t position);

  // The CRC-32 of the bytes taken or moved past between the two calls.
  void StartChecksum();
  uint32_t FinishChecksum();

 private:
  bool Refill();

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string buffer_;
  size_t used_ = 0;
  int64_t position_ = 0;
  bool summing_ = false;
  uint32_t checksum_ = 0;
};

}  // namespace recperf::bench
