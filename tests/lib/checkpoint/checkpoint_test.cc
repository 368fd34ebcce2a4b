// What is saved comes back, under any plan. checkpoint_faults_test.cc has what can go wrong.

#include "tests/lib/checkpoint/checkpoint_util.h"

namespace recperf::test {
namespace {

using enum Sharding;

class CheckpointTest : public testing::Test {
 protected:
  const fs::path folder = NewFolder() / "run" / "last";
};

RC_GTEST_PROP(CheckpointProperty, LoadsUnderAnyOtherPlan, ()) {
  const fs::path folder = NewFolder();
  const at::Tensor table = Iota({Pick(1, 12), Pick(1, 24)});
  const ShardingOptions from = AnySharding(table.size(0), table.size(1));
  std::vector<StateDict> states(from.world_size);
  for (int64_t rank = 0; rank < from.world_size; ++rank) {
    states[rank]["t"] = Scatter(table, ShardingPlan(from), rank);
  }
  RC_ASSERT(SaveOnRanks(folder, states) == std::vector<std::string>(from.world_size));
  const ShardingOptions to = AnySharding(table.size(0), table.size(1));
  for (int64_t rank = 0; rank < to.world_size; ++rank) {
    const ShardedTensor loaded = Scatter(-table - 1, ShardingPlan(to), rank);
    LoadCheckpoint(folder, {{"t", loaded}});
    RC_ASSERT(static_cast<bool>(HoldsPartsOf(loaded, table)));
  }
  RC_ASSERT(LoadWhole(folder, table.sizes()).equal(table));
  fs::remove_all(folder);
}

TEST_F(CheckpointTest, LoadsAnyBoxOfTensorsLargerThanItsBuffers) {
  at::manual_seed(1);
  for (const Ints& size : {Ints{300001}, Ints{2500, 131}, Ints{3, 100003}, Ints{4, 70, 1001}}) {
    const at::Tensor table = Iota(size);
    SaveCheckpoint(folder, {{"t", table}});
    EXPECT_TRUE(LoadWhole(folder, size).equal(table)) << at::IntArrayRef(size);
    for (int trial = 0; trial < 20; ++trial) {
      Box box;
      for (const int64_t extent : size) {
        box.offset.push_back(at::randint(extent, {}).item<int64_t>());
        box.size.push_back(1 + at::randint(extent - box.offset.back(), {}).item<int64_t>());
      }
      const at::Tensor part = at::zeros(box.size);
      LoadCheckpoint(folder, {{"t", LocalShardsWrapper({part}, {box.offset})}});
      EXPECT_TRUE(part.equal(Cut(table, box))) << at::IntArrayRef(size) << trial;
    }
  }
}

TEST_F(CheckpointTest, ARankReadsOnlyWhatItNeeds) {
  // A row is one block. Of three ranks, the middle one has the last row of the first saved shard
  // and the first row of the second.
  const at::Tensor table = Iota({6, 4096});
  EXPECT_SAVES(folder, RowWise(table, 2), {.step = 7});
  const std::vector<StateDict> states = RowWise(at::zeros_like(table), 3);
  const LoadResult result = LoadCheckpoint(folder, states[1]);
  EXPECT_EQ(result.bytes_read, 2 * 4096 * 4);
  EXPECT_EQ(result.step, 7);
  EXPECT_TRUE(HoldsPartsOf(states[1].at("t"), table));

  const ShardedTensor columns = ShardedTensor::Empty(ShardingPlan({kColumnWise, 6, 4096, 1}), 0);
  EXPECT_EQ(LoadCheckpoint(folder, {{"t", columns}}).bytes_read, table.nbytes());
  fs::remove(DataFiles(folder)[1]);
  LoadCheckpoint(folder, states[0]);
  EXPECT_TRUE(HoldsPartsOf(states[0].at("t"), table));

  SaveCheckpoint(folder, {{"t", Iota({2, 65536})}});
  const LocalShardsWrapper narrow({at::empty({2, 4096})}, {{0, 8192}});
  EXPECT_EQ(LoadCheckpoint(folder, {{"t", narrow}}).bytes_read, 2 * 4096 * 4);
}

TEST_F(CheckpointTest, ATableOnOneRankOrSavedPlainLoadsSharded) {
  const at::Tensor table = Iota({5, 8});
  const ShardingPlan plan({.rows = 5, .cols = 8, .world_size = 2, .ranks = {1}});
  EXPECT_SAVES(folder, {{{"t", Scatter(table, plan, 0)}}, {{"t", Scatter(table, plan, 1)}}});
  EXPECT_EQ(DataFiles(folder).size(), 1);
  EXPECT_TRUE(Same(LoadWhole(folder, {5, 8}), table));
  EXPECT_EQ(LoadCheckpoint(folder, {{"t", ShardedTensor::Empty(plan, 0)}}).bytes_read, 0);

  EXPECT_SAVES(folder, {{}, {{"t", table + 1}}});
  const StateDict part = RowWise(table, 2)[1];
  LoadCheckpoint(folder, part);
  EXPECT_TRUE(HoldsPartsOf(part.at("t"), table + 1));
}

TEST_F(CheckpointTest, ReplicasAreWrittenOnce) {
  const at::Tensor table = Iota({100, 100});
  const ShardingPlan plan({kDataParallel, 100, 100, 2});
  EXPECT_SAVES(folder, {{{"t", Scatter(table, plan, 0)}, {"plain", table}},
                        {{"t", Scatter(table, plan, 1)}, {"plain", table}}});
  ASSERT_EQ(DataFiles(folder).size(), 1);
  EXPECT_LT(fs::file_size(DataFiles(folder)[0]), 2 * table.nbytes() + 1000);
}

TEST_F(CheckpointTest, BareShardsReachAsFarAsTheRanksTogether) {
  const at::Tensor state = Iota({7});
  EXPECT_SAVES(folder, {{{"t", LocalShardsWrapper({}, {})}},
                        {{"t", LocalShardsWrapper({state.slice(0, 3)}, {{3}})}},
                        {{"t", LocalShardsWrapper({state.slice(0, 0, 3)}, {{0}})}}});
  EXPECT_TRUE(Same(LoadWhole(folder, {7}), state));
  EXPECT_EQ(LoadCheckpoint(folder, {{"t", LocalShardsWrapper({}, {})}}).bytes_read, 0);
}

TEST_F(CheckpointTest, KeepsEveryDtypeShapeAndName) {
  StateDict state = {{"scalar", at::full({}, 3.5)},
                     {"empty", at::ones({0, 3})},
                     {"transposed", Iota({3, 5}).t()},
                     {"conjugate", at::complex(Iota({3}), Iota({3}, 5)).conj()},
                     {"", Iota({1})},
                     {"__metadata__", Iota({2})},
                     {"__recperf_xxh64__", Iota({3})},
                     {"../\"é\n@0", Iota({4})}};
  for (const at::ScalarType dtype :
       {at::kBool, at::kByte, at::kChar, at::kShort, at::kInt, at::kLong, at::kHalf, at::kBFloat16,
        at::kDouble, at::kUInt16, at::kUInt32, at::kUInt64, at::kFloat8_e4m3fn, at::kFloat8_e5m2}) {
    state[c10::toString(dtype)] = Iota({3}).to(dtype);
  }
  SaveCheckpoint(folder, state);
  for (const auto& [name, tensor] : state) {
    const at::Tensor loaded = at::full(tensor.sizes(), 9.0, at::kComplexDouble);
    LoadCheckpoint(folder, {{name, loaded}});
    EXPECT_TRUE(Same(loaded, tensor.to(at::kComplexDouble))) << name;
  }
}

TEST_F(CheckpointTest, KeysAreSavedAndChecked) {
  SaveCheckpoint(folder, {{"t", KeyedTensor({"a", "b"}, {1, 2}, Iota({2, 3}))}});
  const KeyedTensor same({"a", "b"}, {1, 2}, at::zeros({2, 3}).requires_grad_());
  LoadCheckpoint(folder, {{"t", same}});
  EXPECT_TRUE(Same(same.values(), Iota({2, 3})));
  EXPECT_TRUE(same.is_leaf());
  EXPECT_TRUE(Same(LoadWhole(folder, {2, 3}), Iota({2, 3})));
  EXPECT_FAILS(LoadCheckpoint(folder, {{"t", KeyedTensor({"a", "c"}, {1, 2}, at::zeros({2, 3}))}}),
               "key 1 is 'c'");
}

TEST_F(CheckpointTest, AnAsyncSaveHasTheValuesOfItsStart) {
  const std::vector<StateDict> states = RowWise(Iota({5, 4}), 2);
  // Rank 0 cannot write before rank 1 arrives.
  std::future<void> first = SaveCheckpointAsync(folder, states[0], {0, 2});
  states[0].at("t").zero_();
  std::future<void> second = SaveCheckpointAsync(folder, states[1], {1, 2});
  first.get();
  second.get();
  EXPECT_TRUE(Same(LoadWhole(folder, {5, 4}), Iota({5, 4})));
  EXPECT_FAILS(SaveCheckpointAsync(folder, states[1]).get(), "hole");
}

TEST_F(CheckpointTest, StagingKeepsEachKind) {
  const at::Tensor x = Iota({2, 4}).requires_grad_();
  const StateDict staged =
      StageStateDict({{"keyed", KeyedTensor({"a"}, {4}, x)},
                      {"local", LocalShardsWrapper({x}, {{0, 0}})},
                      {"none", LocalShardsWrapper({}, {})},
                      {"sharded", ShardedTensor(ShardingPlan({kTableWise, 2, 4, 2}), 1, {})}});
  EXPECT_TRUE(Same(KeyedTensor(staged.at("keyed"))["a"], x));
  EXPECT_FALSE(staged.at("keyed").is_alias_of(x) || staged.at("keyed").requires_grad());
  EXPECT_TRUE(HoldsPartsOf(staged.at("local"), x));
  EXPECT_EQ(ShardedTensor(staged.at("sharded")).sizes(), x.sizes());
}

// The fixture was written by the first release. Never write it again.
TEST_F(CheckpointTest, VersionOneStillLoads) {
  const ShardedTensor table = ShardedTensor::Empty(ShardingPlan({kRowWise, 5, 8, 3}), 1);
  const KeyedTensor pooled({"user", "item"}, {1, 2}, at::zeros({2, 3}, at::kHalf));
  const at::Tensor count = at::zeros({}, at::kLong);
  const at::Tensor blocks = at::zeros({16500}, at::kByte);
  const LoadResult result =
      LoadCheckpoint("tests/lib/checkpoint/checkpoint_v1",
                     {{"table", table}, {"pooled", pooled}, {"count", count}, {"blocks", blocks}});
  EXPECT_EQ(result.step, 100);
  EXPECT_TRUE(HoldsPartsOf(table, Iota({5, 8})));
  EXPECT_TRUE(Same(pooled.values(), Iota({2, 3}).to(at::kHalf)));
  EXPECT_EQ(count.item<int64_t>(), 42);
  EXPECT_TRUE(Same(blocks, at::arange(16500).remainder(251).to(at::kByte)));
}

}  // namespace
}  // namespace recperf::test
