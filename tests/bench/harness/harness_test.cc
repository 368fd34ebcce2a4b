// The parts of the harness that need no clock.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/mman.h>

#include <fstream>
#include <vector>

#include "bench/harness/machine.h"
#include "bench/harness/memory_ceilings.h"
#include "bench/harness/pairing.h"
#include "bench/harness/ranges.h"
#include "bench/harness/setting_text.h"
#include "bench/harness/table.h"
#include "bench/harness/trial.h"
#include "bench/harness/usage.h"
#include "lib/support/scratch_folder.h"
#include "lib/support/units.h"
#include "tests/support/temp_folder.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// Its sides cost 1, 3 and 0.5 units, on a machine whose speed the test sets.
struct MadeUpRow : Row {
  RowInfo Info() const override {
    return {.baseline = "b", .ceiling = "c", .block = block, .defaults = "d", .samples = samples};
  }
  std::optional<double> TimeDefaults(int64_t iterations) override {
    if (!defaults_cost) return std::nullopt;
    return unit * *defaults_cost * static_cast<double>(iterations);
  }
  void Check() override {}
  void Run(Side /*side*/, int64_t /*iterations*/) override {}
  double Time(Side side, int64_t iterations) override {
    const double cost = side == Side::kOurs ? 1 : side == Side::kBaseline ? 3 : 0.5;
    return unit * cost * static_cast<double>(iterations) +
           (side == Side::kOurs ? std::exchange(stall, 0) : 0);
  }
  int64_t block = 0;
  int64_t samples = 0;
  double unit = 1e-6;
  double stall = 0;
  std::optional<double> defaults_cost;
};

void RunRound(Pairing& pairing) {
  for (const Side side : pairing.StartRound()) pairing.Run(side, pairing.slice(side));
  pairing.RunDefaults(pairing.slice(Side::kOurs));
}

TEST(SelfSeconds, LeavesOutChildrenTheHarnessAndUntimedWork) {
  const internal::RangeEvent events[] = {{"draw", "", 1, 0, 9},   {"ours", "", 1, 10, 100},
                                         {"step", "", 1, 10, 90}, {"copy", "", 1, 20, 50},
                                         {"copy", "", 1, 50, 90}, {"read", "", 2, 60, 80}};
  const std::map<std::string, double> self = SelfSeconds(events);
  ASSERT_EQ(self.size(), 3);
  EXPECT_NEAR(self.at("step"), 10e-9, 1e-15);
  EXPECT_NEAR(self.at("copy"), 70e-9, 1e-15);
  EXPECT_NEAR(self.at("read"), 20e-9, 1e-15);
}

TEST(Pairing, RatiosSurviveDriftAndAStall) {
  MadeUpRow row;
  Pairing pairing(row, SidesOf(row.Info(), /*baselines=*/true), 1);
  EXPECT_EQ(pairing.slice(Side::kOurs), 1000);
  EXPECT_EQ(pairing.slice(Side::kBaseline), 333);
  row.stall = 1;
  for (int round = 0; round < 9; ++round, row.unit *= 1.3) RunRound(pairing);
  EXPECT_NEAR(*pairing.Ratio(Side::kBaseline), 3, 1e-9);
  EXPECT_NEAR(*pairing.Ratio(Side::kCeiling), 0.5, 1e-9);
}

TEST(Pairing, DearSamplesMakeShortSlices) {
  MadeUpRow row;
  row.samples = 200;
  EXPECT_EQ(CalibrateSlice(row, Side::kOurs), 10);
  row.unit = 3e-4;
  EXPECT_EQ(CalibrateSlice(row, Side::kOurs), 3);
  EXPECT_EQ(CalibrateSlice(row, Side::kBaseline), 1);
}

TEST(Pairing, BackgroundWorkCountsInFull) {
  MadeUpRow row;
  row.block = 4;
  Pairing pairing(row, SidesOf(row.Info(), /*baselines=*/true), 1);
  row.stall = 12e-6;  // as much as the three blocks together
  for (int round = 0; round < 3; ++round) RunRound(pairing);
  EXPECT_NEAR(*pairing.Ratio(Side::kBaseline), 1.5, 1e-9);
}

TEST(Pairing, TheSpeedupIsOverTheFasterOfTheTunedBaselineAndItsDefaults) {
  for (const auto& [defaults, speedup] :
       {std::pair<std::optional<double>, double>{5, 3}, {2, 2}, {std::nullopt, 3}}) {
    MadeUpRow row;
    row.defaults_cost = defaults;
    Pairing pairing(row, SidesOf(row.Info(), /*baselines=*/true), 1);
    row.stall = 1e-3;  // doubles our first slice
    for (int round = 0; round < 6; ++round) RunRound(pairing);
    Counters ratios = pairing.Ratios();
    EXPECT_NEAR(ratios["speedup"], speedup, 1e-9);
    EXPECT_NEAR(ratios["speedup_low"], speedup / 2, 1e-9);
    EXPECT_NEAR(ratios["speedup_high"], speedup, 1e-9);
    EXPECT_NEAR(ratios["speedup_over_defaults"], defaults.value_or(3), 1e-9);
  }
}

