// Logs with lists, ragged lines or JSON, files that can be read in two ways, and our own traces.

#include <gmock/gmock.h>

#include <random>

#include "bench/input/recorded_trace.h"
#include "bench/input/trace.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tests/bench/input/temp_file.h"

namespace recperf::bench {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Trace Read(std::string_view bytes, const TraceOptions& options = {}) {
  return ReadTrace(TempFile(bytes), options);
}

void ExpectRefusal(std::string_view bytes, const TraceOptions& options, const char* cause) {
  EXPECT_THAT([&] { Read(bytes, options); }, ThrowsMessage<InputError>(HasSubstr(cause)));
}

// The bags {7, 9, 7}, {8} and {9, 8}.
void ExpectUsualBags(const std::string& bytes, const TraceOptions& options) {
  SCOPED_TRACE(bytes);
  const Trace trace = Read(bytes, options);
  ASSERT_EQ(trace.tables.size(), 1);
  EXPECT_THAT(trace.tables[0].ids, ElementsAre(0, 1, 0, 2, 1, 2));
  EXPECT_THAT(trace.tables[0].offsets, ElementsAre(0, 3, 4, 6));
}

TraceOptions Lists(const char* separator) {
  return {.columns = {"seen"}, .format = {.list_separator = separator}};
}

TEST(Lists, ACellIsABag) {
  ExpectUsualBags("user,seen\n1,7^9^7\n2,8\n3,9^8\n", Lists("^"));
  ExpectUsualBags("user\tseen\n1\tP7  P9 P7\n2\tP8\n3\tP9 P8\n", Lists(" "));
  ExpectUsualBags("user,seen\n1,\"[7, 9, 7]\"\n2,[8]\n3,\"[9, 8]\"\n", Lists(","));
  ExpectUsualBags("user;seen\n1;['a', 'b', 'a']\n2;c\n3;b,c,\n", Lists(","));
  ExpectUsualBags("seen\n7|9|7\n8\n9|8\n", Lists("|"));
  TraceOptions by_user = Lists("|");
  by_user.bag_by = "user";
  ExpectUsualBags("user,seen\n1,7|9\n2,8\n3,\n1,7\n3,9|8\n", by_user);
}

TEST(Lists, CountTowardsMaxIds) {
  TraceOptions options = Lists("|");
  options.max_ids = 5;
  EXPECT_EQ(Read("seen\n7|9|7\n8\n9|8\n", options).rows, 2);
}

TEST(Lists, DrawANoteThatNamesTheFlag) {
  for (const char* cell : {"P700 P701", "1^2", "a|b", "a;b", "[1]"}) {
    EXPECT_THAT(Read(StrFormat("1\tV1\t{0}\n2\tV2\t{0}\n", cell), {{"3"}}).notes,
                Contains(AllOf(HasSubstr("look like lists"), HasSubstr("--list-separator"))));
  }
  EXPECT_THAT(Read("user:0 seen:1 label:0\nuser:1 seen:2 seen:3 label:1\nuser:2 label:0\n").notes,
              Contains(HasSubstr("--bag-per-line")));
}

TEST(BagPerLine, TakesEveryCellUnderAnySeparator) {
  const TraceOptions options{.format = {.bag_per_line = true}};
  for (const char* mark : {" ", "  ", "\t", ",", ", ", ";", "|", "::", "\1"})
    ExpectUsualBags(StrFormat("7{0}9{0}7\n8\n9{0}8\n", mark), options);
  ExpectUsualBags("Toy Story,Heat,Toy Story\nUp,,\nHeat,\"Up\",\n", options);
  ExpectUsualBags("# from LightGCN\nsep=/\n7/9/7\r\n8\r\n9/8\r\n", options);
  ExpectUsualBags("user items\n7 9 7\n8\n9 8\n",
                  {.format = {.bag_per_line = true, .header_line = 1}});
  ExpectRefusal("1 2\n3 4 5\n6 7 8\n", {}, "--bag-per-line");
  ExpectRefusal("1 2\n", {.columns = {"1"}, .format = options.format}, "drop --columns");
}

TEST(JsonLines, ReadsScalarsListsAndNestedKeys) {
  const std::string lists =
      "{\"seen\": [7, 9, 7.0]}\n\n{\"x\": 1, \"seen\": 8}\n{\"seen\": [\"9\", null, 8]}";
  ExpectUsualBags(lists, {{"seen"}});
  ExpectUsualBags(Gzip("\ufeff// exported\n" + lists), {{"Seen"}});
  ExpectUsualBags(R"({"u": {"id": 1}, "seen": [{"id": 7, "at": 0.5}, {"id": 9}]}
                     {"u": {"id": 2}, "seen": [{"id": 8}]}
                     {"u": {"id": 3}, "seen": []}
                     {"u": {"id": 1}, "seen": [{"id": 7}]}
                     {"u": {"id": 3}, "seen": [{"id": 9}, {"id": 8}]})",
                  {{"seen.id"}, "u.id"});
  ExpectUsualBags("{\"seen\": \"7 9 7\"}\n{\"seen\": \"8\"}\n{\"seen\": \"9 8\"}\n", Lists(" "));
  EXPECT_EQ(Read("{\"id\": 18446744073709551616}\n{\"id\": 18446744073709551617}\n")
                .tables.at(0)
                .unique_ids,
            2);
  const Trace reviews = Read(R"({"buyer": "b", "at": "2021-03-09", "stars": 4.5, "what": "p"})");
  ASSERT_EQ(reviews.tables.size(), 2);
  EXPECT_EQ(reviews.tables[1].name, "what");
}

