// traces/README.md says what the files hold.

#include <gmock/gmock.h>

#include <string>

#include "bench/input/trace.h"
#include "lib/core/error.h"
#include "tests/bench/input/temp_file.h"

namespace recperf::bench {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr const char* kFormats[] = {"zip.pt", "legacy.pt", "views.pt"};

std::string Saved(const std::string& name) {
  return ContentsOf("tests/bench/input/traces/" + name);
}

Trace Read(const std::string& bytes, const TraceOptions& options = {}) {
  return ReadTrace(TempFile(bytes), options);
}

void ExpectTheSavedTrace(const Trace& trace) {
  EXPECT_EQ(trace.bags, 2);
  ASSERT_EQ(trace.tables.size(), 3);
  EXPECT_THAT(trace.tables[0].ids, ElementsAre(0, 1, 0));
  EXPECT_THAT(trace.tables[0].offsets, ElementsAre(0, 2, 3));
  EXPECT_THAT(trace.tables[1].ids, IsEmpty());
  EXPECT_EQ(trace.tables[2].name, "table_2");
  EXPECT_THAT(trace.tables[2].ids, ElementsAre(0, 1, 2, 0));
  EXPECT_THAT(trace.tables[2].offsets, ElementsAre(0, 2, 4));
  EXPECT_EQ(trace.tables[2].unique_ids, 3);
  EXPECT_THAT(trace.notes, ElementsAre(HasSubstr("1 pruned")));
}

TEST(TorchTrace, ReadsEachFormatPlainOrGzip) {
  for (const char* name : kFormats) {
    SCOPED_TRACE(name);
    ExpectTheSavedTrace(Read(Saved(name)));
    ExpectTheSavedTrace(Read(Gzip(Saved(name))));
  }
}

TEST(TorchTrace, ChoosesTablesByNameOrNumberInAnyOrder) {
  const Trace trace = Read(Gzip(Saved("zip.pt")), {.columns = {" Table 2", "1"}});
  ASSERT_EQ(trace.tables.size(), 2);
  EXPECT_THAT(trace.tables[0].ids, ElementsAre(0, 1, 2, 0));
  EXPECT_EQ(trace.tables[1].name, "table_0");
  EXPECT_THAT(trace.tables[1].ids, ElementsAre(0, 1, 0));
}

TEST(TorchTrace, KeepsTheFirstSamplesOfALongTraceAndSaysSo) {
  for (const int64_t max_ids : {1, 5, 7}) {
    const Trace trace = Read(Saved("zip.pt"), {.max_ids = max_ids});
    EXPECT_EQ(trace.bags, 1);
    EXPECT_THAT(trace.tables[2].ids, ElementsAre(0, 1));
    EXPECT_THAT(trace.notes, Contains(HasSubstr("first 1 of 2 samples, with 5 of 8 ids")));
  }
  ExpectTheSavedTrace(Read(Saved("zip.pt"), {.max_ids = 8}));
}

TEST(TorchTrace, RefusesWithTheCause) {
  const auto expect = [](const std::string& bytes, const TraceOptions& options, const char* cause) {
    EXPECT_THAT([&] { Read(bytes, options); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  };
  expect(Saved("floats.pt"), {}, "FloatStorage");
  expect(Saved("zip.pt"), {.bag_by = "user"}, "drop --bag-by");
  expect(Saved("zip.pt"), {.columns = {"4"}}, "numbered 1 to 3");
  expect(Saved("zip.pt"), {.columns = {"table_1"}}, "hold no id");
  std::string changed = Saved("zip.pt");
  changed[changed.find("\xff\xff\xff\x7f")] = 0;
  expect(changed, {}, "fails its checksum");
}

TEST(TorchTrace, RefusesAFileThatIsCutAnywhere) {
  for (const char* name : kFormats) {
    const std::string bytes = Saved(name);
    for (size_t size = 64; size < bytes.size(); size += 3) {
      ASSERT_THAT([&] { Read(bytes.substr(0, size)); },
                  ThrowsMessage<InputError>(HasSubstr("cut off")))
          << name << " at " << size;
    }
    const std::string gzip = Gzip(bytes);
    EXPECT_THROW(Read(gzip.substr(0, gzip.size() - 1)), InputError);
  }
}

// The legacy format has no checksums, so there damage can only be survived.
TEST(TorchTrace, NeverMisreadsADamagedZip) {
  for (const char* name : {"zip.pt", "legacy.pt"}) {
    const std::string bytes = Saved(name);
    size_t refused = 0;
    for (size_t at = 0; at < bytes.size(); ++at) {
      std::string damaged = bytes;
      damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 8));
      try {
        const Trace trace = Read(damaged);
        if (bytes.starts_with("PK")) ExpectTheSavedTrace(trace);
      } catch (const InputError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, bytes.size() / 4) << name;
  }
}

}  // namespace
}  // namespace recperf::bench
