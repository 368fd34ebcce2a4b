#include "tools/gate/results/result_file.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::results {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kEntry = R"({"name": "a", "real_time": 2, "cpu_time": 1, "time_unit": "us")";

std::string Document(const std::string& entries) {
  return R"({"context": {"num_cpus": 2.0, "commit": "abc"},)"
         "\n"
         R"("benchmarks": [)" +
         entries + "]}";
}

ResultFile Parse(const std::string& text) { return ParseResultFile(text, "f.json"); }

std::string Refusal(const std::string& text) {
  try {
    Parse(text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(ResultFile, KeepsContextSamplesCountersAndLabel) {
  const ResultFile file = Parse(Document(kEntry + R"(, "label": "NaN {", "x": 1}, )" + kEntry +
                                         R"(, "x": 4, "y": -Infinity})"));
  EXPECT_EQ(file.Context("num_cpus"), "2");
  EXPECT_EQ(file.Context("commit"), "abc");
  ASSERT_EQ(file.rows.size(), 1);
  const Row& row = file.rows[0];
  EXPECT_THAT(row.real_ns.samples, ElementsAre(2000, 2000));
  EXPECT_EQ(row.label, "NaN {");
  EXPECT_EQ(row.Counter("x"), 2.5);
  EXPECT_EQ(row.Counter("y"), -INFINITY);
  EXPECT_EQ(row.counters.size(), 2);
}

TEST(ResultFile, NumbersEqualNamesInIndexOrder) {
  const ResultFile file =
      Parse(Document(kEntry + R"(, "family_index": 7}, )" + kEntry + R"(, "family_index": 3})"));
  ASSERT_EQ(file.rows.size(), 2);
  EXPECT_EQ(file.rows[0].occurrence, 1);
  EXPECT_EQ(file.rows[1].occurrence, 0);
}

TEST(ResultFile, KnowsTheAggregatesOfOldVersions) {
  const ResultFile file = Parse(Document(R"(
      {"name": "a_mean", "repetitions": 5, "real_time": 3, "time_unit": "s", "x": -nan},
      {"name": "a_stddev", "real_time": 1, "time_unit": "ms"}, {"name": "a_RMS", "rms": 1})"));
  ASSERT_EQ(file.rows.size(), 1);
  const Aggregates aggregates = *file.rows[0].real_ns.aggregates;
  EXPECT_EQ(std::tie(aggregates.mean, aggregates.stddev, aggregates.count),
            std::tuple(3e9, 1e6, 5));
}

TEST(ResultFile, OneFailedRepetitionFailsTheRow) {
  const Row row = Parse(Document(kEntry + R"(, "error_occurred": true, "error_message": "m"}, )" +
                                 kEntry + "}"))
                      .rows[0];
  EXPECT_EQ(row.status, RowStatus::kFailed);
  EXPECT_EQ(row.message, "m");
}

TEST(ResultFile, NoCounterPassesForAField) {
  for (const std::string name :
       {"name", "run_name", "family_index", "run_type", "repetitions", "repetition_index",
        "aggregate_name", "error_occurred", "error_message", "skipped", "skip_message",
        "iterations", "real_time", "cpu_time", "time_unit", "label", "stats", "axes"}) {
    for (const char* value : {"1.7e+01", "NaN"}) {
      // In Google Benchmark's order: fields, counters, label.
      const std::string entry =
          StrFormat(R"({}, "run_name": "a", "run_type": "iteration", "{}": {}, "label": "l"}})",
                    kEntry, name, value);
      const ResultFile file = Parse(Document(StrFormat("{0}, {0}", entry)));
      ASSERT_EQ(file.rows.size(), 1) << name;
      const Row& row = file.rows[0];
      EXPECT_EQ(std::tie(row.name, row.status, row.label),
                std::tuple("a", RowStatus::kMeasured, "l"))
          << name;
      EXPECT_THAT(row.real_ns.samples, ElementsAre(2000, 2000)) << name;
      EXPECT_THAT(row.cpu_ns.samples, ElementsAre(1000, 1000)) << name;
    }
  }
  EXPECT_EQ(Parse(Document(kEntry + R"(, "skipped": 17})")).rows[0].Counter("skipped"), 17);
  EXPECT_THAT(Parse(Document(kEntry + R"(, "real_time": 4})")).warnings,
              ElementsAre(HasSubstr("the counter real_time")));
}

TEST(ResultFile, ReadsFilesAsTheyAreSaved) {
  const std::string text = Document(kEntry + "}");
  std::string big_endian = "\xfe\xff";
  for (const char c : text) big_endian += {'\0', c};
  for (const std::string& saved : {big_endian, big_endian.substr(2), "\xef\xbb\xbf" + text,
                                   "{\"level\": \"info\"}\n{ oops\n" + text + "\ndone {1}\n"}) {
    EXPECT_EQ(Parse(saved).rows[0].real_ns.Typical(), 2000);
  }
  EXPECT_EQ(Parse(Document(kEntry + ", \"label\": \"\x1b\xe9!\"}")).rows[0].label, "\x1b\uFFFD!");
}

TEST(ResultFile, RefusesWithFileAndCause) {
  const std::string good = Document(kEntry + "}");
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"[1]", "not a JSON object"},
      {"{}", "no \"benchmarks\""},
      {R"({"benchmarks": {}})", "not a list"},
      {good + "\n" + good, "several runs"},
      {Document("1"), "not an object"},
      {Document(kEntry + ",}"), "line 2"},
      {Document(R"({"name": "a", "real_time": "2"})"), "not a number"},
      {Document(R"({"name": "a", "real_time": 2, "time_unit": "h"})"), "time_unit"},
      {Document(R"({"name": "t", "fullname": "t.py::t", "stats": {"mean": 1}})"),
       "pytest-benchmark"},
      {Document(R"({"name": "k", "index": 0, "axes": null, "states": []})"), "NVBench"},
      {Document(std::string(1 << 20, '[')), "nested deeper"},
      {R"({"context": {"recperf_format": "2"}, "benchmarks": [)" + kEntry + "}]}", "format is 2"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(Refusal(text), ::testing::AllOf(HasSubstr("f.json: "), HasSubstr(cause)));
  }
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_NE(Refusal(good.substr(0, size)), "accepted") << size;
  }
}

TEST(ResultFile, DamageGivesRowsOrAnInputError) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int trial = 0; trial < 20000; ++trial) {
    std::string text = Document(kEntry + R"(, "x": NaN})");
    for (int i = 0; i < 2; ++i) text[random() % text.size()] = static_cast<char>(random());
    EXPECT_NO_THROW(Refusal(text)) << text;
  }
}

}  // namespace
}  // namespace recperf::results
