#include "bench/input/byte_stream.h"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

constexpr unsigned kChunkBytes = 1 << 16;

}  // namespace

ByteStream::ByteStream(const std::filesystem::path& path)
    : file_(gzopen(path.c_str(), "rbe"), gzclose) {
  if (!file_) throw InputError("cannot open it: " + std::generic_category().message(errno));
  gzbuffer(file_.get(), kChunkBytes / 2);
}

bool ByteStream::Refill() {
  buffer_.erase(0, used_);
  used_ = 0;
  const size_t kept = buffer_.size();
  buffer_.resize(kept + kChunkBytes);
  const int size = gzread(file_.get(), &buffer_[kept], kChunkBytes);
  const int system_error = errno;
  buffer_.resize(kept + std::max(size, 0));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) {
    throw InputError("cannot read it: " + std::generic_category().message(system_error));
  }
  if (status == Z_BUF_ERROR) throw InputError("it is cut off: the gzip data ends early");
  if (status != Z_OK || size < 0) throw InputError("its gzip data is damaged");
  return size > 0;
}

std::string_view ByteStream::Peek(size_t size) {
  while (buffer_.size() - used_ < size && Refill()) continue;
  return std::string_view(buffer_).substr(used_, size);
}

std::string_view ByteStream::TakeUpTo(size_t size) {
  const std::string_view bytes = Peek(size);
  used_ += bytes.size();
  position_ += std::ssize(bytes);
  if (summing_) {
    checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }
  return bytes;
}

std::string_view ByteStream::Take(size_t size) {
  const std::string_view bytes = TakeUpTo(size);
  if (bytes.size() < size) {
    throw InputError(StrFormat("it is cut off: it ends after {} bytes", position_));
  }
  return bytes;
}

uint64_t ByteStream::TakeUnsigned(size_t size) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t number = 0;
  const std::string_view bytes = Take(size);
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

void ByteStream::MoveTo(int64_t position) {
  if (position < position_) {
    if (gzrewind(file_.get()) != 0) {
      throw InputError("it must be read twice, so it cannot be a pipe; give the file itself");
    }
    buffer_.clear();
    used_ = 0;
    position_ = 0;
  }
  while (position_ < position) Take(std::min<int64_t>(position - position_, kChunkBytes));
}

void ByteStream::StartChecksum() {
  summing_ = true;
  checksum_ = 0;
}

uint32_t ByteStream::FinishChecksum() {
  summing_ = false;
  return checksum_;
}

}  // namespace recperf::bench
