#include <optional>
#include <utility>

#include "bench/harness/gpu_row.h"
#include "bench/harness/machine.h"
#include "bench/harness/raw_disk.h"
#include "bench/harness/usage.h"
#include "bench/tbe_rows/paths.h"
#include "bench/tbe_rows/rows.h"
#include "bench/tbe_rows/trainer.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using Ceiling = Path::Ceiling;

class PathSides : public Row {
 public:
  PathSides(const std::string& name, const Model& model, const SsdPlan& plan, FilledStores& filled)
      : io_(filled.io()),
        scratch_(filled.ssd_dir()),
        fixture_(model, OurConfig(model, plan), filled),
        path_(MakePath(name, fixture_)),
        ceiling_(plan.ceiling ? path_.ceiling : Ceiling::kNone) {
    if (ceiling_ == Ceiling::kRawReads || ceiling_ == Ceiling::kRawWrites) {
      disk_.emplace(scratch_.path(), model.WeightBytes(), fixture_.row_bytes());
    }
    if (ceiling_ == Ceiling::kRawReads) disk_->ChooseGap(path_.rows);
    if (ceiling_ == Ceiling::kRawWrites) disk_->ChooseWriters(path_.rows * fixture_.row_bytes());
  }

  RowInfo Info() const override {
    return {.ours = StrFormat("{}, {} rows, {}", path_.what, path_.rows, io_mode_),
            .ceiling = ceiling_ == Ceiling::kInMemory ? "the same lookup in the dense TBE"
                       : ceiling_ == Ceiling::kRawReads
                           ? "raw random reads (" + disk_->ReadMethod() + ")"
                       : ceiling_ == Ceiling::kRawWrites
                           ? "raw sequential writes (" + disk_->WriteMethod() + ")"
                           : "",
            .bytes = path_.rows * fixture_.row_bytes(),
            .items = path_.rows,
            .block = 1};
  }

  void Check() override {
    Prepare(Side::kOurs, 1);
    const SsdStats before = fixture_.stats();
    Time(Side::kOurs, 1);
    if (path_.count != nullptr) {
      const int64_t rows = fixture_.stats().*path_.count - before.*path_.count;
      Require(rows == path_.rows, StrFormat("{} of {} rows took this path", rows, path_.rows));
    }
    if (path_.ceiling == Ceiling::kRawReads && io_.counted) {
      Require(2 * meter_.read_bytes() >= path_.rows * fixture_.row_bytes(),
              StrFormat("the device read only {} bytes", meter_.read_bytes()));
    }
    path_.check();
    fixture_.FinishCheck();
    io_mode_ =
        fixture_.tbe().store_stats().io_mode + (io_.counted ? "" : ", NOT on a block device");
  }

  Counters Count() override {
    Prepare(Side::kOurs, 1);
    const SsdStats before = fixture_.stats();
    path_.work();
    return {
        {"store_reads", static_cast<double>(fixture_.stats().store_reads - before.store_reads)},
        {"store_writes", static_cast<double>(fixture_.stats().store_writes - before.store_writes)}};
  }

  void Prepare(Side side, int64_t /*iterations*/) override {
    if (side == Side::kOurs) {
      path_.prepare();
      if (!io_.direct_io) DropFromPageCache(fixture_.ssd().store.directory);
    } else if (ceiling_ == Ceiling::kInMemory) {
      fixture_.DrawForTwin();
    }
  }

  void Run(Side side, int64_t iterations) override { Time(side, iterations); }

  double Time(Side side, int64_t iterations) override {
    double seconds = 0;
    for (int64_t i = 0; i < iterations; ++i) {
      if (i > 0) Prepare(side, 1);
      if (side == Side::kOurs) {
        meter_.Measure([&] {
          seconds += SecondsOf([this] {
            path_.work();
            AwaitKernels(fixture_.tbe());
          });
        });
        ++iterations_;
      } else {
        seconds += SecondsOf([this] { RunCeiling(); });
      }
    }
    return seconds;
  }

  Counters Report() override {
    const auto iterations = static_cast<double>(std::exchange(iterations_, 0));
    const UsageMeter meter = std::exchange(meter_, {});
    if (iterations == 0 || !io_.counted) return {};
    return {{"device_read_bytes", static_cast<double>(meter.read_bytes()) / iterations},
            {"device_write_bytes", static_cast<double>(meter.written_bytes()) / iterations}};
  }

 private:
  void RunCeiling() {
    if (ceiling_ == Ceiling::kInMemory) fixture_.LookupInMemory();
    if (ceiling_ == Ceiling::kRawReads) disk_->ReadBatch(path_.rows);
    if (ceiling_ == Ceiling::kRawWrites) disk_->WriteSequential(path_.rows * fixture_.row_bytes());
  }

  const IoSupport io_;
  const ScratchFolder scratch_;
  PathFixture fixture_;
  const Path path_;
  const Ceiling ceiling_;
  std::optional<RawDisk> disk_;
  std::string io_mode_;
  UsageMeter meter_;
  int64_t iterations_ = 0;
};

}  // namespace

std::unique_ptr<Row> PathRow(const std::string& path, const Model& model, const SsdPlan& plan,
                             FilledStores& filled) {
  RequireMemory(NeedsOf(model, plan).memory);
  auto row = std::make_unique<PathSides>(path, model, plan, filled);
  if (model.config.gpu < 0) return row;
  return OnGpu(std::move(row), static_cast<int>(model.config.gpu), /*hold=*/false);
}

}  // namespace recperf::bench
