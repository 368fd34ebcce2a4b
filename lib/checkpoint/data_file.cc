#include "lib/checkpoint/data_file.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "kernels/cpu/checksums.h"
#include "lib/core/checksum.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/wrappers/boxes.h"

namespace recperf::internal {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr int64_t kWord = sizeof(uint64_t);
// The safetensors library's own limit.
constexpr int64_t kMaxHeaderBytes = 100'000'000;
constexpr const char* kChecksumsKey = "__recperf_xxh64__";

int64_t BlocksIn(int64_t bytes) { return bytes / kBlockBytes + (bytes % kBlockBytes != 0 ? 1 : 0); }

// Of each block. The last may be short.
std::vector<uint64_t> ChecksumsOf(std::span<const std::byte> bytes) {
  std::vector<const std::byte*> whole;
  whole.reserve(bytes.size() / kBlockBytes);
  for (; std::ssize(bytes) >= kBlockBytes; bytes = bytes.subspan(kBlockBytes))
    whole.push_back(bytes.data());
  std::vector<uint64_t> checksums(whole.size());
  kernels::cpu::Checksums(whole, kBlockBytes, checksums);
  if (!bytes.empty()) checksums.push_back(Checksum(bytes));
  return checksums;
}

int64_t BytesOf(const ChunkToWrite& chunk) {
  return *CheckedVolume(chunk.record->box.size) * chunk.element_bytes;
}

// "table" for a whole tensor, "table@4,0" for a shard.
std::string KeyFor(const ChunkToWrite& chunk) {
  std::string key = chunk.name;
  for (size_t d = 0; !chunk.is_whole_tensor && d < chunk.record->box.offset.size(); ++d) {
    key += StrFormat("{}{}", d == 0 ? '@' : ',', chunk.record->box.offset[d]);
  }
  return key;
}

// Also gives each chunk its key and positions.
std::string MakeHeader(const std::string& id, const std::vector<ChunkToWrite>& chunks) {
  nlohmann::json json = {{"__metadata__", {{"format", "pt"}, {"recperf_id", id}}},
                         {kChecksumsKey, nullptr}};
  int64_t end = 0;
  int64_t blocks = 0;
  for (const ChunkToWrite& chunk : chunks) {
    ChunkRecord& record = *chunk.record;
    for (record.key = KeyFor(chunk); json.contains(record.key);) record.key += '#';
    record.data_at = end;
    record.checksums_at = blocks * kWord;
    end += BytesOf(chunk);
    blocks += BlocksIn(BytesOf(chunk));
    json[record.key] = {{"dtype", chunk.dtype},
                        {"shape", record.box.size},
                        {"data_offsets", {record.data_at, end}}};
  }
  json[kChecksumsKey] = {
      {"dtype", "U8"}, {"shape", {blocks, kWord}}, {"data_offsets", {end, end + blocks * kWord}}};

  std::string text = json.dump();
  text.append(-text.size() % kWord, ' ');
  const uint64_t length = text.size();
  text.insert(0, reinterpret_cast<const char*>(&length), kWord);
  if (std::ssize(text) > kMaxHeaderBytes) {
    throw InputError(StrFormat("this rank's shards need a header of {} bytes; the limit is {}",
                               text.size(), kMaxHeaderBytes));
  }
  for (const ChunkToWrite& chunk : chunks) {
    chunk.record->data_at += std::ssize(text);
    chunk.record->checksums_at += std::ssize(text) + end;
  }
  return text;
}

void WriteChunk(const ChunkToWrite& chunk, File& file, std::vector<uint64_t>& checksums) {
  Hasher hasher;
  int64_t written = 0;
  chunk.produce([&](std::span<const std::byte> bytes) {
    file.Append(bytes);
    while (!bytes.empty()) {
      const int64_t part = std::min(std::ssize(bytes), kBlockBytes - written % kBlockBytes);
      hasher.update(bytes.data(), part);
      bytes = bytes.subspan(part);
      written += part;
      if (written % kBlockBytes == 0) checksums.push_back(std::exchange(hasher, {}).result());
    }
  });
  if (written % kBlockBytes != 0) checksums.push_back(hasher.result());
  if (written != BytesOf(chunk)) {
    throw IoError(StrFormat("tensor {} gave {} bytes instead of {}", Quoted(chunk.name), written,
                            BytesOf(chunk)));
  }
}

}  // namespace

