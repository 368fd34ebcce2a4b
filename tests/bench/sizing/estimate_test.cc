#include "bench/sizing/estimate.h"

#include <gmock/gmock.h>

#include <cmath>

#include "bench/sizing/advice.h"

namespace recperf::bench {
namespace {

using testing::HasSubstr;

constexpr SsdPlan kLru{.policy = CachePolicy::kLru};

ModelSpec OneTable(int64_t rows, const IdKind& ids) {
  return GeneratedSpec({.tables = 1, .rows = rows, .dim = 8, .batch_size = 256, .bag_size = 16},
                       ids, 1);
}

// Che's approximation: a row stays for a fixed number of batches after its last use.
double CheHitRate(int64_t rows, double alpha, double ids, double cache_rows) {
  struct Group {
    double rows;
    double weight;
  };
  std::vector<Group> groups;
  double total = 0;
  for (int64_t first = 1, width = 1; first <= rows; first += width) {
    width = std::clamp<int64_t>(first / 100, 1, rows - first + 1);
    const double middle = static_cast<double>(2 * first + width - 1) / 2;
    groups.push_back({static_cast<double>(width), std::pow(middle, -alpha)});
    total += groups.back().rows * groups.back().weight;
  }
  const auto distinct = [&](double batches) {
    double sum = 0;
    for (const Group& group : groups)
      sum -= group.rows * std::expm1(-batches * ids * group.weight / total);
    return sum;
  };
  double batches = 1;
  while (distinct(batches) < cache_rows) batches *= 1.002;
  return 1 - (distinct(batches + 1) - distinct(batches)) / distinct(1);
}

TEST(CacheSimulation, AgreesWithChesApproximationAtAnySize) {
  for (const int64_t rows : {2'000'000LL, 100'000'000'000LL}) {
    const CacheTraffic traffic = SimulateCaches(OneTable(rows, ZipfIds(1.05)), kLru, {0.02})[0];
    const double cached = 0.02 * static_cast<double>(rows);
    EXPECT_NEAR(traffic.hit_rate(), CheHitRate(rows, 1.05, 4096, cached), 0.005) << rows;
    EXPECT_NEAR(traffic.write_backs, traffic.misses, 0.01 * traffic.misses);
  }
}

TEST(CacheSimulation, SamplesByHashAsItDoesByRank) {
  ModelSpec spec = OneTable(1'000'000, ZipfIds(1.05));
  const double by_rank = SimulateCaches(spec, {}, {0.15})[0].hit_rate();
  spec.tables[0].ids.sample = nullptr;
  EXPECT_NEAR(SimulateCaches(spec, {}, {0.15})[0].hit_rate(), by_rank, 0.005);
}

TEST(CacheSimulation, LetsFeaturesOfOneTableShareRows) {
  ModelSpec spec = OneTable(100'000, UniformIds());
  spec.tables.push_back(spec.tables[0]);
  spec.tables[1].shares_table = true;
  const std::vector<CacheTraffic> traffic = SimulateCaches(spec, kLru, {0.5, 1});
  EXPECT_NEAR(traffic[0].hit_rate(), 0.5, 0.005);
  EXPECT_NEAR(traffic[0].rows, -1e5 * std::expm1(-8192 / 1e5), 10);
  EXPECT_EQ(traffic[1].hit_rate(), 1);
}

TEST(CacheSimulation, SaysThatALogIsTooShortForACache) {
  ModelSpec spec{.tables = {{.table = {1000, 4}, .log_table = 0}}, .batch_size = 1};
  spec.log = std::make_shared<Trace>(
      Trace{.bags = 4, .tables = {{"a", {0, 1, 2, 3}, {0, 1, 2, 3, 4}, 4}}});
  const std::vector<CacheTraffic> traffic = SimulateCaches(spec, kLru, {0.003, 0.1});
  EXPECT_EQ(traffic[0].hit_rate(), 0);
  const Model model = BuildModel(spec);
  const Estimate roomy = Combine(model, {.cache_share = 0.1}, traffic[1], {.hit = 1}, 1);
  EXPECT_THAT(AdviceText(model, {&roomy, 1}, INT64_MAX, "/ssd"), HasSubstr("too short"));
}

class AdviceTest : public testing::Test {
 protected:
  AdviceTest() {
    ModelSpec spec = OneTable(100'000'000, UniformIds());
    spec.optimizer.kind = OptimizerKind::kAdam;
    model_ = BuildModel(spec);
    for (const bool offloading : {true, false}) {
      for (const auto& [share, misses] : {std::pair{0.01, 900.0}, {0.1, 105.0}, {0.5, 100.0}}) {
        const CacheTraffic traffic{.rows = 4000,
                                   .misses = misses,
                                   .write_backs = misses,
                                   .disk_reads = {{StoreKind::kRocksDb, misses}}};
        const StepCosts costs{
            .miss = 1e-5, .write_back = offloading ? 1e-5 : 0, .written_bytes = 100};
        estimates_.push_back(
            Combine(model_, {.offloading = offloading, .cache_share = share}, traffic, costs, 1e6));
      }
    }
  }

  std::string Advice(double gigabytes) const {
    return AdviceText(model_, estimates_, std::llround(gigabytes * 1e9), "/a \"b\"");
  }

  Model model_;
  std::vector<Estimate> estimates_;
};

TEST_F(AdviceTest, PicksTheSmallestCacheNearTheBestStep) {
  for (const char* words :
       {"cache       10% ", "1.05 ms", "does not pay", "10.5 GB a day",
        "\"cache_load_factor\": 0.1,", "offloading\": False", R"("/a \"b\"/tables")"}) {
    EXPECT_THAT(Advice(100), HasSubstr(words));
  }
}

TEST_F(AdviceTest, KeepsWithinTheMemory) {
  EXPECT_THAT(Advice(4), HasSubstr("is needed: 6.40 GB of optimizer state"));
  EXPECT_THAT(Advice(2), HasSubstr("\"cache_load_factor\": 0.01,"));
  EXPECT_THAT(Advice(2), HasSubstr("would bring it to 1.05 ms"));
  EXPECT_THAT(Advice(0.1), HasSubstr("the smallest setting needs"));
}

}  // namespace
}  // namespace recperf::bench