TEST(JsonLines, NotesAKeyThatComesLate) {
  std::string log;
  for (int line = 0; line < 1000; ++line) log += "{\"a\": 1}\n";
  EXPECT_THAT(Read(log + "{\"b\": 1}\n").notes, Contains(HasSubstr("'b' in line 1001")));
}

TEST(JsonLines, RefusesWithTheLine) {
  ExpectRefusal("{\"a\": 1}\n{\"a\": ", {}, "line 2 is not valid JSON");
  ExpectRefusal("{\"a\": 1}\n[1]\n", {}, "line 2 is not a JSON object");
  ExpectRefusal(R"({"a": 1, "a": 2})", {}, "key 'a' twice");
  ExpectRefusal("{\"a\": " + std::string(100'000, '['), {}, "nested more than 32");
  ExpectRefusal(R"({"a": 1, "b": [1, 2]})", {{"a"}, "b"}, "a list in the column of --bag-by");
}

TEST(Header, AnswersToABareName) {
  const Trace trace = Read("user_id:token\titem_id:token\n1\t7\n1\t9\n", {{"item_id"}, "user_id"});
  EXPECT_EQ(trace.bags, 1);
  EXPECT_EQ(trace.tables.at(0).unique_ids, 2);
  EXPECT_EQ(Read("a:x,a\n1,2\n", {{"a"}}).tables.at(0).name, "a");
}

TEST(Header, OfNumbersIsNamedOrRefused) {
  const std::string log = "click,buy,410,411,520\n0,0,1,2,3\n1,0,2,3,4\n";
  ExpectRefusal(log, {}, "--header-line=1");
  EXPECT_EQ(Read(log, {{"411"}}).rows, 2);
  EXPECT_EQ(Read(log, {.format = {.header_line = 1}}).rows, 2);
  EXPECT_EQ(Read("410,411\n1,2\n", {{"411"}}).rows, 1);
  EXPECT_EQ(Read("2,411\n1,2\n", {{"2"}}).rows, 2);
  EXPECT_THAT(Read("410,411\n1,2\n").notes, Contains(HasSubstr("--header-line")));
  EXPECT_EQ(Read("a,b\n1,2\n3,4\n", {.format = {.header_line = 0}}).rows, 3);
}

TEST(Header, IsNotDisplacedByWordsBelowIt) {
  const std::string log = "user_id,item_id\nanonymous,unknown\n1,2\n3,4\n5,6\n";
  EXPECT_EQ(Read(log).tables.at(0).name, "user_id");
  EXPECT_THAT(Read(log).notes, Contains(HasSubstr("--header-line=1 keeps it")));
  EXPECT_EQ(Read(log, {.format = {.header_line = 1}}).rows, 4);
}

TEST(Columns, ThatHoldTimesAreNoDefaultTables) {
  for (const char* time :
       {"2021-03-09T08:01:15.100Z", "2021-03-09", "2021/3/9 8:01", "03/09/2021", "9.3.2021",
        "11/15/2019 8:55:22 AM", "08:01:15", "Mar 9, 2021", "9 March 2021", "09-Mar-21", "20210309",
        "2021-03-09 08:01:15+01:00", "Tue Mar 09 08:01:15 +0000 2021", "20210309T080115Z",
        "[10/Oct/2000:13:55:36 -0700]", "Tue, 09 Mar 2021 08:01:15 GMT", "1615276875"}) {
    EXPECT_EQ(Read(StrFormat("1\t{0}\t5\n2\t{0}\t6\n3\tNULL\t7\n", time)).tables.size(), 2) << time;
    EXPECT_EQ(Read(StrFormat("who\tcreated_at\n1\t{0}\n2\t{0}\n", time)).tables.size(), 1) << time;
  }
  for (const char* id : {"10.1.2.3", "12:345", "may", "1369200000000000000", "978-3-16"})
    EXPECT_EQ(Read(StrFormat("1\t{0}\n2\t{0}\n", id)).tables.size(), 2) << id;
}

TEST(Quotes, ThatSpanLinesDrawANote) {
  const std::string log =
      "user\titem\ttitle\n1\t2\t\"Heroes\n3\t4\tsong\n5\t6\tMonday 12\"\n7\t8\tsong\n";
  EXPECT_THAT(Read(log).notes,
              Contains(AllOf(HasSubstr("lines 2 to 4"), HasSubstr("--no-quotes"))));
  EXPECT_EQ(Read(log, {.format = {.no_quotes = true}}).rows, 4);
}

TEST(Notes, NameEachKindOfSkippedLineOnce) {
  const Trace trace = Read("a,b\n1,2\n\n3,4\nTotal,6\n,\n5,6\nTotal,6\n\n", {{"a"}});
  EXPECT_THAT(trace.notes, ElementsAre(HasSubstr("empty lines, from line 3"), HasSubstr("totals")));
}

TEST(ShareIds, GivesAnIdOneNumberInAllColumns) {
  Trace trace = Read("a,b\n7,x\nx,9\n9,7.0\n", {.columns = {"a", "b"}, .keep_values = true});
  ShareIds(trace, std::vector<size_t>{0, 1});
  EXPECT_THAT(trace.tables[1].ids, ElementsAre(1, 2, 0));
  EXPECT_EQ(trace.tables[1].unique_ids, 3);
}

TEST(RecordedTrace, OpensFormat1) {
  const Trace trace = ReadTrace("tests/bench/input/traces/format-1.trace", {});
  EXPECT_THAT(trace.batch_ends, ElementsAre(2, 3));
  ASSERT_EQ(trace.tables.size(), 2);
  EXPECT_EQ(trace.tables[0].name, "seen");
  EXPECT_THAT(trace.tables[0].values, ElementsAre(70, 1LL << 40));
  EXPECT_THAT(trace.tables[0].ids, ElementsAre(0, 1, 0));
  EXPECT_THAT(trace.tables[0].offsets, ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(trace.tables[0].weights, ElementsAre(0.5, 1.5, 4));
  EXPECT_EQ(RecordedBytes(trace), ContentsOf("tests/bench/input/traces/format-1.trace"));
}

TEST(RecordedTrace, KeepsALogsBags) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose.
  std::string log = "a,b\n";
  for (int row = 0; row < 9000; ++row)
    log += StrFormat("{}|{},t{}\n", random() % 99, random(), random() % 9);
  const Trace read = Read(log, {.columns = {"a", "b"}, .format = {"|"}, .keep_values = true});
  const Trace again = Read(Gzip(RecordedBytes(read)), {{"b", "a"}});
  EXPECT_EQ(again.tables.at(1).ids, read.tables[0].ids);
  EXPECT_EQ(again.tables.at(1).values, read.tables[0].values);
  EXPECT_EQ(again.tables.at(0).offsets, read.tables[1].offsets);
  EXPECT_EQ(Read(RecordedBytes(read), {.max_ids = 3 * 5000 + 2}).bags, 5000);
}

TEST(RecordedTrace, RefusesEveryCutAndEveryChangedByte) {
  const std::string whole = ContentsOf("tests/bench/input/traces/format-1.trace");
  for (size_t at = kRecordedMagic.size(); at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    EXPECT_THROW(Read(changed), InputError) << at;
    EXPECT_THROW(Read(whole.substr(0, at)), InputError) << at;
  }
}

}  // namespace
}  // namespace recperf::bench
