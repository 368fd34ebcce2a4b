#include "lib/wrappers/regroup.h"

#include <ATen/ATen.h>

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "lib/core/nvtx.h"
#include "lib/core/text.h"
#include "lib/wrappers/internal/keyed_impl.h"
#include "lib/wrappers/internal/regrouping.h"

namespace recperf {
namespace {

using internal::KeyedImpl;
using internal::Regrouping;

KeyedImpl& InputAt(at::TensorList inputs, size_t i) {
  KeyedImpl* impl = internal::AsKeyed(inputs[i]);
  TORCH_CHECK(impl != nullptr, "regroup: input ", i, " is ", internal::KindOf(inputs[i]),
              ", not a KeyedTensor");
  return *impl;
}

// Finds the input that has a key, and the key's position in it.
class KeyFinder {
 public:
  explicit KeyFinder(const std::vector<KeyLayout>& layouts) : layouts_(layouts) {
    // Each layout has an index already, and asking a few is cheaper than making one of all.
    constexpr size_t kFewInputs = 8;
    if (layouts.size() <= kFewInputs) return;
    for (size_t i = 0; i < layouts.size(); ++i) {
      for (const std::string& key : layouts[i].keys()) {
        holders_.try_emplace(key, i, i).first->second.second = i;
      }
    }
  }

  std::pair<size_t, size_t> Locate(const std::string& key) const {
    const auto known = holders_.find(key);
    const auto [first, last] =
        known != holders_.end() ? known->second : std::pair<size_t, size_t>(0, layouts_.size() - 1);
    std::optional<std::pair<size_t, size_t>> found;
    for (size_t i = first; i <= last; ++i) {
      const std::optional<size_t> position = layouts_[i].Find(key);
      if (!position) continue;
      TORCH_CHECK(!found, "regroup: inputs ", found->first, " and ", i, " both have key ",
                  Quoted(key));
      found = {i, *position};
    }
    TORCH_CHECK(found, "regroup: no input has key ", Quoted(key));
    return *found;
  }

 private:
  const std::vector<KeyLayout>& layouts_;
  std::unordered_map<std::string_view, std::pair<size_t, size_t>> holders_;  // the first and last
};

// Neighbours in an input that stay neighbours are copied as one.
void Append(std::vector<Regrouping::Run>& runs, const Regrouping::Run& run) {
  if (run.length == 0) return;
  if (!runs.empty()) {
    Regrouping::Run& last = runs.back();
    if (last.input == run.input && last.group == run.group && last.repeat == run.repeat &&
        last.input_offset + last.length == run.input_offset) {
      last.length += run.length;
      return;
    }
  }
  runs.push_back(run);
}

std::vector<at::Tensor> CheckedValues(const Regrouping& plan, at::TensorList inputs) {
  TORCH_CHECK(inputs.size() == plan.layouts.size(), "regroup: the plan is for ",
              plan.layouts.size(), " inputs, not ", inputs.size());
  std::vector<at::Tensor> values;
  values.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    KeyedImpl& input = InputAt(inputs, i);
    TORCH_CHECK(input.key_layout() == plan.layouts[i] && input.key_dim() == plan.key_dim,
                "regroup: input ", i, " has the key layout ", input.key_layout().ToString(),
                " on dimension ", input.key_dim(), ", but the plan is for ",
                plan.layouts[i].ToString(), " on dimension ", plan.key_dim);
    at::DimVector size(input.sizes());
    size[plan.key_dim] = inputs[0].size(plan.key_dim);
    TORCH_CHECK(inputs[0].sizes() == at::IntArrayRef(size) && input.device() == inputs[0].device(),
                "regroup: off the key dimension, input ", i, " (", input.sizes(), " on ",
                input.device(), ") differs from input 0 (", inputs[0].sizes(), " on ",
                inputs[0].device(), ")");
    values.push_back(input.Values());
  }
  return values;
}

}  // namespace

RegroupPlan::RegroupPlan(at::TensorList inputs, const KeyGroups& groups) {
  RECPERF_RANGE("wrappers/regroup/plan");
  TORCH_CHECK(!inputs.empty(), "regroup needs at least one KeyedTensor");
  auto plan = std::make_shared<Regrouping>();
  plan->key_dim = InputAt(inputs, 0).key_dim();
  std::vector<std::vector<bool>> used;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const KeyedImpl& input = InputAt(inputs, i);
    TORCH_CHECK(input.key_dim() == plan->key_dim, "regroup: input ", i, " has key_dim ",
                input.key_dim(), ", but input 0 has ", plan->key_dim);
    plan->layouts.push_back(input.key_layout());
    plan->unused_length.push_back(input.key_layout().total_length());
    used.emplace_back(input.key_layout().keys().size(), false);
  }
  const KeyFinder finder(plan->layouts);
  c10::SmallVector<size_t, 8> last_group(inputs.size(), groups.size());
  for (const std::vector<std::string>& keys : groups) {
    Regrouping::Group group;
    for (const std::string& key : keys) {
      const auto [input, position] = finder.Locate(key);
      const KeyLayout& layout = plan->layouts[input];
      const int64_t length = layout.length_per_key()[position];
      const bool repeat = used[input][position];
      Append(plan->runs, {input, plan->groups.size(), layout.offset_per_key()[position],
                          group.length, length, repeat});
      if (!repeat) plan->unused_length[input] -= length;
      used[input][position] = true;
      group.length += length;
      if (std::exchange(last_group[input], plan->groups.size()) != plan->groups.size()) {
        group.inputs.push_back(input);
      }
    }
    if (group.inputs.empty()) group.inputs.push_back(0);
    plan->groups.push_back(std::move(group));
  }
  regrouping_ = std::move(plan);
}

std::vector<at::Tensor> RegroupPlan::Run(at::TensorList inputs,
                                         std::optional<at::ScalarType> dtype) const {
  RECPERF_RANGE("wrappers/regroup/run");
  return internal::RunRegrouping(regrouping_, CheckedValues(*regrouping_, inputs), dtype);
}

std::vector<at::Tensor> Regroup(at::TensorList inputs, const KeyGroups& groups,
                                std::optional<at::ScalarType> dtype) {
  return RegroupPlan(inputs, groups).Run(inputs, dtype);
}

NamedTensors RegroupAsDict(at::TensorList inputs, const KeyGroups& groups,
                           const std::vector<std::string>& names,
                           std::optional<at::ScalarType> dtype) {
  TORCH_CHECK(names.size() == groups.size(), "regroup: there are ", groups.size(), " groups but ",
              names.size(), " names");
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : names) {
    TORCH_CHECK(seen.insert(name).second, "regroup: the name ", Quoted(name), " is repeated");
  }
  std::vector<at::Tensor> tensors = Regroup(inputs, groups, dtype);
  NamedTensors named;
  named.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) named.emplace_back(names[i], std::move(tensors[i]));
  return named;
}

}  // namespace recperf
