#include "bench/input/zip_entry.h"

#include <algorithm>
#include <cstring>

#include "bench/input/log_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

constexpr std::string_view kEntryMark = "PK\3\4";
constexpr std::string_view kDescriptorMark = "PK\7\10";
constexpr std::string_view kDirectoryMark = "PK\1\2";
constexpr std::string_view kEndMark = "PK\5\6";
constexpr size_t kWindow = 1 << 16;

template <class Number>
Number At(std::string_view bytes, size_t offset) {
  Number number = 0;
  if (offset + sizeof number <= bytes.size()) std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

bool StartsRecord(std::string_view bytes) {
  return bytes.starts_with(kEntryMark) || bytes.starts_with(kDirectoryMark);
}

}  // namespace

bool ZipEntry::IsNext(ByteStream& stream) { return stream.Peek(4) == kEntryMark; }

void ZipEntry::FinishArchive(ByteStream& stream) {
  if (stream.Take(4) != kDirectoryMark) throw InputError("its zip archive is damaged");
  std::string tail;
  for (auto bytes = stream.TakeUpTo(kWindow); !bytes.empty(); bytes = stream.TakeUpTo(kWindow)) {
    tail.erase(0, tail.size() - std::min(tail.size(), kWindow));
    tail += bytes;
  }
  constexpr size_t kEndBytes = 22;
  const size_t end = tail.rfind(kEndMark);
  if (end == std::string::npos || end + kEndBytes > tail.size()) {
    throw InputError("it is cut off: its zip archive has no end");
  }
}

ZipEntry::ZipEntry(ByteStream& stream) : stream_(stream) {
  const std::string header(stream.Take(30));
  has_descriptor_ = (At<uint16_t>(header, 6) & 8) != 0;
  checksum_ = At<uint32_t>(header, 14);
  size_ = At<uint32_t>(header, 22);
  name_ = stream.Take(At<uint16_t>(header, 26));
  const std::string_view extra = stream.Take(At<uint16_t>(header, 28));
  for (size_t at = 0; at < extra.size(); at += 4 + At<uint16_t>(extra, at + 2)) {
    constexpr uint16_t kZip64Field = 1;
    if (size_ == UINT32_MAX && At<uint16_t>(extra, at) == kZip64Field) {
      size_ = std::min<uint64_t>(At<uint64_t>(extra, at + 4), INT64_MAX / 2);
    }
  }
  if (At<uint16_t>(header, 8) != 0) {
    throw InputError("its zip archive is compressed; load it and write it with torch.save again");
  }
  start_ = stream.position();
  stream.StartChecksum();
}

// The descriptor is the mark, the checksum and the sizes. Data may hold the mark by chance, but not
// together with its own length.
void ZipEntry::MoveToDescriptor() {
  constexpr size_t kMarkAndSize = 12;
  for (;;) {
    const std::string_view ahead = stream_.Peek(kWindow + kMarkAndSize);
    if (ahead.size() < kMarkAndSize) stream_.Take(kMarkAndSize);  // throws
    const size_t at = std::min(ahead.find(kDescriptorMark), ahead.size() - kMarkAndSize);
    const bool found =
        ahead.substr(at).starts_with(kDescriptorMark) &&
        At<uint32_t>(ahead, at + 8) == static_cast<uint32_t>(stream_.position() - start_ + at);
    stream_.Take(found ? at : at + 1);
    if (found) return;
  }
}

void ZipEntry::Finish() {
  const int64_t end = start_ + static_cast<int64_t>(size_);
  if (has_descriptor_) {
    MoveToDescriptor();
  } else if (stream_.position() <= end) {
    stream_.MoveTo(end);
  } else {
    throw InputError(StrFormat("it is damaged: {} is too short", Quoted(name_)));
  }
  const uint32_t actual = stream_.FinishChecksum();
  if (has_descriptor_) {
    checksum_ = At<uint32_t>(stream_.Take(16), 4);
    if (!StartsRecord(stream_.Peek(4))) stream_.Take(8);  // its sizes have 64 bits
  }
  // PyTorch writes 0 when told to save without checksums.
  if (checksum_ != 0 && checksum_ != actual) {
    throw InputError(StrFormat("it is damaged: {} fails its checksum", Quoted(name_)));
  }
}

}  // namespace recperf::bench