TEST(Trial, TakesTheShortestMedianNotTheLuckiestTurn) {
  double now = 0;
  int calls_of_first = 0;
  const auto run = [&](size_t way) {
    if (way == 0) now += ++calls_of_first == 1 ? 0.01 : 0.2;
    if (way == 1) now += 0.05;
    if (way == 2) now += 0.1;
  };
  EXPECT_EQ(FastestWay(3, run, [&] { return now; }), 1);
  EXPECT_EQ(calls_of_first, 3);
}

TEST(SettingText, CountsRunsAndTellsLongListsApart) {
  EXPECT_EQ(ListText({"128", "128", "128", "64", "128"}), "3*128,64,128");
  std::vector<std::string> many;
  many.reserve(1000);
  for (int i = 0; i < 1000; ++i) many.push_back(std::to_string(i));
  const std::string text = ListText(many);
  EXPECT_LT(text.size(), 100);
  many.back() = "0";
  EXPECT_NE(ListText(many), text);
  // The check value of CRC-32, since files of different builds are compared.
  EXPECT_EQ(Fingerprint(as_bytes(std::span(std::string_view("123456789")))), "crc32:cbf43926");
}

TEST(Pairing, EverySideLeadsSomeRounds) {
  MadeUpRow row;
  Pairing pairing(row, SidesOf(row.Info(), /*baselines=*/true), 1);
  std::set<Side> leaders;
  for (int round = 0; round < 30; ++round) leaders.insert(pairing.StartRound()[0]);
  EXPECT_EQ(leaders.size(), 3);
  EXPECT_THAT(SidesOf(row.Info(), /*baselines=*/false), testing::ElementsAre(Side::kOurs));
}

TEST(Table, ShowsThreeDigits) {
  EXPECT_EQ(FormatSeconds(1.234e-9), "1.23 ns");
  EXPECT_EQ(FormatSeconds(999.7e-6), "1.00 ms");
  EXPECT_EQ(FormatSeconds(9.996), "10.0 s");
  EXPECT_EQ(FormatRate(456.7e9, "B"), "457 GB/s");
}

TEST(Ceilings, TouchEveryLineAndChangeNothing) {
  std::vector<std::byte> table(1024);
  for (size_t i = 0; i < table.size(); ++i) table[i] = static_cast<std::byte>(i / 64);
  const std::vector<std::byte> before = table;
  const std::vector<int64_t> rows{7, 1};
  const std::vector<const std::byte*> halves{table.data(), &table[512]};
  for (size_t way = 0; way < kPrefetchWays; ++way) {
    EXPECT_EQ(ReadRows(table.data(), 128, rows, way), 4);
    EXPECT_EQ(StreamingRead(halves, 512, way), 16);
    RewriteRows(table.data(), 128, rows, way);
    EXPECT_EQ(table, before);
  }
}

