#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/checkpoint/checkpoint.h"
#include "lib/wrappers/keyed_jagged_tensor.h"
#include "lib/wrappers/keyed_tensor.h"
#include "lib/wrappers/local_shards_wrapper.h"
#include "lib/wrappers/regroup.h"
#include "lib/wrappers/sharded_tensor.h"
#include "tests/lib/ranges/recorder.h"

namespace recperf {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsSupersetOf;

// The ranges of one call, with "wrappers/" left out.
template <class Call>
std::vector<std::string> RangesOf(const Call& call) {
  TakeRanges();
  call();
  std::vector<std::string> ranges = TakeRanges();
  constexpr std::string_view kPrefix = "wrappers/";
  for (std::string& range : ranges) {
    for (size_t at = 0; (at = range.find(kPrefix)) != std::string::npos;) {
      range.erase(at, kPrefix.size());
    }
  }
  return ranges;
}

KeyedTensor Keyed(const at::Tensor& values = at::ones({4, 8})) {
  return {{"a", "b"}, {3, 5}, values};
}

LocalShardsWrapper Shards() { return {{at::ones({4, 8}), at::ones({4, 8})}, {{0, 0}, {0, 8}}}; }

TEST(WrappersRanges, KeyedTensor) {
  const KeyedTensor kt = Keyed();
  EXPECT_THAT(RangesOf([] { Keyed(); }), ElementsAre("keyed/construct"));
  EXPECT_THAT(RangesOf([&] { kt["a"]; }), ElementsAre("keyed/get"));
  EXPECT_THAT(RangesOf([&] { kt.ToDict(); }), ElementsAre("keyed/to_dict"));
  EXPECT_THAT(RangesOf([&] { KeyedTensor::FromTensorList({"a"}, {kt.values()}); }),
              ElementsAre("keyed/from_tensor_list > keyed/construct", "keyed/from_tensor_list"));
  EXPECT_THAT(RangesOf([&] { at::relu(kt); }), ElementsAre("keyed/op"));
  EXPECT_THAT(RangesOf([&] { kt.add_(kt); }), ElementsAre("keyed/op"));
  EXPECT_THAT(RangesOf([&] { at::cumsum(kt, 0); }), ElementsAre("keyed/fallback"));
}

TEST(WrappersRanges, JaggedTensor) {
  const auto make = [] {
    return KeyedJaggedTensor({"a", "b"}, at::tensor({7, 8, 9}), at::tensor({1, 2, 0, 0}));
  };
  EXPECT_THAT(RangesOf(make), ElementsAre("jagged/offsets=4"));
  const KeyedJaggedTensor kjt = make();
  EXPECT_THAT(RangesOf([&] { kjt["a"]; }), ElementsAre("jagged/get"));
}

TEST(WrappersRanges, Regroup) {
  const KeyedTensor kt = Keyed();
  EXPECT_THAT(RangesOf([&] { Regroup({kt}, {{"b"}}); }),
              ElementsAre("regroup/plan", "regroup/run > launch/copy=80", "regroup/run"));
  const at::Tensor loss = Regroup({Keyed(at::ones({4, 8}).requires_grad_())}, {{"b"}})[0].sum();
  EXPECT_THAT(RangesOf([&] { loss.backward(); }), Contains("regroup/backward"));
}

TEST(WrappersRanges, Shards) {
  const LocalShardsWrapper w = Shards();
  const LocalShardsWrapper other = Shards();
  EXPECT_THAT(RangesOf(Shards), ElementsAre("shards/construct"));
  EXPECT_THAT(RangesOf([&] { at::empty_like(w); }), ElementsAre("shards/empty_like"));
  EXPECT_THAT(RangesOf([&] { at::zeros_like(w); }), ElementsAre("shards/zeros_like"));
  EXPECT_THAT(RangesOf([&] { w.clone(); }),
              ElementsAre("shards/clone > launch/copy=256", "shards/clone"));
  EXPECT_THAT(RangesOf([&] { w.copy_(other); }),
              ElementsAre("shards/copy_ > launch/copy=256", "shards/copy_"));
  EXPECT_THAT(RangesOf([&] { w.normal_(); }), ElementsAre("shards/fallback"));
  const ShardingPlan plan({.sharding = Sharding::kRowWise, .rows = 4, .cols = 8, .world_size = 2});
  EXPECT_THAT(RangesOf([&] { ShardedTensor::Empty(plan, 0, at::kFloat); }),
              ElementsAre("sharded/empty > sharded/construct", "sharded/empty"));
}

TEST(WrappersRanges, Checkpoints) {
  const std::string folder = ::testing::TempDir() + "checkpoint";
  const StateDict state = {{"table", Shards()}};
  EXPECT_THAT(RangesOf([&] { SaveCheckpointAsync(folder, state).get(); }),
              IsSupersetOf({"checkpoint/stage > shards/copy_ > launch/copy=256",
                            "recperf-save: checkpoint/save > checkpoint/commit",
                            "recperf-save: checkpoint/save > checkpoint/write > "
                            "checkpoint/write_slab=128"}));
  EXPECT_THAT(ThreadNames(), Contains("recperf-save"));
  EXPECT_THAT(RangesOf([&] { LoadCheckpoint(folder, state); }),
              Contains("checkpoint/load > checkpoint/read > checkpoint/read_slab=128"));
}

}  // namespace
}  // namespace recperf
