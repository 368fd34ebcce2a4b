// Streams a text file as UTF-8 lines, however it was saved: plain or gzip; UTF-8, UTF-16 or
// Latin-1; with LF, CRLF or CR. Not thread-safe.
//
// Every method throws InputError for a file that is unreadable, binary, damaged or cut off. The
// message does not name the file.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/input/byte_stream.h"
#include "lib/support/decoding.h"

namespace recperf::bench {

inline constexpr size_t kMostLineBytes = size_t{16} << 20;
// A file's layout is judged from so many lines, and its format from so many bytes.
inline constexpr int64_t kFirstLines = 1000;
inline constexpr size_t kStartBytes = 1024;

// A file's first bytes as UTF-8, without a byte-order mark or leading white space.
std::string TextAtStart(std::string_view start);

// Throws InputError, which ends in `advice`, if the file's name or first bytes are YAML's.
void RefuseYaml(const std::filesystem::path& path, std::string_view start, const char* advice);

class LineReader {
 public:
  explicit LineReader(ByteStream bytes);
  explicit LineReader(const std::filesystem::path& path) : LineReader(ByteStream(path)) {}

  // The next line without its end, valid until the next call; nothing after the last.
  std::optional<std::string_view> Next();

  // Up to kFirstLines, which Next will give too. REQUIRES: Next has not been called.
  const std::vector<std::string>& PeekFirstLines();

  // Whether the last line of Next ends the file, and has no line end.
  bool LastLineIsOpen() const { return last_line_is_open_ && given_ >= first_lines_.size(); }

 private:
  std::optional<std::string_view> ReadLine();
  void Append(std::string_view chunk);
  bool Refill();
  std::string_view ToUtf8(std::string_view line);

  ByteStream bytes_;
  Encoding encoding_;
  std::string undecoded_;  // UTF-16 that awaits the rest of its character
  std::string buffer_;
  size_t position_ = 0;
  bool after_carriage_return_ = false;
  bool last_line_is_open_ = false;
  std::string converted_;
  int64_t line_number_ = 0;
  std::vector<std::string> first_lines_;
  size_t given_ = 0;
};

}  // namespace recperf::bench
