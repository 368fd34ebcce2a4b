#include "tools/report_page/page.h"

#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/report_page/history.h"

namespace recperf::report {
namespace {

namespace fs = std::filesystem;
using results::ResultFile;
using results::Row;
using results::RowStatus;
using testing::HasSubstr;
using testing::Not;

Row Measured(const std::string& name, double ns,
             const std::map<std::string, double>& counters = {}) {
  Row row{.name = name, .status = RowStatus::kMeasured};
  for (int i = -4; i <= 4; ++i) row.real_ns.samples.push_back(ns * (1 + i / 1000.0));
  for (const auto& [counter, value] : counters) row.counters[counter].samples = {value};
  return row;
}

ResultFile File(std::vector<Row> rows, const std::string& path = "a.json") {
  return {.path = path, .rows = std::move(rows)};
}

ResultFile Commit(int number, double ns, const std::string& cpu, const std::string& libtorch) {
  ResultFile file = File({Measured("row", ns)}, StrFormat("{}.json", 99 - number));
  file.context = {{"commit", StrFormat("c{:06}", number)},
                  {"commit_time", std::to_string(995 + number)},
                  {"cpu_model", cpu},
                  {"libtorch_version", libtorch}};
  return file;
}

std::string Render(const std::vector<Input>& inputs) { return RenderPage({.inputs = inputs}).html; }

size_t Count(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// Every tag is one of ours and is closed in order, and no coordinate is infinite or NaN.
void ExpectWellFormed(std::string_view html) {
  const std::set<std::string_view> empty = {"!DOCTYPE", "meta", "wbr"};
  std::vector<std::string_view> open;
  for (size_t at = html.find('<'); at != html.npos; at = html.find('<', at + 1)) {
    const std::string_view tag = html.substr(at + 1, html.find('>', at) - at - 1);
    const std::string_view name = tag.substr(0, tag.find(' '));
    ASSERT_EQ(Count(tag, "\"") % 2, 0) << tag;
    ASSERT_EQ(Count(tag, "nan") + Count(tag, "inf"), 0) << tag;
    if (name.starts_with('/')) {
      ASSERT_FALSE(open.empty());
      ASSERT_EQ(open.back(), name.substr(1));
      open.pop_back();
    } else if (!tag.ends_with('/') && !empty.contains(name)) {
      open.push_back(name);
    }
  }
  EXPECT_THAT(open, testing::IsEmpty());
  for (const char* outside : {"<script", "http:", "https:", "url(", "src=\""}) {
    EXPECT_EQ(Count(html, outside), 0) << outside;
  }
}

TEST(Page, PlotsAModelAgainstItsCacheSize) {
  const std::string html =
      Render({{File({Measured("ssd_tbe/step/model/store:<a>/offload:on/cache:0.05", 9,
                              {{"cache:0.01:hit_rate", 0.63},
                               {"cache:0.05:hit_rate", 0.79},
                               {"cache:0.01:step_seconds", 0.165},
                               {"cache:0.05:step_seconds", 0.099},
                               {"cache:x:hit_rate", 1}})})}});
  ExpectWellFormed(html);
  for (const char* part :
       {"Cache size", "Hit rate, simulated", "79%", "165 ms", "store:&lt;a&gt;/offload:on<"})
    EXPECT_THAT(html, HasSubstr(part));
  EXPECT_THAT(Render({{File({Measured("a/cache:1", 9)})}}), Not(HasSubstr("Cache size")));
}

TEST(Page, SummarizesRows) {
  const std::string html = Render({{File(
      {Measured("a/x", 1500, {{"speedup", 2}, {"of_ceiling", 0.5}, {"bytes_per_second", 3.4e9}}),
       Measured("a/y", 2e6, {{"speedup", 0.5}}),
       {.name = "a/z", .status = RowStatus::kFailed, .message = "wrong sum"}})}});
  ExpectWellFormed(html);
  for (const char* part : {">1.50 µs<", ">2.00 ms<", ">2.00×<", ">50%<", ">3.40 GB/s<", ">1 of 2<",
                           ">1.25×</b>median speedup", ">1</b>failed", "wrong sum"}) {
    EXPECT_THAT(html, HasSubstr(part));
  }
  EXPECT_EQ(Count(html, "<svg"), 0);
}

TEST(Page, PlotsEachSweptParameter) {
  const std::string html = Render({{File({
      Measured("copy/rank:10/store:a/manual_time", 200, {{"speedup", 3}, {"of_ceiling", 0.25}}),
      Measured("copy/rank:2/store:a/manual_time", 100),
      Measured("copy/rank:2/store:b/manual_time", 70),
      Measured("BM_Sort/8/1", 10),
      Measured("BM_Sort/64/1", 90),
      Measured("BM_Type/std::string", 1),
      Measured("BM_Type/std::vector", 2),
  })}});
  ExpectWellFormed(html);
  EXPECT_EQ(Count(html, "<figure"), 3);
  for (const char* part :
       {"rank 10, ours: 200 ns", "rank 10, baseline: 600 ns", "rank 10, ceiling: 50.0 ns",
        "store b, time: 70.0 ns", "argument 1 64, time: 90.0 ns", "title=\"BM_Sort/*/1\""}) {
    EXPECT_THAT(html, HasSubstr(part));
  }
  // The axis runs from 0 at y = 164 to 600 ns at y = 22, and from rank 2 to rank 10.
  EXPECT_THAT(html, HasSubstr(R"(<g class="ours"><polyline points="66.1,140.3 319.9,116.7 ")"));
}

TEST(Page, SplitsAStepIntoStages) {
  const std::string html = Render({{File({Measured(
      "step", 1e7, {{"stage_read_wait_seconds", 0.006}, {"stage_pool_seconds", 0.003}})})}});
  EXPECT_THAT(html, HasSubstr(R"(width:60.00%" title="read_wait: 6.00 ms)"));
  EXPECT_THAT(html, HasSubstr("in no stage: 1.00 ms (10.0%)"));
}

TEST(Page, ComparesTwoInputs) {
  const Input base = {File({Measured("same", 100), Measured("slow", 100), Measured("gone", 1)})};
  Input next = {File({Measured("same", 100), Measured("slow", 120)}, "b.json")};
  const std::string html = Render({base, next});
  ExpectWellFormed(html);
  for (const char* part :
       {">Fail<", ">1</b>regression", ">1</b>missing", ">+20.0%<", "% to +20."}) {
    EXPECT_THAT(html, HasSubstr(part));
  }
  EXPECT_LT(html.find(">slow<"), html.find(">same<"));
  EXPECT_THAT(RenderPage({.inputs = {base, next}, .filter = "same"}).html, Not(HasSubstr("slow<")));
  EXPECT_THROW(RenderPage({.inputs = {base}, .filter = "absent"}), InputError);
}

TEST(Page, JoinsOnlyFilesThatBelongTogether) {
  const ResultFile a = File({Measured("a", 100)});
  ResultFile b = File({Measured("b", 100)});
  EXPECT_EQ(Count(Render({{a}, {b}}), "<h2>Summary"), 1);
  EXPECT_EQ(Count(Render({{a}, {b}}), "<h2>Changes"), 0);
  EXPECT_EQ(Count(Render({{a}, {a}, {a}}), "<h2>Summary"), 3);
  EXPECT_THAT(Render({{a, File({Measured("a", 300)})}}), HasSubstr(">200 ns<"));
  b.context["cpu_model"] = "other";
  EXPECT_EQ(Count(Render({{a, b}}), "<h2>Summary"), 2);
}

TEST(Page, MarksStepsAndChangesOfSetupApart) {
  Request request;
  for (int i = 0; i < 20; ++i) {
    const double ns = i < 6 ? 100 : i < 12 ? 130 : 500;
    request.history.push_back(
        Commit(i, ns + i % 2, i < 12 ? "old" : "new", i < 16 ? "2.9" : "2.10"));
  }
  request.inputs = {{request.history.back()}};
  const std::string html = RenderPage(request).html;
  ExpectWellFormed(html);
  for (const char* part : {">20</b>commits", "+29.9% at c000006",
                           "from c000012: new · libtorch 2.9", ">machine<", ">libtorch<"}) {
    EXPECT_THAT(html, HasSubstr(part));
  }
  EXPECT_EQ(Count(html, "mark worse") + Count(html, "mark better"), 1);
}

TEST(Page, TakesANewDiskForAStepOnlyInRowsThatUseNone) {
  Request request;
  for (int i = 0; i < 12; ++i) {
    ResultFile& file = request.history.emplace_back(Commit(i, i < 6 ? 100 : 200, "cpu", "2.9"));
    file.context["disk"] = i < 6 ? "fast" : "slow";
    file.rows.push_back(Measured("store/read", i < 6 ? 100 : 200));
  }
  const std::string html = RenderPage(request).html;
  EXPECT_EQ(Count(html, "mark worse"), 1);
  EXPECT_EQ(Count(html, ">disk<"), 1);
}

TEST(Page, TakesNoNewWorkloadForAStep) {
  Request request;
  for (int i = 0; i < 12; ++i) {
    ResultFile& file = request.history.emplace_back(Commit(i, i < 6 ? 100 : 200, "cpu", "2.9"));
    file.context["workload.optimizer"] = i < 6 ? "sgd" : "adam";
  }
  const std::string html = RenderPage(request).html;
  EXPECT_EQ(Count(html, "mark worse"), 0);
  EXPECT_EQ(Count(html, ">workload<"), 1);
}

TEST(Page, ShowsASpeedupsIntervalAndASlowPeer) {
  const std::string html = Render(
      {{File({Measured("a", 1, {{"speedup", 2}, {"speedup_low", 1.5}, {"speedup_high", 2.5}}),
              Measured("b", 1, {{"speedup", 8}, {"peer_jit_share", 0}}),
              Measured("c", 1, {{"speedup", 1}, {"peer_jit_share", 0.9}})})}});
  ExpectWellFormed(html);
  EXPECT_EQ(Count(html, ">1.50× to 2.50×<"), 1);
  EXPECT_EQ(Count(html, "without its vector kernels"), 1);
  EXPECT_THAT(html, HasSubstr("8.00×</b><small>peer without"));
}

TEST(Page, OrdersFilesWithoutCommitsByDate) {
  ResultFile early = File({Measured("row", 1)}, "z.json");
  ResultFile late = File({Measured("row", 2)}, "a.json");
  early.context["date"] = "2026-01-01T12:00:00+09:00";
  late.context["date"] = "2026-01-01T08:00:00+00:00";
  EXPECT_THAT(BuildHistory({&late, &early}, verdict::Metric::kTime).commits,
              testing::ElementsAre("z", "a"));
}

TEST(Page, KeepsEveryPieceOfUsersTextAsText) {
  const std::string text = "<x y='1'>\"&amp;{}\x1b";
  ResultFile file =
      File({Measured(text + "/" + text + ":1", 5, {{"stage_" + text + "_seconds", 1}}),
            Measured(text + "/" + text + ":2", 6),
            Measured("k/k:" + text, 1),
            Measured("k/k:z", 1),
            {.name = text, .status = RowStatus::kFailed, .message = text}},
           text);
  file.rows[0].label = text;
  file.warnings = {text};
  for (const char* key : {"cpu_model", "commit", "date", "libtorch_version"})
    file.context[key] = text;
  file.context[text] = text;
  const std::string html =
      RenderPage({.inputs = {{file}, {file}}, .history = {file}, .title = text}).html;
  ExpectWellFormed(html);
  EXPECT_EQ(Count(html, "<x") + Count(html, "'1'") + Count(html, "\x1b"), 0);
  EXPECT_THAT(html, HasSubstr("<h1>&lt;x y=&#39;1&#39;&gt;&quot;&amp;amp;{}\\x1b</h1>"));
}

TEST(Page, DrawsWhateverTheNumbersAre) {
  const double values[] = {0, -1, 1e-320, 1e-90, 1, 1e90, 1e308, HUGE_VAL, std::nan("")};
  for (const double first : values) {
    for (const double second : values) {
      const auto file = [](double time, double counter) {
        return File(
            {Measured(
                 "r/0", time,
                 {{"speedup", counter}, {"of_ceiling", counter}, {"stage_a_seconds", counter}}),
             Measured("r/1", counter), Measured("r/1e99", 1)});
      };
      SCOPED_TRACE(StrFormat("{} {}", first, second));
      ExpectWellFormed(RenderPage({.inputs = {{file(second, first)}, {file(first, second)}},
                                   .history = {file(first, second)}})
                           .html);
    }
  }
}

TEST(Page, SaysWhenItLeavesRowsOut) {
  std::vector<Row> rows(6000);
  for (int i = 0; i < 6000; ++i) rows[i] = Measured(StrFormat("r{}/{}", i / 2, i), 1);
  rows.push_back({.name = "last", .status = RowStatus::kFailed, .message = "still shown"});
  const std::string html = Render({{File(rows)}});
  for (const char* part : {"5000 of 6001 benchmarks", "300 of 3000 plots", "still shown"}) {
    EXPECT_EQ(Count(html, part), 1) << part;
  }
}

TEST(Files, HistorySkipsBrokenFilesAndOutputSparesResults) {
  const fs::path folder = fs::path(testing::TempDir()) / "history";
  fs::create_directories(folder / "machine");
  std::ofstream(folder / "crashed.json") << "{";
  std::vector<std::string> warnings;
  EXPECT_THROW(ReadHistory(folder, &warnings), InputError);
  std::ofstream(folder / "machine/good.json")
      << R"({"benchmarks": [{"name": "a", "real_time": 1, "cpu_time": 1, "time_unit": "ns"}]})";
  warnings.clear();
  EXPECT_EQ(ReadHistory(folder, &warnings).size(), 1);
  EXPECT_THAT(warnings, testing::ElementsAre(HasSubstr("crashed.json")));

  WritePage(folder / "out", "page", {});
  EXPECT_THROW(WritePage(folder / "out", "", {folder / "machine/../out"}), InputError);
  EXPECT_THROW(WritePage(folder / "crashed.json", "", {}), InputError);
  EXPECT_THROW(WritePage(folder / "absent/out.html", "", {}), InputError);
  EXPECT_THROW(WritePage(folder / "machine", "", {}), InputError);
  EXPECT_EQ(fs::file_size(folder / "out"), 4);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 3);
}

}  // namespace
}  // namespace recperf::report
