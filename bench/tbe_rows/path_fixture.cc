#include "bench/tbe_rows/path_fixture.h"

#include <ATen/ATen.h>

#include <bit>
#include <span>

#include "bench/tbe_rows/trainer.h"
#include "lib/tbe/row_layout.h"

namespace recperf::bench {
namespace {

constexpr int64_t kBagSize = 16;

}  // namespace

// NOLINTNEXTLINE(modernize-pass-by-value): set-up code, whose callers keep their config
PathFixture::PathFixture(const Model& model, const SsdConfig& ssd, FilledStores& filled)
    : config_(model.config),
      ssd_(ssd),
      filled_(filled),
      dense_(config_),
      offsets_(at::arange(0, batch_rows() + 1, kBagSize).to(DeviceOf(config_))),
      grad_output_(
          at::randn({batch_rows() / kBagSize, config_.tables[0].dim}).to(DeviceOf(config_))) {}

int64_t PathFixture::row_bytes() const { return RowLayout(config_, ssd_).stored().bytes(); }

void PathFixture::UseFilledStore() {
  tbe_.reset();
  ssd_ = filled_.Placed(config_, ssd_);
  FillStore(config_, ssd_);
}

void PathFixture::UseNewStore() {
  tbe_.reset();
  ssd_.store.directory = scratch_.emplace(filled_.ssd_dir()).path() / "ours";
}

void PathFixture::Open() {
  tbe_.reset();
  tbe_.emplace(config_, ssd_);
}

SsdStats PathFixture::stats() const { return tbe_ ? tbe_->stats() : SsdStats(); }

at::Tensor PathFixture::Walk(int64_t& walked) const {
  const at::Tensor ids = at::empty({batch_rows()}, at::kLong);
  const int shift = static_cast<int>(std::bit_width(static_cast<uint64_t>(span_))) / 2;
  for (int64_t& id : std::span(ids.mutable_data_ptr<int64_t>(), ids.numel())) {
    // Each of these steps maps the ids below span_ one to one.
    id = walked++ & (span_ - 1);
    for (int round = 0; round < 2; ++round) id = ((id ^ id >> shift) * 0x9E3779B1) & (span_ - 1);
  }
  return ids.to(DeviceOf(config_));
}

void PathFixture::Advance(int64_t span) {
  span_ = span;
  ids_ = Walk(walked_);
}

void PathFixture::DrawForTwin() { twin_ids_ = Walk(twin_walked_); }

void PathFixture::Step(bool train) {
  const auto step = [&](Tbe& tbe) {
    tbe.set_training(train);
    at::Tensor output = tbe.Forward(ids_, offsets_);
    if (train) tbe.Backward(grad_output_);
    return output;
  };
  const at::Tensor output = step(*tbe_);
  if (train) trained_ = ids_;
  if (checking_) Require(output.equal(step(dense_)), "an output differs from the dense TBE's");
}

void PathFixture::Lookup() { Step(/*train=*/false); }

void PathFixture::Train() { Step(/*train=*/true); }

void PathFixture::LookupInMemory() {
  dense_.set_training(false);
  dense_.Forward(twin_ids_, offsets_);
}

void PathFixture::FinishCheck() {
  if (trained_.defined()) RequireSameRows(*tbe_, dense_, 0, trained_.cpu());
  checking_ = false;
}

}  // namespace recperf::bench