FileRecord WriteDataFile(const std::filesystem::path& path, const std::string& id,
                         std::vector<ChunkToWrite> chunks) {
  // safetensors allows no padding, so only this order keeps every tensor aligned.
  std::ranges::stable_sort(chunks, std::greater(), &ChunkToWrite::element_bytes);
  const std::string header = MakeHeader(id, chunks);
  File file(path, O_WRONLY | O_CREAT | O_EXCL);
  file.Append(std::as_bytes(std::span(header)));
  std::vector<uint64_t> checksums;
  for (const ChunkToWrite& chunk : chunks) WriteChunk(chunk, file, checksums);
  file.Append(std::as_bytes(std::span(checksums)));
  file.Sync();
  return {path.filename(), file.size(), std::ssize(header), HexChecksum(header)};
}

DataFileReader::DataFileReader(const std::filesystem::path& folder, const FileRecord& record,
                               const std::string& shard)
    : path_(folder / record.name), file_(File::OpenToRead(path_)), file_bytes_(record.bytes) {
  if (!file_) Fail(shard, "is missing");
  if (file_->size() != record.bytes) {
    Fail(shard, StrFormat("is damaged: it has {} bytes, not {}", file_->size(), record.bytes));
  }
  if (record.header_bytes < kWord ||
      record.header_bytes > std::min(record.bytes, kMaxHeaderBytes)) {
    Fail(shard, StrFormat("cannot have a header of {} bytes; the limit is {}", record.header_bytes,
                          std::min(record.bytes, kMaxHeaderBytes)));
  }
  std::string header(record.header_bytes, '\0');
  file_->ReadExactly(std::as_writable_bytes(std::span(header)), 0);
  if (HexChecksum(header) != record.header_checksum) {
    Fail(shard, "is damaged or from another save: its header fails its checksum");
  }
}

void DataFileReader::CheckPlace(const ChunkRecord& chunk, int64_t chunk_bytes,
                                const std::string& shard) const {
  const auto inside = [&](int64_t at, int64_t bytes) {
    return at >= 0 && bytes <= file_bytes_ - at;
  };
  if (!inside(chunk.data_at, chunk_bytes) ||
      !inside(chunk.checksums_at, BlocksIn(chunk_bytes) * kWord)) {
    Fail(shard, "is too short for the place that the index gives");
  }
}

std::span<std::byte> DataFileReader::Read(const ChunkRecord& chunk, int64_t chunk_bytes,
                                          int64_t begin, int64_t end, const std::string& shard) {
  const int64_t first_block = begin / kBlockBytes;
  const int64_t start = first_block * kBlockBytes;
  const int64_t bytes = std::min(BlocksIn(end) * kBlockBytes, chunk_bytes) - start;
  if (std::ssize(buffer_) < bytes) buffer_.resize(bytes);
  const std::span<std::byte> blocks = std::span(buffer_).first(bytes);
  checksums_.resize(BlocksIn(bytes));
  file_->ReadExactly(blocks, chunk.data_at + start);
  file_->ReadExactly(std::as_writable_bytes(std::span(checksums_)),
                     chunk.checksums_at + first_block * kWord);
  bytes_read_ += bytes;
  const auto sound =
      std::ranges::mismatch(checksums_, ChecksumsOf(blocks)).in1 - checksums_.begin();
  if (const int64_t at = sound * kBlockBytes; at < bytes) {
    Fail(shard, StrFormat("is damaged: the {} bytes from position {} fail their checksum",
                          std::min(kBlockBytes, bytes - at), chunk.data_at + start + at));
  }
  return blocks.subspan(begin - start, end - begin);
}

void DataFileReader::Fail(const std::string& shard, const std::string& problem) const {
  throw InputError(StrFormat("cannot load {}: {} {}", shard, QuotedPath(path_), problem));
}

}  // namespace recperf::internal
