#include "bench/tbe_rows/model.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bench/tbe_rows/ssd_plan.h"

namespace recperf::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(TraceModel, ReplaysEveryBagInOrderAndLoops) {
  const Trace trace{.bags = 3,
                    .tables = {{"a", {0, 1, 2, 0}, {0, 2, 2, 4}, 3},
                               {"empty", {}, {0, 0, 0, 0}, 0},
                               {"b", {0, 1}, {0, 0, 1, 2}, 2}}};
  const Model model = TraceModel(trace, /*dim=*/8, /*batch_size=*/2, /*seed=*/1);
  EXPECT_EQ(model.TotalRows(), 5);
  EXPECT_EQ(model.period, 2);
  const BatchStream next = model.stream(0);
  for (int pass = 0; pass < 2; ++pass) {
    const Batch first = next();
    EXPECT_THAT(first.ids, ElementsAre(0, 1, 0));
    EXPECT_THAT(first.offsets, ElementsAre(0, 2, 2, 2, 3));
    const Batch rest = next();
    EXPECT_THAT(rest.ids, ElementsAre(2, 0, 1));
    EXPECT_THAT(rest.offsets, ElementsAre(0, 2, 3));
  }
}

TEST(GeneratedModel, StreamsRepeatButBatchesAreFresh) {
  const Model model = GeneratedModel(
      {.tables = 2, .rows = 1000, .dim = 8, .batch_size = 2, .bag_size = 5}, UniformIds(), 1);
  const BatchStream next = model.stream(0);
  const Batch first = next();
  EXPECT_THAT(first.offsets, ElementsAre(0, 5, 10, 15, 20));
  EXPECT_EQ(first.ids, model.stream(0)().ids);
  EXPECT_NE(first.ids, next().ids);
  EXPECT_NE(first.ids, model.stream(1)().ids);
}

TEST(BuildModel, MixesALogWithGeneratedTables) {
  const Trace log{.bags = 2, .tables = {{"a", {0, 1, 2}, {0, 1, 3}, 3}}};
  const ModelSpec spec{.tables = {{.table = {30, 4}, .log_table = 0},
                                  {.table = {2, 4}, .log_table = 0},
                                  {.table = {1, 8}, .bag_size = 2.5, .ids = UniformIds()}},
                       .batch_size = 2,
                       .log = std::make_shared<Trace>(log)};
  const Model model = BuildModel(spec);
  const Batch batch = model.stream(0)();
  EXPECT_THAT(batch.ids, ElementsAre(0, 10, 20, /*folded*/ 0, 1, 0, /*generated*/ 0, 0, 0, 0, 0));
  EXPECT_THAT(batch.offsets, ElementsAre(0, 1, 3, 4, 6, 9, 11));
  EXPECT_EQ(model.most_ids, 11);
  EXPECT_EQ(model.lookup_bytes, 6 * 16 + 5 * 32);
  EXPECT_THAT(model.ids, HasSubstr("looped and uniform"));

  const Model scaled = BuildModel(ScaledDown(spec, 0.01));
  EXPECT_EQ(scaled.TotalRows(), 3 + 2 + 1);
  EXPECT_THAT(scaled.ids, HasSubstr("SCALED DOWN to 18.2%"));
  EXPECT_EQ(BuildModel(ScaledDown(spec, 1)).ids, model.ids);
}

TEST(BuildModel, ReplaysARecordingWithItsBatchesIdsAndWeights) {
  const Trace log{.bags = 3,
                  .tables = {{"a", {0, 1, 0}, {0, 1, 2, 3}, 2, {70, 5}, {0.5, 1.5, 4}}},
                  .has_real_ids = true,
                  .batch_ends = {1, 3}};
  const TableSpec feature{.table = {71, 4}, .log_table = 0};
  ModelSpec spec{.tables = {feature, feature}, .log = std::make_shared<Trace>(log)};
  spec.tables[1].shares_table = true;
  const Model model = BuildModel(spec);
  EXPECT_THAT(model.config.feature_table_map, ElementsAre(0, 0));
  EXPECT_EQ(model.TotalRows(), 71);
  EXPECT_EQ(model.batch_size, 2);
  const BatchStream next = model.stream(0);
  EXPECT_THAT(next().ids, ElementsAre(70, 70));
  const Batch second = next();
  EXPECT_THAT(second.ids, ElementsAre(5, 70, 5, 70));
  EXPECT_THAT(second.weights, ElementsAre(1.5, 4, 1.5, 4));
  EXPECT_THAT(BuildModel(ScaledDown(spec, 0.1)).stream(0)().ids, ElementsAre(0, 0));
}

TEST(BuildModel, RepeatsThatShareOfTheBatchBefore) {
  ModelSpec spec =
      GeneratedSpec({.tables = 2, .rows = 1LL << 50, .dim = 8, .batch_size = 10, .bag_size = 10},
                    UniformIds(), 1);
  spec.reuse = 0.25;
  const BatchStream next = BuildModel(spec).stream(0);
  const Batch first = next();
  const Batch second = next();
  int same = 0;
  for (size_t i = 0; i < first.ids.size(); ++i) same += first.ids[i] == second.ids[i] ? 1 : 0;
  EXPECT_EQ(same, 50);
}

TEST(Footprint, MovesOptimizerStateBetweenMemoryAndDisk) {
  ModelSpec spec = GeneratedSpec(
      {.tables = 2, .rows = 500, .dim = 128, .batch_size = 1, .bag_size = 1}, UniformIds(), 1);
  spec.optimizer.kind = OptimizerKind::kAdam;
  const Model model = BuildModel(spec);
  const Footprint on = FootprintOf(model.config, OurConfig(model, {.offloading = true}));
  const Footprint off = FootprintOf(model.config, OurConfig(model, {.offloading = false}));
  EXPECT_EQ(on.data, 1000 * 1536);
  EXPECT_EQ(on.state, 0);
  EXPECT_EQ(off.memory() - on.memory(), 1000 * 1024);
  EXPECT_GE(on.cache, 50 * 1536);
}

}  // namespace
}  // namespace recperf::bench
