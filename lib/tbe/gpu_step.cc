// A step on a GPU. While the caller's stream runs the lookup and the model, a side stream groups
// the ids by row, so the backward pass has only the update left to do.

#include <ATen/ATen.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <utility>

#include "lib/core/nvtx.h"
#include "lib/launch/cuda_stream.h"
#include "lib/launch/launch.h"
#include "lib/launch/launch_embedding.h"
#include "lib/tbe/gpu_context.h"
#include "lib/tbe/step.h"
#include "lib/tbe/tbe.h"

namespace recperf::internal {
namespace {

namespace cuda = kernels::cuda;
using Turn = GpuContext::Turn;

cuda::Integers IntegersOf(const at::Tensor& tensor) {
  return {tensor.const_data_ptr(), tensor.scalar_type() == at::kLong};
}

template <class T>
std::vector<T> Download(const T* on_device, int64_t count, const Turn& turn) {
  std::vector<T> values(count);
  if (count > 0) cuda::EngineCopy(values.data(), on_device, count * sizeof(T), turn.handle);
  turn.stream.synchronize();
  return values;
}

class GpuStep final : public Step {
 public:
  GpuStep(StepSetting setting, GpuContext& gpu, CheckedBatch checked, bool on_host)
      : Step(std::move(setting), std::move(checked), on_host), gpu_(gpu) {}

  ~GpuStep() override {
    try {
      LeaveToSideStream();
    } catch (const std::exception&) {
      // CUDA has failed, so nothing runs any more.
    }
  }

  void StartOnDevice(const DeviceBatch& given) {
    sizes_ = given.sizes;
    const BoundsCheck check = config().bounds_check;
    const bool mends = check == BoundsCheck::kWarning || check == BoundsCheck::kIgnore;
    const cuda::Faults faults = check == BoundsCheck::kIgnore
                                    ? cuda::Faults{}
                                    : gpu_.faults(check != BoundsCheck::kNone, !mends);
    gpu_.Queue([&](const Turn& turn) {
      captured_ = turn.capturing;
      cuda::Batch batch{
          IntegersOf(given.offsets),
          IntegersOf(given.indices),
          /*ids=*/nullptr,
          given.sample_weights.defined() ? given.sample_weights.const_data_ptr<float>() : nullptr,
          static_cast<int32_t>(given.offsets.numel() - 1),
          static_cast<int32_t>(given.indices.numel()),
          config().tables[0].pooling != Pooling::kNone};
      StreamMemory mended;
      if (mends) {
        mended = StreamMemory(4 * cuda::MendedOffsetsSize(batch), gpu_.device());
        cuda::MendOffsets(batch, mended.as<int32_t>(), faults, turn.handle);
        batch.offsets = {mended.as<int32_t>(), /*wide=*/false};
      }
      FindRows(turn);
      Start(batch, faults, turn);
    });
    if (check == BoundsCheck::kDeferred && setting_.will_update) gpu_.LetSkipSteps();
  }

  at::Tensor Lookup() override {
    if (lease_) {
      gpu_.Queue([this](const Turn& turn) {
        FindRows(turn);
        Start(UploadBatch(), {}, turn);
      });
    }
    return std::move(output_);
  }

  void KeepRows() override {
    if (kept_) return;
    Continue([this](const Turn& turn) {
      const cuda::FeatureTable& table = features_->table;
      StreamMemory kept(int64_t{4} * listing_->num_ids * table.widest, gpu_.device());
      cuda::KeepRows(table, *listing_, kept.as<float>(), turn.handle);
      kept_ = std::move(kept);
    });
  }

  at::Tensor ReadGradients(const at::Tensor& grad_output) const override {
    CheckCapture(IsCapturing(gpu_.device()));
    at::Tensor gradients = Step::ReadGradients(grad_output);
    const bool aligned = reinterpret_cast<uintptr_t>(gradients.const_data_ptr()) % 16 == 0;
    return aligned ? gradients : gradients.detach().clone();
  }

  at::Tensor SampleWeightGradients(const at::Tensor& gradients, float max_gradient) override {
    at::Tensor result;
    Continue([&](const Turn& turn) {
      RECPERF_RANGE("tbe/weight_gradients", listing_->num_ids);
      result = at::empty({listing_->num_ids}, at::dtype(at::kFloat).device(gpu_.device()));
      if (kept_) kept_->UseOn(turn.stream);
      cuda::SampleWeightGradients(features_->table, *listing_, kept_ ? kept_->as<float>() : nullptr,
                                  gradients.const_data_ptr<float>(), max_gradient,
                                  result.mutable_data_ptr<float>(), turn.handle);
    });
    return result;
  }

