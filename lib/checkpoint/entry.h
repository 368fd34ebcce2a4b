// All that saving and loading know about a tensor. They move it in bounded parts through `Piece`,
// so a tensor that is not in memory needs only a Piece of its own and a case in MakeEntry.

#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/checkpoint/index.h"

namespace recperf::internal {

// One local shard. Each `part` is in global indices and lies in box().
class Piece {
 public:
  explicit Piece(Box box) : box_(std::move(box)) {}
  Piece(const Piece&) = delete;
  Piece& operator=(const Piece&) = delete;
  virtual ~Piece() = default;

  const Box& box() const { return box_; }

  // A contiguous CPU tensor, which may alias the shard.
  virtual at::Tensor Read(const Box& part) const = 0;
  // `values` is on the CPU, may have another dtype, and is valid only during the call.
  virtual void Write(const Box& part, const at::Tensor& values) const = 0;

 private:
  Box box_;
};

struct Entry {
  at::ScalarType dtype;
  // Absent for a LocalShardsWrapper.
  std::optional<std::vector<int64_t>> global_size;
  std::optional<KeysRecord> keys;
  std::vector<std::unique_ptr<Piece>> pieces;
  // Of a table with unbounded ids (listed_rows.h). To save, it has one piece, whose place the ranks
  // have yet to agree on.
  bool listed = false;
  bool loads_last = false;
};

// Both throw InputError for a tensor that has no data or is not strided.
void CheckSupported(const std::string& name, const at::Tensor& tensor);
Entry MakeEntry(const std::string& name, const at::Tensor& tensor);

// For a plain tensor that is one shard of a larger one.
Entry EntryOfShard(const at::Tensor& shard, const Box& box);

// The part of `tensor`, which lies at `box`, that lies at `part`.
at::Tensor Narrow(const at::Tensor& tensor, const Box& box, const Box& part);

// To and from the names of safetensors. Both throw InputError if the other side has no such type.
std::string DtypeName(const std::string& name, at::ScalarType dtype);
at::ScalarType DtypeNamed(const std::string& name, const std::string& dtype);

}  // namespace recperf::internal
