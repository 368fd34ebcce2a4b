// Lookup by feature name in a dense or SSD TBE, as TorchRec's EmbeddingBagCollection.
//
//   DenseTbe tbe({.tables = {users, items}, .feature_table_map = {0, 1, 1}});
//   KeyedTbe lookup(tbe, {"user", "viewed", "bought"});
//   KeyedTensor pooled = lookup.Lookup(batch);
//   Loss(pooled).backward();
//
// Use it from one thread at a time. Bad arguments throw c10::Error and change nothing.

#pragma once

#include <string>
#include <vector>

#include "lib/tbe/tbe.h"
#include "lib/wrappers/keyed_jagged_tensor.h"
#include "lib/wrappers/keyed_tensor.h"

namespace recperf {

class KeyedTbe {
 public:
  // `features` names each entry of the TBE's feature_table_map, which must be in table order.
  // Tables that share a feature need names. REQUIRES: `tbe` outlives this object.
  KeyedTbe(Tbe& tbe, std::vector<std::string> features);

  // One block per feature, as wide as its table. Its key is the feature's name, or "feature@table"
  // in every table that shares the feature with another.
  const KeyLayout& output_layout() const { return output_layout_; }

  // As the Tbe's.
  void Prefetch(const KeyedJaggedTensor& batch);
  void Announce(const KeyedJaggedTensor& batch);

  // Returns [batch size, total width], outside autograd. The batch's keys may come in any
  // order, and unused ones are ignored. Fails on a missing feature, an id outside its table, or a
  // batch with weights if a table pools by mean.
  KeyedTensor Forward(const KeyedJaggedTensor& batch);

  // The same inside autograd, as Tbe::Lookup.
  KeyedTensor Lookup(const KeyedJaggedTensor& batch);

  // As Tbe::Backward. The gradient is plain, or has the keys of the output.
  void Backward(const at::Tensor& grad_output);

 private:
  Tbe& tbe_;
  std::vector<std::string> features_;
  KeyLayout output_layout_;
};

}  // namespace recperf
