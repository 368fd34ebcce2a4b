#include "bench/input/line_reader.h"

#include <algorithm>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using std::string_view_literals::operator""sv;

constexpr unsigned kChunkBytes = 1 << 18;

void RefuseKnownBinary(std::string_view start) {
  struct Format {
    size_t offset;
    std::string_view magic;
    std::string_view what;
  };
  static constexpr Format kFormats[] = {
      {0, "PK\3\4", "a zip archive, such as an Excel file"},
      {0, "\x80\2", "a Python pickle"},
      {0, "PAR1\x15", "a Parquet file"},
      {0, "\x93NUMPY", "a NumPy array"},
      {0, "\x28\xb5\x2f\xfd", "compressed with zstd"},
      {0, "\3757zXZ", "compressed with xz"},
      {4, "1AY&SY", "compressed with bzip2"},
      {257, "ustar\0"sv, "a tar archive"},
      {257, "ustar  \0"sv, "a tar archive"},
      {0, "\xff\xfe\0\0"sv, "UTF-32"},
      {0, "\0\0\xfe\xff"sv, "UTF-32"},
  };
  for (const Format& format : kFormats) {
    if (start.substr(std::min(format.offset, start.size())).starts_with(format.magic)) {
      throw InputError(
          StrFormat("it is {}; unpack or export it as UTF-8 text, plain or gzip", format.what));
    }
  }
}

}  // namespace

LineReader::LineReader(ByteStream bytes) : bytes_(std::move(bytes)) {
  const std::string_view start = bytes_.TakeUpTo(kChunkBytes);
  RefuseKnownBinary(start);
  encoding_ = EncodingOf(start);
  Append(start);
}

void LineReader::Append(std::string_view chunk) {
  if (encoding_ == Encoding::kUtf8) {  // decoded line by line, since some lines may be Latin-1
    buffer_ += chunk;
    return;
  }
  std::string_view rest = undecoded_.append(chunk);
  buffer_ += Decode(rest, encoding_);
  undecoded_.erase(0, undecoded_.size() - rest.size());
  if (chunk.size() < kChunkBytes && !undecoded_.empty()) {
    throw InputError("it is cut off in the middle of a UTF-16 character");
  }
}

bool LineReader::Refill() {
  buffer_.erase(0, position_);
  position_ = 0;
  const std::string_view chunk = bytes_.TakeUpTo(kChunkBytes);
  Append(chunk);
  return !chunk.empty();
}

std::optional<std::string_view> LineReader::Next() {
  size_t length = 0;
  bool ended = false;
  char all_bits = 0;
  do {
    if (after_carriage_return_ && position_ < buffer_.size()) {
      position_ += buffer_[position_] == '\n' ? 1 : 0;
      after_carriage_return_ = false;
    }
    const std::string_view rest = std::string_view(buffer_).substr(position_);
    for (; length < rest.size(); ++length) {
      const char c = rest[length];
      if (c == '\n' || c == '\r') break;
      if (c == '\0') {
        throw InputError(StrFormat("it is binary or damaged, not text: line {} holds a zero byte",
                                   line_number_ + 1));
      }
      all_bits = static_cast<char>(all_bits | c);
    }
    if (length > kMostLineBytes) {
      throw InputError(
          StrFormat("line {} is longer than {} MiB", line_number_ + 1, kMostLineBytes >> 20));
    }
    ended = length < rest.size();
  } while (!ended && Refill());

  const std::string_view line = std::string_view(buffer_).substr(position_, length);
  position_ += length;
  if (ended) {
    after_carriage_return_ = buffer_[position_++] == '\r';
  } else if (line.empty() || line == "\x1a") {  // DOS programs end a file with Ctrl-Z.
    return std::nullopt;
  }
  last_line_is_open_ = !ended;
  ++line_number_;
  return (all_bits & 0x80) == 0 ? line : ToUtf8(line);
}

std::string_view LineReader::ToUtf8(std::string_view line) {
  // Files joined with cat have a byte-order mark at the start of each part.
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  converted_ = Decode(line, Encoding::kUtf8OrLatin1);
  return converted_;
}

}  // namespace recperf::bench
