// A batch of variable-length id lists for each of several features, as TorchRec's
// KeyedJaggedTensor. It is the input of an embedding lookup, not a tensor itself.
//
//   // "user": [7], [8, 9].  "item": [], [3].
//   KeyedJaggedTensor kjt({"user", "item"}, at::tensor({7, 8, 9, 3}), at::tensor({1, 2, 0, 1}));
//
// It shares the tensors that it is given; do not change their lengths afterwards. It is immutable,
// so threads may share it. Every failure throws c10::Error.

#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/wrappers/key_layout.h"

namespace recperf {

// The bags of one key. `offsets` starts at 0.
struct JaggedTensor {
  at::Tensor values;
  at::Tensor lengths;
  at::Tensor offsets;
  std::optional<at::Tensor> weights;
};

class KeyedJaggedTensor {
 public:
  // All tensors are 1-D and on one device. `lengths` is int32 or int64 and key-major: bag b of key
  // f is entry f * batch_size + b. Fails unless the keys are unique, their number divides that of
  // the lengths, the lengths are >= 0 and sum to the number of values, and each value has a weight
  // if any has.
  KeyedJaggedTensor(std::vector<std::string> keys, at::Tensor values, at::Tensor lengths,
                    std::optional<at::Tensor> weights = std::nullopt);

  // The same from offsets: 0, then the running sum of all lengths. They do not restart at each key.
  static KeyedJaggedTensor FromOffsets(std::vector<std::string> keys, at::Tensor values,
                                       const at::Tensor& offsets,
                                       std::optional<at::Tensor> weights = std::nullopt);

  // The keys, and how `values` is divided among them.
  const KeyLayout& key_layout() const { return layout_; }
  const std::vector<std::string>& keys() const { return layout_.keys(); }
  const std::vector<int64_t>& length_per_key() const { return layout_.length_per_key(); }
  const std::vector<int64_t>& offset_per_key() const { return layout_.offset_per_key(); }

  // Bags per key (TorchRec's `stride`); 0 with no keys.
  int64_t batch_size() const { return batch_size_; }

  const at::Tensor& values() const { return values_; }
  const at::Tensor& lengths() const { return lengths_; }
  // int64, one more than the lengths.
  const at::Tensor& offsets() const { return offsets_; }
  const std::optional<at::Tensor>& weights() const { return weights_; }

  // Fails if one of the tensors has since been given another size in place.
  void CheckSizes() const;

  // Views of the key's values, lengths and weights. Fails on an unknown key.
  JaggedTensor operator[](std::string_view key) const;

  // The views of all keys, in order.
  std::vector<std::pair<std::string, JaggedTensor>> ToDict() const;

 private:
  at::Tensor values_;
  at::Tensor lengths_;
  std::optional<at::Tensor> weights_;
  int64_t batch_size_;
  at::Tensor offsets_;
  KeyLayout layout_;
};

}  // namespace recperf
