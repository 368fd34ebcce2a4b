#include "lib/tbe/keyed_tbe.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <unordered_map>

#include "lib/copy/copy_plan.h"
#include "lib/core/nvtx.h"
#include "lib/core/text.h"

namespace recperf {
namespace {

KeyLayout OutputLayout(const TbeConfig& config, const std::vector<std::string>& features) {
  const std::vector<int64_t>& tables = config.feature_table_map;
  TORCH_CHECK(features.size() == tables.size(), "KeyedTbe: the TBE has ", tables.size(),
              " features, but ", features.size(), " names are given");
  TORCH_CHECK(std::ranges::is_sorted(tables),
              "KeyedTbe: feature_table_map must be in table order, as the output's blocks are");
  TORCH_CHECK(config.tables[0].pooling != Pooling::kNone,
              "KeyedTbe: a KeyedTensor has one row per sample, so the tables must pool");
  std::unordered_map<std::string_view, int> uses;
  for (const std::string& feature : features) ++uses[feature];
  std::vector<std::string> keys;
  std::vector<int64_t> widths;
  for (size_t f = 0; f < features.size(); ++f) {
    const TableConfig& table = config.tables[tables[f]];
    const bool shared = uses[features[f]] > 1;
    TORCH_CHECK(!shared || !table.name.empty(), "KeyedTbe: ", TableLabel(config, tables[f]),
                " shares a feature, so it needs a name");
    keys.push_back(shared ? features[f] + "@" + table.name : features[f]);
    widths.push_back(table.dim);
  }
  return {std::move(keys), std::move(widths)};
}

// The arguments of Tbe::Forward.
struct LookupArguments {
  at::Tensor indices;
  at::Tensor offsets;
  at::Tensor weights;
};

LookupArguments InFeatureOrder(const KeyedJaggedTensor& batch,
                               const std::vector<std::string>& features, bool with_weights) {
  batch.CheckSizes();
  const at::Tensor weights = with_weights ? batch.weights().value_or(at::Tensor()) : at::Tensor();
  if (batch.keys() == features) return {batch.values(), batch.offsets(), weights};

  RECPERF_RANGE("tbe/reorder_features");
  const KeyLayout& layout = batch.key_layout();
  std::vector<size_t> positions;
  int64_t total = 0;
  for (const std::string& feature : features) {
    const std::optional<size_t> position = layout.Find(feature);
    TORCH_CHECK(position, "KeyedTbe: the batch ", layout.ToString(), " lacks feature ",
                Quoted(feature));
    positions.push_back(*position);
    total += layout.length_per_key()[*position];
  }
  const at::Tensor offsets = batch.offsets().cpu().contiguous();
  // The copy plan records no graph.
  const bool by_cat = weights.defined() && weights.requires_grad() && at::GradMode::is_enabled();
  std::vector<at::Tensor> weight_parts;

  const int64_t bags = batch.batch_size();
  LookupArguments out{batch.values().new_empty({total}),
                      at::empty({std::ssize(features) * bags + 1}, at::kLong),
                      weights.defined() && !by_cat ? weights.new_empty({total}) : at::Tensor()};
  auto* offset = out.offsets.mutable_data_ptr<int64_t>();
  *offset = 0;
  CopyPlan copies(2 * features.size());
  for (const size_t position : positions) {
    const int64_t* from = offsets.const_data_ptr<int64_t>() + position * bags;
    const int64_t start = *offset;
    for (int64_t b = 1; b <= bags; ++b) *++offset = start + from[b] - from[0];
    const auto copy = [&](const at::Tensor& to, const at::Tensor& all) {
      copies.AddBox(to, start, all, layout.offset_per_key()[position] * all.stride(0),
                    {layout.length_per_key()[position]});
    };
    copy(out.indices, batch.values());
    if (by_cat) {
      weight_parts.push_back(
          weights.narrow(0, layout.offset_per_key()[position], layout.length_per_key()[position]));
    } else if (weights.defined()) {
      copy(out.weights, weights);
    }
  }
  copies.Run();
  if (by_cat) out.weights = at::cat(weight_parts);
  return out;
}

LookupArguments WeightedBags(const TbeConfig& config, const KeyedJaggedTensor& batch,
                             const std::vector<std::string>& features) {
  for (int64_t t = 0; batch.weights() && t < std::ssize(config.tables); ++t) {
    TORCH_CHECK(config.tables[t].pooling != Pooling::kMean, "KeyedTbe: the batch has weights, but ",
                TableLabel(config, t), " pools by mean");
  }
  return InFeatureOrder(batch, features, /*with_weights=*/true);
}

}  // namespace

KeyedTbe::KeyedTbe(Tbe& tbe, std::vector<std::string> features)
    : tbe_(tbe),
      features_(std::move(features)),
      output_layout_(OutputLayout(tbe.config(), features_)) {}

void KeyedTbe::Prefetch(const KeyedJaggedTensor& batch) {
  const LookupArguments bags = InFeatureOrder(batch, features_, /*with_weights=*/false);
  tbe_.Prefetch(bags.indices, bags.offsets);
}

void KeyedTbe::Announce(const KeyedJaggedTensor& batch) {
  const LookupArguments bags = InFeatureOrder(batch, features_, /*with_weights=*/false);
  tbe_.Announce(bags.indices, bags.offsets);
}

KeyedTensor KeyedTbe::Forward(const KeyedJaggedTensor& batch) {
  const LookupArguments bags = WeightedBags(tbe_.config(), batch, features_);
  return {output_layout_, tbe_.Forward(bags.indices, bags.offsets, bags.weights)};
}

KeyedTensor KeyedTbe::Lookup(const KeyedJaggedTensor& batch) {
  const LookupArguments bags = WeightedBags(tbe_.config(), batch, features_);
  return {output_layout_, tbe_.Lookup(bags.indices, bags.offsets, bags.weights)};
}

void KeyedTbe::Backward(const at::Tensor& grad_output) {
  if (!KeyedTensor::Is(grad_output)) return tbe_.Backward(grad_output);
  const KeyedTensor grad(grad_output);
  TORCH_CHECK(grad.key_layout() == output_layout_ && grad.key_dim() == 1,
              "KeyedTbe: the gradient has the key layout ", grad.key_layout().ToString(),
              " on dimension ", grad.key_dim(), ", but the output has ", output_layout_.ToString(),
              " on dimension 1");
  tbe_.Backward(grad.values());
}

}  // namespace recperf
