// A dense tensor whose `key_dim` is cut into named blocks, as TorchRec's KeyedTensor.
//
//   KeyedTensor kt({"user", "item"}, {16, 32}, at::randn({512, 48}));
//   KeyedTensor hidden(at::relu(kt * 2));  // any ATen op; the keys stay where they are still true
//   at::Tensor item = hidden["item"];      // a [512, 32] view
//
// It is an at::Tensor with the storage, sizes and autograd state of its values, and threads may
// share it as they may share those. docs/wrappers.md says which ops keep the keys. Every failure
// throws c10::Error.

#pragma once

#include <ATen/core/Tensor.h>

#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/wrappers/key_layout.h"

namespace recperf {

// Tensors with names, in order.
using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

class KeyedTensor : public at::Tensor {
 public:
  // Wraps `values` without a copy. Fails unless `values` is a plain strided tensor, key_dim is in
  // range (negative counts from the end) and the lengths sum to values.size(key_dim).
  KeyedTensor(std::vector<std::string> keys, std::vector<int64_t> length_per_key, at::Tensor values,
              int64_t key_dim = 1);
  // The same, at a cost that does not depend on the number of keys.
  KeyedTensor(const KeyLayout& layout, at::Tensor values, int64_t key_dim = 1);

  // Gives the result of an ATen op its type back. Fails unless Is(tensor).
  explicit KeyedTensor(at::Tensor tensor);
  static bool Is(const at::Tensor& tensor);

  // Joins one tensor per key along key_dim. Differentiable.
  static KeyedTensor FromTensorList(std::vector<std::string> keys, at::TensorList tensors,
                                    int64_t key_dim = 1);

  const KeyLayout& key_layout() const;
  const std::vector<std::string>& keys() const { return key_layout().keys(); }
  const std::vector<int64_t>& length_per_key() const { return key_layout().length_per_key(); }
  const std::vector<int64_t>& offset_per_key() const { return key_layout().offset_per_key(); }
  // Never negative.
  int64_t key_dim() const;

  // The plain tensor. After an in-place change of its shape or storage, ops on the wrapper fail.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): ATen's is for sparse tensors.
  at::Tensor values() const;

  // at::Tensor's own miss an in-place op on the values or a view of them, until the next use of the
  // wrapper. NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  bool is_leaf() const { return values().is_leaf(); }
  decltype(auto) grad_fn() const { return values().grad_fn(); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  // A plain view of the key's block. Fails on an unknown key.
  at::Tensor operator[](std::string_view key) const;
  using at::Tensor::operator[];

  // The views of all keys, in order.
  NamedTensors ToDict() const;
};

// Prints the keys, then the values.
std::ostream& operator<<(std::ostream& out, const KeyedTensor& tensor);

}  // namespace recperf