  void Update(const at::Tensor& gradients) override {
    if (lease_) lease_->MarkChanged();
    Continue([&](const Turn& turn) {
      RECPERF_RANGE("tbe/update", listing_->num_ids);
      Join(turn);
      cuda::Update(features_->table, *listing_, gradients.const_data_ptr<float>(), RuleOf(config()),
                   gpu_.progress(), turn.handle);
    });
  }

  std::optional<CheckedBatch> CopyOfBatch() override {
    if (lease_) return Step::CopyOfBatch();
    RefuseCapture(gpu_.device(), "a backward pass while a TBE holds gradients");
    std::optional<CheckedBatch> copy;
    Continue([&](const Turn& turn) {
      const cuda::Listing& listing = *listing_;
      if (Download(listing.counts, 1, turn)[0].faulty != 0) return;
      const std::vector offsets = Download(listing.offsets, int64_t{listing.num_bags} + 1, turn);
      copy = CheckBatch(config(), Download(listing.rows, listing.num_ids, turn),
                        {offsets.begin(), offsets.end()}, sizes_);
      copy->batch.training = true;
      if (listing.sample_weights != nullptr)
        copy->sample_weights = Download(listing.sample_weights, listing.num_ids, turn);
    });
    return copy;
  }

 private:
  const TbeConfig& config() const { return setting_.tbe.config(); }

  void CheckCapture(bool capturing) const {
    TORCH_CHECK(capturing == captured_,
                "TBE: a CUDA graph must capture both a lookup and its backward pass, or neither");
  }

  // A cache may move its rows between two launches.
  void FindRows(const Turn& turn) {
    const std::vector<bool>& wanted = setting_.feature_requires_grad;
    std::vector<cuda::GpuFeature> features;
    features.reserve(checked_.blocks.size());
    for (const kernels::Feature& block : FeaturesOf(config(), checked_, setting_.source)) {
      const size_t number = features.size() * wanted.size() / checked_.blocks.size();
      cuda::GpuFeature& feature = features.emplace_back(block);
      feature.frozen_weights = wanted.empty() || wanted[number] ? 0 : 1;
      if (lease_) continue;
      feature.table.rows = config().tables[feature.table_index].rows;
      feature.changed = setting_.source.ChangedRowsOnGpu(feature.table_index);
    }
    if (!features_ || features_->given != features) {
      LeaveToSideStream();
      features_ = gpu_.Upload(std::move(features), config().optimizer.kind, turn);
    }
    if (!turn.capturing) features_->memory.UseOn(turn.stream);
  }

  cuda::Batch UploadBatch() {
    const kernels::Bags bags = BagsOf(checked_, lease_->ids(), lease_->rows());
    // In a dense table an id is its own row.
    const int64_t own_ids = bags.ids == bags.rows ? 0 : bags.num_ids;
    const std::span<const std::byte> arrays[] = {std::as_bytes(std::span(checked_.offsets)),
                                                 std::as_bytes(lease_->rows()),
                                                 std::as_bytes(lease_->ids().first(own_ids)),
                                                 std::as_bytes(std::span(checked_.sample_weights))};
    int64_t bytes = 0;
    for (const auto& array : arrays) bytes += std::ssize(array);
    const at::Tensor pinned = Staging(gpu_.device(), {bytes}, at::kByte);
    std::byte* next = BytesIn(pinned);
    for (const auto& array : arrays) next = std::ranges::copy(array, next).out;
    // Both of libtorch's caching allocators hold a freed block back until the stream has used it.
    uploaded_ = StreamMemory(pinned.to(gpu_.device(), /*non_blocking=*/true));
    uploaded_version_ = lease_->version();

    const int64_t* offsets = uploaded_.as<int64_t>();
    const int64_t* rows = offsets + bags.num_bags + 1;
    const int64_t* ids = rows + bags.num_ids;
    return {
        {offsets, /*wide=*/true},
        {rows, /*wide=*/true},
        own_ids == 0 ? nullptr : ids,
        bags.sample_weights == nullptr ? nullptr : reinterpret_cast<const float*>(ids + own_ids),
        static_cast<int32_t>(bags.num_bags),
        static_cast<int32_t>(bags.num_ids),
        /*pooled=*/true};
  }

