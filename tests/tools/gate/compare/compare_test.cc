#include "tools/gate/compare/compare.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "lib/core/error.h"

namespace recperf::comparison {
namespace {

using results::ResultFile;
using results::Row;
using results::RowStatus;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using verdict::Comparison;
using verdict::ExitCode;
using verdict::Metric;
using verdict::Verdict;

// Ten repetitions within 1% of `ns`.
Row Timed(const std::string& name, double ns, const std::map<std::string, double>& counters = {}) {
  Row row{.name = name, .status = RowStatus::kMeasured};
  for (int i = 0; i < 10; ++i) {
    row.real_ns.samples.push_back(ns * (1 + 0.001 * i));
    for (const auto& [key, value] : counters) row.counters[key].samples.push_back(value);
  }
  return row;
}

ResultFile File(std::vector<Row> rows, decltype(ResultFile::context) context = {}) {
  return {.context = std::move(context), .rows = std::move(rows)};
}

Comparison Two(const ResultFile& base, const ResultFile& next, const Options& options = {}) {
  return Compare({&base, 1}, {&next, 1}, options);
}

std::vector<ResultFile> Processes(const std::vector<double>& times) {
  std::vector<ResultFile> files;
  files.reserve(times.size());
  for (const double ns : times) files.push_back(File({Timed("a", ns)}));
  return files;
}

TEST(Compare, ShowsTheStagesThatChanged) {
  const auto stages = [](double wait, double tiny, double lookup) {
    return File({Timed("a", 1e9 * (wait + lookup + 3),
                       {{"stage_wait_seconds", wait},
                        {"stage_tiny_seconds", tiny},
                        {"stage_lookup_seconds", lookup},
                        {"stage_update_seconds", 3}})});
  };
  const verdict::RowVerdict row = Two(stages(4, 0.001, 3), stages(7, 0.002, 2)).rows.at(0);
  ASSERT_EQ(row.stages.size(), 2);
  EXPECT_EQ(row.stages[0].name, "wait");
  EXPECT_EQ(row.stages[0].next_ns - row.stages[0].base_ns, 3e9);
  EXPECT_EQ(row.stages[1].name, "lookup");
  EXPECT_NEAR(row.detectable.value(), 0.005, 0.004);
}

TEST(Compare, GivesChangeIntervalAndTheDriftNote) {
  const Comparison result = Two(File({Timed("a", 100)}), File({Timed("a", 120)}));
  EXPECT_EQ(result.rows[0].verdict, Verdict::kRegression);
  EXPECT_NEAR(*result.rows[0].change, 0.2, 1e-9);
  EXPECT_NEAR(result.rows[0].interval->low, 0.196, 0.002);
  EXPECT_NEAR(result.rows[0].interval->high, 0.204, 0.002);
  EXPECT_THAT(result.notes, Contains(HasSubstr("the program ab")));
  EXPECT_EQ(ExitCode(Two(File({Timed("a", 100)}), File({Timed("a", 105)}))), 0);
}

TEST(Compare, CountsProcessesNotRepetitions) {
  const Comparison drift = Compare(Processes({100, 130, 90}), Processes({135, 140, 131}), {});
  EXPECT_EQ(drift.rows[0].verdict, Verdict::kInconclusive);
  EXPECT_EQ(drift.rows[0].base_count, 3);
  EXPECT_TRUE(drift.notes.empty());
  EXPECT_EQ(ExitCode(Compare(Processes({100, 104, 98}), Processes({200, 195, 207}), {})), 1);
  EXPECT_EQ(ExitCode(Compare(Processes({100}), Processes({200, 195, 207}), {})), 3);
}

TEST(Compare, KeepsFalseAlarmsRareAcrossASuite) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  std::lognormal_distribution<double> drift(5, 0.22);
  for (const int processes : {3, 10}) {
    int alarms = 0;
    for (int trial = 0; trial < 200; ++trial) {
      std::vector<ResultFile> files(2 * processes);
      for (ResultFile& file : files) {
        for (int i = 0; i < 20; ++i) file.rows.push_back(Timed(std::to_string(i), drift(random)));
      }
      const std::span all(files);
      alarms += ExitCode(Compare(all.first(processes), all.last(processes), {})) == 1;
    }
    EXPECT_LE(alarms, 10) << processes;
  }
}

TEST(Compare, JudgesExactCountersAgainstABaselineWithoutTimes) {
  const ResultFile base = File({Timed("a", 0, {{"allocs", 2}, {"hit_rate", 0.5}, {"other", 1}})});
  const auto judge = [&](const Row& row) {
    const ResultFile next = File({row}, {{"num_cpus", "8"}, {"cpu_model", "X"}});
    return Two(base, next, {.metric = Metric::kCountersOnly}).rows[0].verdict;
  };
  EXPECT_EQ(judge(Timed("a", 9, {{"allocs", 2}, {"hit_rate", 0.5}})), Verdict::kUnchanged);
  EXPECT_EQ(judge(Timed("a", 9, {{"allocs", 1}, {"hit_rate", 0.6}})), Verdict::kImprovement);
  EXPECT_EQ(judge(Timed("a", 9, {{"allocs", 3}, {"hit_rate", 0.6}})), Verdict::kRegression);
  EXPECT_EQ(judge(Timed("a", 9, {{"allocs", 2}, {"hit_rate", 0.499999}})), Verdict::kRegression);
  EXPECT_EQ(judge(Timed("a", 9, {{"allocs", 2}})), Verdict::kRegression);
  EXPECT_EQ(judge(Timed("a", 9, {{"allocs", NAN}, {"hit_rate", 0.5}})), Verdict::kRegression);
  EXPECT_EQ(judge({.name = "a", .status = RowStatus::kSkipped}), Verdict::kMissing);

  Row once_worse = Timed("a", 9, {{"allocs", 2}, {"hit_rate", 0.5}});
  once_worse.counters["allocs"].samples[4] = 3;
  EXPECT_EQ(judge(once_worse), Verdict::kRegression);
}

TEST(Compare, JudgesCountersAndLostRowsAcrossMachinesButNotAcrossSeeds) {
  const ResultFile base =
      File({Timed("a", 1, {{"allocs", 1}}), Timed("b", 1)}, {{"cpu_model", "X"}, {"seed", "1"}});
  const ResultFile worse = File({Timed("a", 9, {{"allocs", 2}}), Timed("b", 9)});
  EXPECT_EQ(ExitCode(Two(base, File(base.rows, {{"cpu_model", "Y"}}))), 3);
  EXPECT_EQ(ExitCode(Two(base, File({base.rows[0]}, {{"cpu_model", "Y"}}))), 1);
  EXPECT_EQ(ExitCode(Two(base, File(worse.rows, {{"cpu_model", "Y"}}))), 1);
  EXPECT_EQ(ExitCode(Two(base, File(worse.rows, {{"seed", "2"}}), {Metric::kCountersOnly})), 3);
}

TEST(Compare, JudgesSpeedupWithinOneLibtorch) {
  const Options options{.metric = Metric::kSpeedup};
  const auto file = [](double ns, double speedup, const char* libtorch) {
    return File({Timed("a", ns, {{"speedup", speedup}})}, {{"libtorch_version", libtorch}});
  };
  EXPECT_EQ(ExitCode(Two(file(1, 2, "2.10"), file(9, 2, "2.10"), options)), 0);
  EXPECT_EQ(ExitCode(Two(file(1, 2, "2.10"), file(1, 3, "2.10"), options)), 0);
  EXPECT_EQ(ExitCode(Two(file(1, 2, "2.10"), file(1, 1.5, "2.10"), options)), 1);
  EXPECT_EQ(ExitCode(Two(file(1, 2, "2.10"), file(1, 1.5, "2.14"), options)), 3);
  EXPECT_EQ(ExitCode(Two(file(1, 2, "2.10"), file(9, 2, "2.14"))), 1);
  EXPECT_EQ(ExitCode(Two(file(1, 2, "2.10"), File({Timed("a", 1)}), options)), 3);
  EXPECT_EQ(ExitCode(Two(File({Timed("a", 1)}), File({Timed("a", 1)}), options)), 3);
}

TEST(Compare, LeavesOnlyStoreRowsUnjudgedAcrossDisks) {
  const Comparison result = Two(File({Timed("store/read", 1), Timed("b", 1)}, {{"disk", "X"}}),
                                File({Timed("store/read", 2), Timed("b", 2)}, {{"disk", "Y"}}));
  EXPECT_EQ(result.rows[0].verdict, Verdict::kNotComparable);
  EXPECT_EQ(result.rows[1].verdict, Verdict::kRegression);
}

TEST(Compare, LeavesABenchmarkUnjudgedAcrossDisksIfItSaysThatItUsesOne) {
  const Comparison result = Two(File({Timed("mine", 1, {{"uses_disk", 1}})}, {{"disk", "X"}}),
                                File({Timed("mine", 2, {{"uses_disk", 1}})}, {{"disk", "Y"}}));
  EXPECT_EQ(result.rows[0].verdict, Verdict::kNotComparable);
}

TEST(Compare, FormsNoRatioFromZeroAndNoVerdictFromStrangers) {
  EXPECT_EQ(ExitCode(Two(File({Timed("a", 1)}), File({Timed("a", 0)}))), 3);
  EXPECT_EQ(ExitCode(Two(File({Timed("a", NAN)}), File({Timed("a", 1)}))), 3);
  EXPECT_EQ(ExitCode(Two(File({Timed("a", 1)}), File({Timed("b", 1)}))), 3);
}

TEST(Compare, NeverPassesOnNothing) {
  const Row failed{.name = "a", .status = RowStatus::kFailed};
  const Row skipped{.name = "a", .status = RowStatus::kSkipped};
  for (const Metric metric : {Metric::kTime, Metric::kSpeedup, Metric::kCountersOnly}) {
    for (const Row& row : {failed, skipped}) {
      const Comparison result = Two(File({row}), File({row, Timed("added", 1)}), {metric});
      EXPECT_EQ(ExitCode(result), 3);
      EXPECT_THAT(result.not_comparable, Contains(HasSubstr("nothing was compared")));
      EXPECT_EQ(ExitCode(Two(File({row}), File({Timed("a", 1)}), {metric})), 3);
    }
    EXPECT_EQ(ExitCode(Two(File({Timed("a", 1)}), File({skipped}),
                           {.metric = metric, .rules = {.accepted = {"a"}}})),
              3);
  }
  const ResultFile untimed = File({Timed("a", 0, {{"allocs", 1}})});
  EXPECT_EQ(ExitCode(Two(untimed, untimed)), 3);
  EXPECT_EQ(ExitCode(Two(untimed, untimed, {Metric::kCountersOnly})), 0);
}

TEST(Compare, JudgesNothingAcrossWorkloads) {
  const auto file = [](double cost, const char* optimizer) {
    return File({Timed("a", cost, {{"allocs", cost}, {"speedup", 1 / cost}})},
                {{"workload.optimizer", optimizer}, {"workload.batch-size", "64"}});
  };
  for (const Metric metric : {Metric::kTime, Metric::kSpeedup, Metric::kCountersOnly}) {
    for (const double cost : {1, 2}) {
      const Comparison result = Two(file(1, "sgd"), file(cost, "adam"), {metric});
      EXPECT_EQ(ExitCode(result), 3);
      EXPECT_THAT(result.not_comparable,
                  ElementsAre(HasSubstr("optimizer is sgd in BASE, adam in NEW")));
    }
    EXPECT_EQ(ExitCode(Two(file(1, "sgd"), file(1, "sgd"), {metric})), 0);
    EXPECT_EQ(ExitCode(Two(file(1, "sgd"), file(2, "sgd"), {metric})), 1);
  }
  const std::vector mixed{file(1, "sgd"), file(1, "adam")};
  EXPECT_EQ(ExitCode(Compare(mixed, mixed, {})), 3);

  const ResultFile older = File(file(1, "sgd").rows);
  EXPECT_EQ(ExitCode(Two(older, file(2, "sgd"))), 1);
  EXPECT_EQ(ExitCode(Two(older, file(1, "sgd"))), 0);
  EXPECT_THAT(Two(older, file(1, "sgd")).warnings, Contains(HasSubstr("BASE records no workload")));
}

TEST(Compare, NeverPassesAPartialFile) {
  const ResultFile whole = File({Timed("a", 1), Timed("b", 1)});
  const auto partial = [](std::vector<Row> rows) {
    return File(std::move(rows), {{"partial", "true"}});
  };
  for (const Metric metric : {Metric::kTime, Metric::kCountersOnly}) {
    EXPECT_EQ(ExitCode(Two(whole, partial(whole.rows), {metric})), 3);
    EXPECT_EQ(ExitCode(Two(whole, partial({Timed("a", 1)}), {metric})), 3);
    EXPECT_EQ(ExitCode(Two(partial({Timed("a", 1)}), whole, {metric})), 3);
  }
  EXPECT_EQ(ExitCode(Two(whole, partial({Timed("a", 2)}))), 1);
}

TEST(Compare, JudgesNoSpeedupAcrossThePeersKernels) {
  const auto file = [](double speedup, const char* kernels) {
    return File({Timed("a", 1, {{"speedup", speedup}})}, {{"fbgemm_vector_kernels", kernels}});
  };
  EXPECT_EQ(ExitCode(Two(file(1, "ran"), file(8, "did not run"), {Metric::kSpeedup})), 3);
  EXPECT_EQ(ExitCode(Two(file(1, "ran"), file(8, "did not run"))), 0);
}

TEST(Compare, StillJudgesARenamedRow) {
  const ResultFile base = File({Timed("old/1", 1), Timed("older", 1)});
  const Options options{.rules = {.renames = {{"old", "new"}}}};
  EXPECT_EQ(ExitCode(Two(base, File({Timed("new/1", 1), Timed("older", 1)}), options)), 0);
  EXPECT_EQ(ExitCode(Two(base, File({Timed("new/1", 2), Timed("older", 1)}), options)), 1);
  EXPECT_THROW(Two(base, base, {.rules = {.renames = {{"old/1", "older"}}}}), InputError);
}

TEST(Compare, AcceptsNamedChangesButNoFailure) {
  const ResultFile base = File({Timed("a[x]/1", 1), Timed("a[x]/16", 1)});
  const ResultFile slower = File({Timed("a[x]/1", 2), Timed("a[x]/16", 2)});
  const auto accept = [](const char* name) { return Options{.rules = {.accepted = {name}}}; };
  EXPECT_EQ(ExitCode(Two(base, slower, accept("a[x]/1"))), 1);
  EXPECT_EQ(ExitCode(Two(base, slower, accept("a[x]"))), 0);
  EXPECT_EQ(ExitCode(Two(base, File({base.rows[0]}), accept("*/16"))), 0);
  const Row broken{.name = "a[x]/16", .status = RowStatus::kFailed};
  EXPECT_EQ(ExitCode(Two(base, File({base.rows[0], broken}), accept("*"))), 1);
  EXPECT_THAT(Two(base, base, accept("b")).warnings, Contains(HasSubstr("excuses no benchmark")));
}

}  // namespace
}  // namespace recperf::comparison
