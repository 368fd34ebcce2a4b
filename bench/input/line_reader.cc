#include "bench/input/line_reader.h"

#include <algorithm>
#include <regex>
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
      {0, "\x28\xb5\x2f\xfd", "compressed with zstd"},
      {0, "\3757zXZ", "compressed with xz"},
      {4, "1AY&SY", "compressed with bzip2"},
      {257, "ustar\0"sv, "a tar archive"},
      {257, "ustar  \0"sv, "a tar archive"},
      {0, "\xff\xfe\0\0"sv, "UTF-32"},
      {0, "\0\0\xfe\xff"sv, "UTF-32"},
  };
  const std::string_view first_name = start.substr(0, 128);
  if (start.starts_with("\x93NUMPY") ||
      (start.starts_with("PK\3\4") && first_name.find(".npy") != std::string_view::npos)) {
    throw InputError(
        "it is a NumPy file (.npy or .npz), which does not say what its arrays mean; write the "
        "ids as CSV with numpy.savetxt(path, ids, fmt='%d', delimiter=',')");
  }
  for (const Format& format : kFormats) {
    if (start.substr(std::min(format.offset, start.size())).starts_with(format.magic)) {
      throw InputError(
          StrFormat("it is {}; unpack or export it as UTF-8 text, plain or gzip", format.what));
    }
  }
}

}  // namespace

std::string TextAtStart(std::string_view start) {
  std::string text = Decode(start, EncodingOf(start));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  return text;
}

void RefuseYaml(const std::filesystem::path& path, std::string_view start, const char* advice) {
  const std::string text = TextAtStart(start);
  if (text.find_first_of("{[") == 0) return;
  // A key and then a nested entry, or a list of entries, behind any comments.
  static const std::regex kStart(
      R"(%YAML|((#.*|---|\w+:.*)?\r?\n)*(\w+: *\r?\n( *- | +)|- )\w+:( |\r?\n))");
  static const std::regex kName(R"(\.ya?ml(\.gz)?$)", std::regex::icase);
  if (std::regex_search(path.filename().string(), kName) ||
      std::regex_search(text, kStart, std::regex_constants::match_continuous)) {
    throw InputError(StrFormat("it is YAML, which recperf does not read; {}", advice));
  }
}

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

const std::vector<std::string>& LineReader::PeekFirstLines() {
  constexpr size_t kMostBytes = 4 << 20;
  for (size_t bytes = 0; std::ssize(first_lines_) < kFirstLines && bytes < kMostBytes;) {
    const std::optional<std::string_view> line = ReadLine();
    if (!line) break;
    bytes += first_lines_.emplace_back(*line).size();
  }
  return first_lines_;
}

std::optional<std::string_view> LineReader::Next() {
  if (given_ < first_lines_.size()) return first_lines_[given_++];
  return ReadLine();
}

std::optional<std::string_view> LineReader::ReadLine() {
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