  void Start(const cuda::Batch& batch, const cuda::Faults& faults, const Turn& turn) {
    const Precision precision = config().output_dtype;
    output_ = at::empty(checked_.output_sizes, at::dtype(DtypeOf(precision)).device(gpu_.device()));
    if (setting_.will_update) Fork(batch, turn);
    {
      RECPERF_RANGE("tbe/lookup", batch.num_ids);
      cuda::Lookup(batch, features_->table, {output_.mutable_data_ptr(), precision}, faults,
                   turn.handle);
    }
    if (setting_.will_update) List(batch, turn);
  }

  void Fork(const cuda::Batch& batch, const Turn& turn) {
    LeaveToSideStream();
    const cuda::FeatureTable& table = features_->table;
    block_ = StreamMemory(cuda::Listing(batch, table, nullptr).bytes, gpu_.device());
    listing_.emplace(batch, table, block_.as<std::byte>());
    gpu_.fork().record(turn.stream);
  }

  void List(const cuda::Batch& batch, const Turn& turn) {
    RECPERF_RANGE("tbe/group");
    const c10::Stream side = gpu_.side();
    gpu_.fork().block(side);
    unjoined_ = true;
    cuda::ListUses(batch, features_->table, *listing_,
                   !lease_ && config().bounds_check == BoundsCheck::kDeferred, NativeHandle(side));
    // The caller may overwrite or free the batch from here on.
    gpu_.join().record(side);
    gpu_.join().block(turn.stream);
    cuda::ListRuns(features_->table, *listing_, NativeHandle(side));
    listed_.record(side);
    // The backward pass may go into another graph.
    if (turn.capturing) Join(turn);
  }

  void Join(const Turn& turn) {
    if (unjoined_) listed_.block(turn.stream);
    unjoined_ = false;
  }

  // For before the listing or the features are let go.
  void LeaveToSideStream() const {
    if (!unjoined_) return;
    block_.UseOn(gpu_.side());
    features_->memory.UseOn(gpu_.side());
  }

  // Queues work that needs the listing, for the rows where they are now.
  template <class Work>
  void Continue(const Work& work) {
    gpu_.Queue([&](const Turn& turn) {
      CheckCapture(turn.capturing);
      FindRows(turn);
      if (lease_ && (!listing_ || uploaded_version_ != lease_->version() ||
                     listing_->pruned_key != features_->table.pruned_key)) {
        const cuda::Batch batch = UploadBatch();
        Fork(batch, turn);
        List(batch, turn);
      }
      block_.UseOn(turn.stream);
      uploaded_.UseOn(turn.stream);
      work(turn);
    });
  }

  GpuContext& gpu_;
  BatchSizes sizes_;  // of a batch that stays on the GPU
  bool captured_ = false;
  at::Tensor output_;  // until Lookup
  std::shared_ptr<const UploadedFeatures> features_;
  StreamMemory uploaded_;  // the lease's batch
  int64_t uploaded_version_ = 0;
  StreamMemory block_;
  std::optional<cuda::Listing> listing_;  // in block_
  c10::Event listed_{at::kCUDA};
  bool unjoined_ = false;  // the side stream may still be listing
  std::optional<StreamMemory> kept_;
};

}  // namespace

std::unique_ptr<Step> MakeGpuStep(StepSetting setting, GpuContext& gpu, CheckedBatch checked) {
  return std::make_unique<GpuStep>(std::move(setting), gpu, std::move(checked), /*on_host=*/true);
}

std::unique_ptr<Step> MakeGpuStep(StepSetting setting, GpuContext& gpu, const DeviceBatch& batch) {
  const TbeConfig& config = setting.tbe.config();
  const bool waits = ThrowsAtOnce(config.bounds_check);
  if (waits) {
    RefuseCapture(gpu.device(),
                  "a lookup that waits for its bounds check; set bounds_check to deferred");
  }
  auto step = std::make_unique<GpuStep>(
      std::move(setting), gpu,
      LayOutBatch(config, batch.offsets.numel() - 1, batch.indices.numel(), batch.sizes),
      /*on_host=*/false);
  step->StartOnDevice(batch);
  if (!waits) return step;
  RECPERF_RANGE("tbe/wait_for_check");
  gpu.last_work()->synchronize();
  if (!gpu.SawFault()) return step;
  const BoundsErrors errors = gpu.TakeFaults(config);
  // The host names the first fault of the batch, and the GPU whichever it met first.
  ReadBatch(config, batch.indices, batch.offsets, batch.sizes);
  TORCH_CHECK(false, "TBE: ", errors.first);
}

}  // namespace recperf::internal
