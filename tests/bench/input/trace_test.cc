#include "bench/input/trace.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tests/bench/input/temp_file.h"

namespace recperf::bench {
namespace {

using std::string_literals::operator""s;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Ids = std::vector<int64_t>;

Trace Read(std::string_view bytes, const TraceOptions& options = {}) {
  return ReadTrace(TempFile(bytes), options);
}

Ids IdsOf(const std::string& cells) { return Read("id\n" + cells, {{"id"}}).tables.at(0).ids; }

std::string Refusal(std::string_view bytes, const TraceOptions& options = {}) {
  try {
    Read(bytes, options);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::vector<std::string> Names(const Trace& trace) {
  std::vector<std::string> names(trace.tables.size());
  std::ranges::transform(trace.tables, names.begin(), &TraceTable::name);
  return names;
}

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

// Every such log has the bags {7, 9} and {9}.
void ExpectUsualBags(const std::string& bytes, const TraceOptions& options) {
  SCOPED_TRACE(bytes);
  const Trace trace = Read(bytes, options);
  EXPECT_EQ(trace.rows, 3);
  EXPECT_EQ(trace.bags, 2);
  ASSERT_EQ(trace.tables.size(), 1);
  EXPECT_THAT(trace.tables[0].ids, ElementsAre(0, 1, 1));
  EXPECT_THAT(trace.tables[0].offsets, ElementsAre(0, 2, 3));
  EXPECT_EQ(trace.tables[0].unique_ids, 2);
}

TEST(Trace, ReadsTheSameTableHoweverItWasSaved) {
  const std::string plain = "user,item\n1,7\n2,9\n1,9\n";
  for (const std::string& bytes : {
           plain,
           "\ufeff" + plain,
           Gzip(plain),
           Gzip("user,item\n1,7\n") + Gzip("user,item\n2,9\n1,9\n"),
           Utf16(u"\ufeffuser\titem\r\n1\t7\r\n2\t\U0001f600\r\n1\t\U0001f600\r\n", false),
           Utf16(u"\ufeffuser,item\n1,7\n2,9\n1,9\n", true),
           Utf16(u"user,item\n1,7\n2,9\n1,9\n", false),
           "user,item\r1,7\r\n2,9\n \n1,9"s,
           "user;item;rating\n1;7;2,5\n2;9;3,5\n1;9;4,5\n"s,
           "user|item\n1|7\n2|9\n1|9\n"s,
           "user::item\n1::7\n2::9\n1::9\n"s,
           "  user   item\n 1   7\n 2   9 \n 1\t9\n"s,
           "\"user\", \"item\"\n\"1\", \"7\"\n\"2\", \"9\"\n1, 9\n"s,
           "user,text,item\n1,\"a,\n\"\"b\"\"\",7\n2,\"5\\\" nail\",9\n1,\"C:\\\",9\n"s,
           "'user','text','item'\n1,'a, b',7\n2,'it''s',9\n1,'c','9'\n"s,
           "user,text,item\n1,'tis,7\n2,'twas,9\n1,o'clock,9\n"s,
           " USER , Item \n1,7\n2,9\n1,9\n"s,
           "user,item\n1,7,\n2,9,\n1,9,\n,,\n"s,
           "user,item,\n1,7\n2,9\n1,9\n"s,
           ",user,item\n0,1,7.0\n1,2,9.0\n2,1,9\n"s,
           "sep=;\nuser;item\n1;7\n2;9\n1;9\n"s,
           "My report\n\n" + plain,
           "user,item\n1,7\nSecond day,\n,\n2,9\n1,9\n"s,
           "Clicks,\nRows,3\n" + plain,
           "# Exported, today\n# user\titem\n1\t7\n# part 2\n2\t9\n1\t9\n"s,
           "```csv\n" + plain + "```\n",
           "| user | item |\n|---|---|\n| 1 | 7 |\n| 2 | 9 |\n| 1 | 9 |\n"s,
           plain + "Total,25\n",
       }) {
    ExpectUsualBags(bytes, {{"item"}, "user"});
  }
}

TEST(Trace, FindsTheHeaderOrItsAbsenceWithoutNames) {
  for (const char* bytes :
       {"1,7\n2,9\n1,9\n", "a,b\n1,7\n2,9\n1,9\n", "Title\n1,7\n2,9\n1,9\n",
        "Title,\n1,7\n2,9\n1,9\n", "Title,\na,b\n1,7\n2,9\n1,9\n", "# a,b\n1,7\n2,9\n1,9\n",
        "a,b\nu1,i7\nu2,i9\nu1,i9\n", "u1,i7\nu2,i9\nu1,i9\n", "al,fig\nbo,nut\nal,nut\n",
        "user,item\nal,fig\nbo,nut\nal,nut\n", "1;7;2,5\n2;9;3,5\n1;9;1,5\n"}) {
    ExpectUsualBags(bytes, {{"2"}, "1"});
  }
}

TEST(Trace, MatchesNamesAcrossEncodingsAndSpellings) {
  ExpectUsualBags("User Id,A\xd1O\n1,7\n2,caf\xe9\n1,caf\u00e9\n", {{"a\u00d1o"}, "user_id"});
  EXPECT_THAT(Names(Read("id,ID\n1,2\n", {{"ID"}})), ElementsAre("ID"));
}

TEST(Trace, NamesKnownDataSets) {
  ExpectUsualBags("1::7::5::978300760\n2::9::3::978300761\n1::9::4::978300762\n",
                  {{"movieId"}, "userId"});
  std::string line = "0" + std::string(13, '\t');
  for (int i = 0; i < 25; ++i) line += "\t1234e567";
  const Trace criteo = Read(line + "\t\n" + line + "\t0b153874\n");
  ASSERT_EQ(criteo.tables.size(), 26);
  EXPECT_EQ(criteo.tables[0].name, "C1");
  EXPECT_EQ(Names(Read(line + "\tdirty\t\n")), Names(criteo));
  EXPECT_THAT(criteo.tables[0].ids, ElementsAre(0, 0));
  EXPECT_THAT(criteo.tables[25].offsets, ElementsAre(0, 0, 1));
}

TEST(Trace, ChoosesColumnsAndSaysWhich) {
  const std::string log = "userId,movieId,rating,timestamp\n1,31,2,1260759144\n";
  EXPECT_THAT(Names(Read(log)), ElementsAre("userId", "movieId"));
  EXPECT_THAT(Read(log).notes, ElementsAre(HasSubstr("userId, movieId")));
  EXPECT_THAT(Names(Read(log, {.bag_by = "userId"})), ElementsAre("movieId"));
  EXPECT_THAT(Read(log, {{"movieId"}}).notes, IsEmpty());
  EXPECT_THAT(Names(Read("1,31,2.5,1260759144\n")), ElementsAre("1", "2"));
}

TEST(Trace, TellsIdsApartByValue) {
  EXPECT_THAT(IdsOf("31\n31.0\n3.100000e+01\n0x1F\n031\n-31\n"), ElementsAre(0, 0, 0, 0, 0, 1));
  EXPECT_THAT(IdsOf("18446744073709551615\n18446744073709551614\n18446744073709551616\n-1\n0\n"),
              ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(IdsOf("00001e02\n00000100\n0000e123\n0000e124\n"), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(IdsOf("Toy Story\nHeat\ntoy story\nThe Big Sleep\nHeat\n"),
              ElementsAre(0, 1, 2, 3, 1));
}

TEST(Trace, SaysWhatItAssumed) {
  const Trace trace = Read("user,item\n1,NaN\n,1|2\n,7\n1,", {{"item"}, "user"});
  EXPECT_THAT(trace.tables[0].offsets, ElementsAre(0, 0, 1, 2));
  for (const char* note : {"'NaN' in line 2", "lists", "no --bag-by value", "no line end"}) {
    EXPECT_THAT(trace.notes, Contains(HasSubstr(note)));
  }
  EXPECT_THAT(Read("id\n1\n2\n3\n4\n5\n\x1b[2J\n").notes, Contains(HasSubstr("'\\x1b[2J'")));
  EXPECT_THAT(Read("1;2,3\n4;5,6\n").notes, Contains(HasSubstr("sep=,")));
  EXPECT_THAT(Read("id\nAb\nab\n").notes, Contains(HasSubstr("only in case")));
}

TEST(Trace, RefusesWithTheCause) {
  const std::string gzip = Gzip("id\n1\n2\n3\n");
  const std::pair<std::string, const char*> cases[] = {
      {"", "input.txt: it is empty"},
      {"user,item\n", "no data"},
      {"C1,C2\n", "no data"},
      {"user,item\n1,2\n3,4\n5", "cut off: line 4 has 1 cell"},
      {"user,item\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"},
      {"1 2\n3 4 5\n6 7 8\n", "line 1 has 2 cells"},
      {"user,item\n1,2\n3,\"4", "quote that opens in line 3"},
      {"user,item\n1,\"a\n2,b\n3,\"c\n4,d\n", "line 2"},
      {gzip.substr(0, gzip.size() - 3), "cut off"},
      {gzip.substr(0, gzip.size() - 8) + "12345678", "damaged"},
      {Utf16(u"\ufeffid\n1\n", false) + "2", "cut off"},
      {Gzip("PK\3\4xl/workbook.xml"), "zip archive"},
      {"\1\0\0\0\0\0\0\0"s, "binary"},
      {"[{\"user\": 1}]\n", "jq -c"},
      {"PK\3\4" + std::string(26, '\0') + "arr_0.npy", "numpy.savetxt"},
      {"ids:\n  - user: 1\n", "it is YAML"},
      {"PAR1\x15", "recperf trace "},
      {"click,buy,410,411,520\n0,0,1,2,3\n1,0,2,3,4\n", "whether line 1 is a header"},
      {"id\n1.23457E+17\n", "lost digits"},
      {"id\n9007199254740993.0\n", "lost digits"},
      {"id\n1\n1.029\n", "line 3, column 'id': '1.029' is a fraction"},
      {"al,fig\nbo,nut\n", "whether line 1 is a header"},
      {"id\n" + std::string(17 << 20, '1'), "longer than 16 MiB"},
  };
  for (const auto& [bytes, cause] : cases) EXPECT_THAT(Refusal(bytes), HasSubstr(cause));
  EXPECT_THAT(Refusal("a,b\n1,2\n", {{"c"}}), HasSubstr("its columns are a, b"));
  EXPECT_THAT(Refusal("1,2\n", {{"0"}}), HasSubstr("numbered 1 to 2"));
  EXPECT_THAT(Refusal("a,a\n1,2\n", {{"a"}}), HasSubstr("both match"));
  EXPECT_THAT(Refusal("a,b\n1,2\n", {{"a", "1"}}), HasSubstr("twice"));
  EXPECT_THAT(Refusal("a,b\n1,\n", {{"b"}}), HasSubstr("hold no id"));
  EXPECT_THROW(ReadTrace(testing::TempDir(), {}), InputError);
  EXPECT_THROW(ReadTrace(testing::TempDir() + "/absent", {}), InputError);
}

TEST(Trace, NoticesACutInsideTheLastHash) {
  std::string log = "user,item\n";
  for (int row = 0; row < 30; ++row) log += StrFormat("{},{:08x}\n", row, 0xabcdef00 + row);
  EXPECT_THAT(Refusal(log.substr(0, log.size() - 3)), HasSubstr("cut off: line 31 ends in"));
  EXPECT_EQ(Read(log.substr(0, log.size() - 1)).rows, 30);
  EXPECT_EQ(Read(log + "30,abc\n").rows, 31);
}

TEST(Trace, KeepsTheFirstLinesOfALongLogAndSaysSo) {
  const std::string log = "user,item\n1,7\n2,9\n1,8\n";
  const Trace trace = Read(log, {.columns = {"user", "item"}, .max_ids = 5});
  EXPECT_EQ(trace.rows, 2);
  EXPECT_THAT(trace.notes, ElementsAre(HasSubstr("first 2 rows")));
  EXPECT_THAT(Read(log, {.columns = {"user", "item"}, .max_ids = 6}).notes, IsEmpty());
}

// Long enough for line ends and UTF-16 pairs to straddle the reader's chunks.
TEST(Trace, AgreesWithAPlainLoopOnALongLog) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose.
  std::u16string log = u"\ufeffuser,item\r\n";
  std::map<uint64_t, size_t> bag_of_user;
  std::map<uint64_t, size_t> number_of_item;
  std::vector<Ids> bags;
  for (int row = 0; row < 200'000; ++row) {
    const uint64_t user = random() % 500;
    const uint64_t item = random() % 3000;
    const std::string cells = StrFormat("{},{}", user, item);
    log += std::u16string(cells.begin(), cells.end()) + u"\U0001f600\U0001f600\r\n";
    const size_t bag = bag_of_user.try_emplace(user, bag_of_user.size()).first->second;
    bags.resize(bag_of_user.size());
    bags[bag].push_back(static_cast<int64_t>(
        number_of_item.try_emplace(item, number_of_item.size()).first->second));
  }
  const TraceTable table = Read(Gzip(Utf16(log, false)), {{"item"}, "user"}).tables.at(0);
  ASSERT_EQ(table.offsets.size(), bags.size() + 1);
  for (size_t bag = 0; bag < bags.size(); ++bag) {
    ASSERT_EQ(
        Ids(table.ids.begin() + table.offsets[bag], table.ids.begin() + table.offsets[bag + 1]),
        bags[bag]);
  }
}

TEST(Trace, ReadsOrRefusesAnyText) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose.
  const char* pieces[] = {"\n", "\n", "\r", ",", ",",  ";",  " ",    "\t",  "\"", "\\",   "#", "1",
                          "23", "id", "-",  ".", "e+", "::", "\xe9", "```", "|",  "sep=", "NA"};
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string log;
    for (auto count = random() % 24; count > 0; --count)
      log += pieces[random() % std::size(pieces)];
    if (Refusal(log) != "accepted") continue;
    ++accepted;
    const Trace trace = Read(log);
    for (const TraceTable& table : trace.tables) {
      ASSERT_EQ(table.offsets.size(), trace.bags + 1) << log;
      ASSERT_EQ(table.offsets.back(), table.ids.size()) << log;
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace recperf::bench
