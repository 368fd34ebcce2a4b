// Fails each allocation of ours in turn, as SQLite's tests do. The linker sends only this program's
// own calls here, so RocksDB, libtorch and libstdc++ keep their memory, but for that of tensors.

#include <ATen/ATen.h>
#include <c10/core/CPUAllocator.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <functional>
#include <new>

#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/ssd_tbe.h"
#include "tests/lib/tbe/checks.h"
#include "tests/support/temp_folder.h"

namespace {

// The allocation that takes it from 0 to -1 fails, on whichever thread.
std::atomic<int64_t> countdown = -1;

bool Fails() {
  if (countdown < 0) return false;
  return countdown-- == 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {
void* __real__Znwm(size_t);
void* __real__Znam(size_t);
void* __real__ZnwmSt11align_val_t(size_t, std::align_val_t);
void* __real_mmap(void*, size_t, int, int, int, off_t);

void* __wrap__Znwm(size_t bytes) { return Fails() ? throw std::bad_alloc() : __real__Znwm(bytes); }
void* __wrap__Znam(size_t bytes) { return Fails() ? throw std::bad_alloc() : __real__Znam(bytes); }
void* __wrap__ZnwmSt11align_val_t(size_t bytes, std::align_val_t alignment) {
  return Fails() ? throw std::bad_alloc() : __real__ZnwmSt11align_val_t(bytes, alignment);
}
void* __wrap_mmap(void* place, size_t bytes, int access, int flags, int file, off_t offset) {
  return Fails() ? MAP_FAILED : __real_mmap(place, bytes, access, flags, file, offset);
}

// Waiting for the disk would take most of the time.
int __wrap_fsync(int /*file*/) { return 0; }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace recperf {
namespace {

using testing::HasSubstr;

struct FailingAllocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    return Fails() ? throw std::bad_alloc() : c10::GetDefaultCPUAllocator()->allocate(bytes);
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

// Calls trial(attempt) until no allocation is left to fail. attempt(work) runs `work` with the next
// one failing, and says whether it came to its end.
using Attempt = std::function<bool(const std::function<void()>&)>;
void ForEachAllocation(const std::function<void(const Attempt&)>& trial) {
  static FailingAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
  int64_t position = 0;
  for (bool reached = true; reached && !testing::Test::HasFailure(); ++position) {
    SCOPED_TRACE(testing::Message() << "allocation " << position);
    trial([&](const std::function<void()>& work) {
      bool ended = true;
      countdown = position;
      try {
        work();
      } catch (const std::exception&) {
        ended = false;
      }
      reached = countdown.exchange(-1) < 0;
      EXPECT_TRUE(ended || reached);
      return ended;
    });
  }
  std::cout << position - 1 << " allocations failed in turn\n";
  EXPECT_GT(position, 20);
}

const TbeConfig kConfig{.tables = {{64, 4}, {.rows = 64, .dim = 8, .expire_after_steps = 1}},
                        .optimizer = {.learning_rate = 0.5F}};

// Each step has other ids, and more of them than the cache has rows.
at::Tensor Ids(int64_t step) { return (at::arange(24) * 5 + step * 7) % 64; }

// The tensors are made beforehand, because libtorch's inline code is compiled into this program.
struct Inputs {
  explicit Inputs(int64_t step) : ids(Ids(step)), next_ids(Ids(step + 1)) {}

  void Train(Tbe& tbe) {
    tbe.Prefetch(next_ids, offsets);
    output = tbe.Lookup(ids, offsets, weights);
    output.backward(gradient);
  }

  at::Tensor ids;
  at::Tensor next_ids;
  at::Tensor offsets = at::arange(0, 25, 4);
  at::Tensor weights = at::full({24}, 0.5).requires_grad_();
  at::Tensor gradient = at::ones({3, 12});
  at::Tensor output;  // kept, because libtorch allocates in the destructor of its graph
};

void ExpectRowsOfItsStep(Tbe& tbe) {
  DenseTbe expected(kConfig);
  while (expected.steps() < tbe.steps()) Inputs(expected.steps()).Train(expected);
  ExpectSameRows(tbe, expected);
}

// False if it refuses, as it must then do each time, with the cause.
bool IsUsable(const std::function<void()>& use) {
  try {
    use();
    return true;
  } catch (const std::exception& first) {
    EXPECT_THAT(first.what(), HasSubstr("bad_alloc"));
  }
  EXPECT_THAT(use, testing::ThrowsMessage<std::exception>(HasSubstr("bad_alloc")));
  return false;
}

TEST(NoMemoryTest, ADenseStepIsWholeOrUndoneOrEndsTheTbe) {
  ForEachAllocation([](const Attempt& attempt) {
    DenseTbe tbe(kConfig);
    Inputs inputs(0);
    const bool ended = attempt([&] { inputs.Train(tbe); });
    if (ended) {
      EXPECT_EQ(tbe.steps(), 1);
    }
    if (IsUsable([&] { Inputs(tbe.steps()).Train(tbe); })) ExpectRowsOfItsStep(tbe);
  });
}

class SsdNoMemoryTest : public testing::TestWithParam<StoreKind> {};

TEST_P(SsdNoMemoryTest, AStepAFlushAndACheckpointLoseNoCommit) {
  ForEachAllocation([](const Attempt& attempt) {
    const TempFolder folder;
    const SsdConfig ssd{.store = {.directory = folder.path(),
                                  .shards = 1,
                                  .io_threads = 2,
                                  .write_buffer_bytes = 1 << 20,
                                  .kind = GetParam()},
                        .cache_rows = 8,
                        .enable_optimizer_offloading = GetParam() == StoreKind::kRocksDb,
                        .host_tier_rows = 4};
    int64_t saved = 2;
    {
      SsdTbe tbe(kConfig, ssd);
      for (const int64_t step : {0, 1}) Inputs(step).Train(tbe);
      tbe.Checkpoint();
      Inputs inputs(2);
      if (attempt([&] {
            inputs.Train(tbe);
            tbe.Flush();
            tbe.Checkpoint();
          })) {
        saved = 3;
      }
      const auto go_on = [&] {
        ExpectRowsOfItsStep(tbe);
        tbe.Checkpoint();
      };
      if (IsUsable(go_on)) saved = tbe.steps();
    }
    SsdTbe reopened(kConfig, ssd);
    EXPECT_GE(reopened.steps(), saved);
    ExpectRowsOfItsStep(reopened);
  });
}

INSTANTIATE_TEST_SUITE_P(BothKinds, SsdNoMemoryTest,
                         testing::Values(StoreKind::kDirect, StoreKind::kRocksDb));

}  // namespace
}  // namespace recperf