// A prefetch maps no page, and a load does.
TEST(Ceilings, LoadWhatTheyAreGivenAndNoMore) {
  constexpr int64_t kPage = 4096;
  for (size_t way = 0; way < kPrefetchWays; ++way) {
    std::vector<unsigned char> mapped(8);
    void* table = mmap(nullptr, 8 * kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(table, MAP_FAILED);
    madvise(table, 8 * kPage, MADV_NOHUGEPAGE);
    ReadRows(static_cast<const std::byte*>(table), 2 * kPage, std::vector<int64_t>{3, 1}, way);
    StreamingRead(std::vector{static_cast<const std::byte*>(table)}, kPage, way);
    ASSERT_EQ(mincore(table, 8 * kPage, mapped.data()), 0);
    munmap(table, 8 * kPage);
    EXPECT_EQ(mapped, (std::vector<unsigned char>{1, 0, 1, 1, 0, 0, 1, 1})) << way;
  }
}

TEST(Ceilings, CopyEveryByteAndNoMore) {
  std::vector<std::byte> from(70'000);
  for (size_t i = 0; i < from.size(); ++i) from[i] = static_cast<std::byte>(1 + i % 251);
  for (const int pages : {0, kCachedLoop, 1, 8}) {
    for (const int64_t bytes : {0, 5, 4161, 69'000}) {
      std::vector<std::byte> to(from.size());
      std::vector<std::byte> expected = to;
      std::copy_n(&from[1], bytes, &expected[3]);
      BareCopy(&to[3], &from[1], bytes, pages);
      EXPECT_TRUE(to == expected) << bytes << " bytes, " << pages << " pages";
    }
  }
}

class DescribedMachine : public testing::Test {
 protected:
  void Write(const fs::path& file, const std::string& text) const {
    fs::create_directories((root.path() / file).parent_path());
    std::ofstream(root.path() / file) << text;
  }
  TempFolder root;
};

TEST_F(DescribedMachine, FindsTheDiskBehindAFolder) {
  Write("proc/self/mountinfo",
        "22 1 259:1 / / rw shared:1 - ext4 /dev/nvme0n1 rw\n"
        "23 22 0:30 / /mnt/my\\040data rw - nfs4 files:/export rw\n"
        "24 22 0:31 / /tmp rw shared:5 master:2 - tmpfs tmpfs rw\n");
  Write("sys/dev/block/259:1/device/model", "Fast SSD   \n");
  const Disk local = DiskBehind("/tmp2/x", root.path());
  EXPECT_EQ(local.file_system, "ext4");
  EXPECT_EQ(local.device, "nvme0n1 (Fast SSD)");
  EXPECT_EQ(local.warning, "");
  EXPECT_THAT(DiskBehind("/tmp", root.path()).warning, HasSubstr("memory"));
  const Disk remote = DiskBehind("/mnt/my data/x", root.path());
  EXPECT_THAT(remote.warning, HasSubstr("network"));
  EXPECT_EQ(remote.device, "nfs4");
}

TEST_F(DescribedMachine, FindsGpusAndTheTightestMemoryLimit) {
  EXPECT_THAT(InstalledGpus(root.path()), testing::IsEmpty());
  Write("proc/driver/nvidia/gpus/0000:01:00.0/information", "Model: \t\t NVIDIA H100\nIRQ: 1\n");
  EXPECT_THAT(InstalledGpus(root.path()), testing::ElementsAre("NVIDIA H100"));

  Write("proc/meminfo", "MemTotal: 9 kB\nMemAvailable:   8 kB\n");
  EXPECT_EQ(AvailableMemory(root.path()), 8192);
  Write("proc/self/cgroup", "0::/job/step\n");
  Write("sys/fs/cgroup/job/step/memory.max", "max\n");
  Write("sys/fs/cgroup/job/memory.max", "5000\n");
  Write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_EQ(AvailableMemory(root.path()), 4000);
}

TEST(UsageMeter, CountsOnlyReadsThatReachTheDevice) {
  const TempFolder folder;
  if (!ProbeIo(folder.path()).counted) GTEST_SKIP() << "no block device behind " << folder.path();
  EXPECT_TRUE(fs::is_empty(folder.path()));
  std::string bytes(1 << 20, '\0');
  std::ranges::generate(bytes, std::minstd_rand(bytes.size()));
  const fs::path file = folder.path() / "file";
  const auto read = [&] { std::ifstream(file).read(bytes.data(), std::ssize(bytes)); };
  UsageMeter meter;
  meter.Measure([&] { std::ofstream(file) << bytes; });
  EXPECT_GE(meter.written_bytes(), bytes.size());
  meter.Measure(read);
  EXPECT_LT(meter.read_bytes(), bytes.size());
  DropFromPageCache(folder.path());
  meter.Measure(read);
  EXPECT_GE(meter.read_bytes(), bytes.size());
}

TEST(UsageMeter, LeavesOutMemoryThatOthersTookInBetween) {
  constexpr int64_t kBytes = 40 << 20;
  std::vector<std::vector<char>> held;
  UsageMeter meter;
  meter.Measure([&] { held.emplace_back(kBytes, 1); });
  held.emplace_back(4 * kBytes, 1);
  meter.Measure([&] { held.emplace_back(kBytes, 1); });
  EXPECT_GT(meter.peak_memory(), 1.9 * kBytes);
  EXPECT_LT(meter.peak_memory(), 3 * kBytes);
}

TEST(SettleMalloc, KeepsFreedBlocksForTheNextIteration) {
  if (mallinfo2().arena == 0) GTEST_SKIP() << "this is not glibc's malloc";
  constexpr size_t kBytes = 20 << 20;
  malloc_trim(0);
  SettleMalloc();
  {
    const std::vector<std::vector<char>> blocks(2, std::vector<char>(kBytes / 2, 1));
    EXPECT_GE(mallinfo2().uordblks, kBytes);
  }
  EXPECT_GE(mallinfo2().fordblks, kBytes);
}

TEST_F(DescribedMachine, ScratchRemovesOnlyWhatADeadRunLeft) {
  Write("recperf-scratch-dead/.recperf-owner", "123\n");
  Write("recperf-scratch-users/notes.txt", "mine");
  Write("other/.recperf-owner", "123\n");
  {
    const ScratchFolder first(root.path());
    const ScratchFolder second(root.path());
    EXPECT_TRUE(fs::exists(first.path()));
  }
  EXPECT_THAT(
      std::vector<fs::path>(fs::directory_iterator(root.path()), {}),
      testing::UnorderedElementsAre(root.path() / "recperf-scratch-users", root.path() / "other"));
}

}  // namespace
}  // namespace recperf::bench
