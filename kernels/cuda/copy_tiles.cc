#include "kernels/cuda/copy_tiles.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

namespace recperf::kernels::cuda {
namespace {

constexpr int64_t kWidestUnit = 16;

template <class T>
void Append(std::vector<std::byte>& bytes, std::span<const T> values) {
  const auto more = std::as_bytes(values);
  bytes.insert(bytes.end(), more.begin(), more.end());
}

// Of the widest unit.
int UnitShift(const std::byte* src, const std::byte* dst, int64_t sizes) {
  return std::countr_zero(kWidestUnit | sizes | reinterpret_cast<uintptr_t>(src) |
                          reinterpret_cast<uintptr_t>(dst));
}

class Tiler {
 public:
  explicit Tiler(int64_t expected_copies) { copies_.reserve(expected_copies); }

  void AddContiguous(const std::byte* src, std::byte* dst, int64_t bytes) {
    const auto add = [&](int64_t from, int64_t to) {
      for (int64_t size = 0; from < to; from += size) {
        size = std::min(to - from, kMostUnits);
        const int64_t units = size >> UnitShift(src + from, dst + from, size);
        Push(src + from, dst + from, CeilDiv(units, kTileUnits), size);
      }
    };
    // An odd length or a shared misalignment must not narrow the loads of a long run. For a short
    // one, two more entries would cost more.
    if (bytes <= 8 * kTileUnits) return add(0, bytes);
    const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(dst) % kWidestUnit);
    const int64_t tail = bytes - (bytes - head) % kWidestUnit;
    add(0, head);
    add(head, tail);
    add(tail, bytes);
  }

  void AddStrided(const CopyDesc& copy, std::span<const CopyDim> dims) {
    int64_t sizes = copy.run_bytes;
    for (const CopyDim& dim : dims) sizes |= dim.src_stride | dim.dst_stride;
    const int unit = 1 << UnitShift(copy.src, copy.dst, sizes);
    dims_.clear();
    if (copy.run_bytes > unit) dims_.push_back({copy.run_bytes / unit, unit, unit});
    dims_.insert(dims_.end(), dims.begin(), dims.end());
    AddInParts(copy.src, copy.dst, unit);
  }

  void Finish(TiledCopies& tiled) {
    tiled.num_copies = std::ssize(copies_);
    if (copies_.empty()) return;
    // About two copies are left to choose from, unless their sizes are very uneven.
    const uint32_t shift = std::bit_width(2 * uint64_t{tiles_} / (copies_.size() + 1));
    std::vector<uint32_t> index(((uint64_t{tiles_} - 1) >> shift) + 2);
    for (uint32_t i = 0, copy = 0; i < index.size(); ++i) {
      while (copy + 1 < copies_.size() && copies_[copy].end <= uint64_t{i} << shift) ++copy;
      index[i] = copy;
    }
    const size_t shapes_start = copies_.size() * sizeof(TiledCopy);
    for (TiledCopy& copy : copies_) {
      if (copy.size <= 0) copy.size -= static_cast<int32_t>(shapes_start);
    }
    tiled.index = {static_cast<uint32_t>(shapes_start + shapes_.size()), shift, tiles_};
    tiled.table.reserve(tiled.index.offset + index.size() * sizeof(uint32_t));
    Append<TiledCopy>(tiled.table, copies_);
    Append<std::byte>(tiled.table, shapes_);
    Append<uint32_t>(tiled.table, index);
  }

 private:
  void Push(const std::byte* src, std::byte* dst, int64_t tiles, int64_t size) {
    tiles_ += static_cast<uint32_t>(tiles);
    copies_.push_back({src, dst, tiles_, static_cast<int32_t>(size)});
  }

  // Halves the longest of dims_ until the parts are small enough.
  void AddInParts(const std::byte* src, std::byte* dst, int unit) {
    int64_t units = 1;
    for (const CopyDim& dim : dims_) units *= dim.size;
    if (units <= kMostUnits) return AddShaped(src, dst, unit, units);
    CopyDim& longest = *std::ranges::max_element(dims_, {}, &CopyDim::size);
    const int64_t whole = longest.size;
    const int64_t half = longest.size = whole / 2;
    AddInParts(src, dst, unit);
    longest.size = whole - half;
    AddInParts(src + half * longest.src_stride, dst + half * longest.dst_stride, unit);
    longest.size = whole;
  }

  void AddShaped(const std::byte* src, std::byte* dst, int unit, int64_t units) {
    // Neighbours often have one shape, and share it.
    if (unit != last_unit_ || dims_ != last_dims_) {
      last_unit_ = unit;
      last_dims_ = dims_;
      last_offset_ = std::ssize(shapes_);
      last_tiles_ = AppendShape(unit, units);
    }
    Push(src, dst, last_tiles_, -last_offset_);
  }

  // Returns its number of tiles.
  int64_t AppendShape(int unit, int64_t units) {
    // With a shorter side, most of a tile would be empty, and the other side's lines stay cached.
    constexpr int64_t kShortestSide = 8;
    const bool transpose = dims_.size() >= 2 && dims_[0].dst_stride == unit &&
                           dims_[1].src_stride == unit &&
                           std::min(dims_[0].size, dims_[1].size) >= kShortestSide;
    const Shape shape{static_cast<uint32_t>(units), static_cast<uint16_t>(dims_.size()),
                      static_cast<uint8_t>(unit), transpose};
    Append<Shape>(shapes_, {&shape, 1});
    int64_t tiles = 1;
    for (size_t d = 0; d < dims_.size(); ++d) {
      const CopyDim& dim = dims_[d];
      const int64_t size = !transpose || d > 1
                               ? dim.size
                               : CeilDiv(dim.size, d == 0 ? kTileRows : TileColumns(unit));
      const Axis axis{dim.src_stride, dim.dst_stride, Divisor(size),
                      static_cast<uint32_t>(dim.size)};
      Append<Axis>(shapes_, {&axis, 1});
      tiles *= size;
    }
    return transpose ? tiles : CeilDiv(units, kTileUnits);
  }

  std::vector<TiledCopy> copies_;  // until Finish, offsets count from the first shape
  std::vector<std::byte> shapes_;
  uint32_t tiles_ = 0;
  std::vector<CopyDim> dims_;  // of the copy at hand, in units
  std::vector<CopyDim> last_dims_;
  int last_unit_ = 0;
  int64_t last_offset_ = 0;
  int64_t last_tiles_ = 0;
};

}  // namespace

Divisor::Divisor(int64_t value)
    : value_(static_cast<uint32_t>(value)),
      shift_(std::bit_width(value_ - 1)),
      factor_(static_cast<uint32_t>((((uint64_t{1} << shift_) - value_) << 32) / value_ + 1)) {}

TiledCopies TileCopies(const CopyList& list, bool between_gpus) {
  TiledCopies tiled;
  Tiler tiler(list.num_descs);
  for (const CopyDesc& copy : std::span(list.descs, list.num_descs)) {
    if (copy.num_dims > 0) {
      tiler.AddStrided(copy, std::span(list.dims + copy.first_dim, copy.num_dims));
    } else if (between_gpus && copy.run_bytes >= kEngineBytes) {
      tiled.for_engine.push_back(copy);
    } else {
      tiler.AddContiguous(copy.src, copy.dst, copy.run_bytes);
    }
  }
  tiler.Finish(tiled);
  return tiled;
}

}  // namespace recperf::kernels::cuda
