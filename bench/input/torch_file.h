// Finds the integer tensors in a file of torch.save, in its zip or its legacy format. It only ever
// reads forwards, so the file may be gzip and larger than memory. Throws as ByteStream does.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "bench/input/byte_stream.h"

namespace recperf::bench {

// Contiguous, of int32 or int64.
struct SavedTensor {
  std::string name;  // its key, if the file holds a dict
  std::vector<int64_t> shape;
  int64_t elements = 1;
  int64_t element_bytes = 0;
  std::string storage;
  int64_t first = 0;  // element of the storage
};

class TorchFile {
 public:
  // By a file's first kibibyte.
  static bool Recognizes(std::string_view start);

  // Reads the list of tensors: one, or a tuple, list or dict of them. `stream` is at the file's
  // start, and must outlive this object.
  explicit TorchFile(ByteStream& stream);

  const std::vector<SavedTensor>& tensors() const { return tensors_; }

  // Reads on to the file's end, which shows that it is whole. It calls `visit` at the start of each
  // storage; `visit` may read on within that storage. REQUIRES: called once.
  void Scan(const std::function<void(const std::string& storage)>& visit);

  // Moves to an element of a tensor. REQUIRES: Scan has come to its storage.
  void MoveTo(const SavedTensor& tensor, int64_t element);

 private:
  struct Storage {
    int64_t bytes = 0;
    int64_t position = -1;
  };

  void ReadTensors();
  void PassStorage(const std::string& key, const std::function<void(const std::string&)>& visit);
  void ScanZip(const std::function<void(const std::string&)>& visit);
  void ScanLegacy(const std::function<void(const std::string&)>& visit);

  ByteStream& stream_;
  bool zip_;
  std::vector<SavedTensor> tensors_;
  std::map<std::string, Storage> storages_;
};

}  // namespace recperf::bench
