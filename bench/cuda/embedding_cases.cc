// The lookup and the training step, on the shapes of the suite's headline benchmarks.

#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <random>

#include "bench/cuda/bare.h"
#include "bench/cuda/rig.h"
#include "kernels/cuda/embedding.h"

namespace recperf::bench {
namespace {

namespace cuda = kernels::cuda;

constexpr float kRate = 0.1F;
constexpr float kEps = 0.1F;
constexpr int64_t kCheckedRows = 500;

struct Shape {
  int64_t tables;
  int64_t rows;
  int64_t dim;
  int64_t batch_size;
  int64_t bag_size;  // 0 for one id and no pooling
  bool zipf = false;
  Precision precision = Precision::kFloat32;
  OptimizerKind optimizer = OptimizerKind::kRowwiseAdagrad;

  int64_t per_bag() const { return std::max<int64_t>(bag_size, 1); }
  int64_t num_bags() const { return tables * batch_size; }
  int64_t num_ids() const { return num_bags() * per_bag(); }
  int64_t row_bytes() const { return dim * BytesOf(precision); }
  // The float at which a bag's output starts.
  int64_t OutputOf(int64_t bag) const {
    return (bag_size == 0 ? bag : bag % batch_size * tables + bag / batch_size) * dim;
  }
};

std::vector<int64_t> DrawIds(const Shape& shape) {
  constexpr double kPower = 1 - 1.05;
  const double span = std::pow(static_cast<double>(shape.rows) + 1, kPower) - 1;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  std::vector<int64_t> ids(shape.num_ids());
  for (int64_t& id : ids) {
    const double point = std::uniform_real_distribution()(random);
    // The factor spreads the popular ids over the table.
    id = shape.zipf ? std::llround(std::floor(std::pow(1 + span * point, 1 / kPower))) * 1'000'003
                    : static_cast<int64_t>(random() >> 1);
    id %= shape.rows;
  }
  return ids;
}

std::vector<int64_t> OffsetsOf(const Shape& shape) {
  std::vector<int64_t> offsets(shape.num_bags() + 1);
  for (int64_t bag = 0; bag <= shape.num_bags(); ++bag) offsets[bag] = bag * shape.per_bag();
  return offsets;
}

bool Near(double actual, double expected, double rounding = 0) {
  return std::abs(actual - expected) <= 1e-4 + (1e-4 + rounding) * std::abs(expected);
}

// The tables lie one after another, and a row's number counts from the first.
class Tables {
 public:
  Tables(Rig& rig, const Shape& shape, bool trains)
      : rig_(rig),
        shape_(shape),
        state_floats_(!trains || shape.optimizer == OptimizerKind::kSgd ? 0
                      : shape.optimizer == OptimizerKind::kAdam         ? 2 * shape.dim
                                                                        : 1),
        weights_(shape.tables * shape.rows * shape.row_bytes()),
        state_(4 * std::max<int64_t>(shape.tables * shape.rows * state_floats_, 1)),
        gradient_(output_.bytes()) {
    FillPattern(weights_.data(), shape.tables * shape.rows * shape.dim, shape.precision, Stream());
    FillPattern(gradient_.data(), gradient_.bytes() / 4, Precision::kFloat32, Stream());
    features_.on_device = features_on_gpu_.data<cuda::GpuFeature>();
  }

  void RunLookup() {
    // The kernels of the modes that correct offsets must leave good ones alone.
    const GpuArray mended(4 * cuda::MendedOffsetsSize(batch_));
    cuda::MendOffsets(batch_, mended.data<int32_t>(), Faults(), Stream());
    Expect(std::ranges::equal(mended.Read<int32_t>(0, batch_.num_bags + 1), OffsetsOf(shape_)),
           "an offset");
    const GpuArray addresses(AddressesOf(AllRows(), weights_, shape_.row_bytes()));
    const int64_t bytes = shape_.num_ids() * shape_.row_bytes();
    rig_.TimeCeiling("a bare gather", bytes, [&] { Gather(addresses); });
    for (const int rows : {8, 4}) {
      for (const int short_ids : {2, shape_.per_bag() > 2 ? 1000 : 0}) {
        const cuda::Tuning tuning{.rows_in_flight = rows, .short_bag_ids = short_ids};
        CheckLookup(tuning);
        rig_.Time("rows_in_flight=" + std::to_string(rows) +
                      " short_bag_ids=" + std::to_string(short_ids),
                  bytes, [&] { Lookup(tuning); });
      }
    }
  }

  void RunTraining() {
    const GpuArray block(cuda::Listing(batch_, features_, nullptr).bytes);
    listing_.emplace(batch_, features_, block.data());
    CheckWeightGradients();
    CheckLookup({});
    Step({});
    CheckUpdate();

    std::vector<int64_t> distinct = AllRows();
    const GpuArray all(AddressesOf(distinct, weights_, shape_.row_bytes()));
    std::ranges::sort(distinct);
    distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
    const int64_t count = std::ssize(distinct);
    const int64_t state_bytes = state_floats_ > 1 ? 4 * state_floats_ : 0;
    const GpuArray changed(AddressesOf(distinct, weights_, shape_.row_bytes()));
    const GpuArray states(AddressesOf(distinct, state_, state_bytes));
    const int64_t bytes = shape_.num_ids() * shape_.row_bytes() + 2 * output_.bytes() +
                          2 * count * (shape_.row_bytes() + state_bytes);
    rig_.TimeCeiling("a bare gather, then a rewrite of the rows", bytes, [&] {
      Gather(all);
      if (shape_.bag_size == 0) BareRead(gradient_.data(), gradient_.bytes(), Stream());
      BareGather(changed.data<int64_t>(), count, shape_.row_bytes(), /*rewrite=*/true, Stream());
      if (state_bytes > 0) BareGather(states.data<int64_t>(), count, state_bytes, true, Stream());
    });
    rig_.Time("the step", bytes, [&] { Step({}); });
    rig_.Time("  its lookup", 0, [&] { Lookup({}); });
    rig_.Time("  its listing of uses", 0, [&] { ListUses(Stream()); });
    rig_.Time("  that, its sort and its listing of runs", 0, [&] {
      ListUses(Stream());
      cuda::ListRuns(features_, *listing_, Stream());
    });
    for (const int blocks : {4, 8, 16, 32, 1024}) {
      rig_.Time("  its update, update_blocks_per_sm=" + std::to_string(blocks), 0,
                [&] { Update({.update_blocks_per_sm = blocks}); });
    }
  }

 private:
  cudaStream_t Stream() const { return rig_.stream(); }
  int64_t RowOf(int64_t position) const {
    return position / (shape_.batch_size * shape_.per_bag()) * shape_.rows + ids_[position];
  }
  cuda::Faults Faults() const {
    return {faults_.data<unsigned long long>(), first_fault_.data<cuda::FirstFault>(), true, true};
  }

  std::vector<cuda::GpuFeature> Features() const {
    std::vector<cuda::GpuFeature> features;
    for (int64_t t = 0; t < shape_.tables; ++t) {
      const auto state = [&](int64_t at) {
        return kernels::Field{state_.data() + 4 * (t * shape_.rows * state_floats_ + at),
                              4 * state_floats_, Precision::kFloat32};
      };
      const kernels::RowArray table{{weights_.data() + t * shape_.rows * shape_.row_bytes(),
                                     shape_.row_bytes(), shape_.precision},
                                    state(0),
                                    state(state_floats_ / 2),
                                    shape_.rows,
                                    shape_.dim};
      const int64_t first = t * shape_.batch_size;
      features.push_back({{table, t, first, first + shape_.batch_size, t * shape_.dim,
                           shape_.tables * shape_.dim, /*mean=*/false},
                          changed_.data<uint32_t>() + t * (shape_.rows / 32 + 1),
                          0,
                          0,
                          0});
    }
    return features;
  }

  std::vector<int64_t> AllRows() const {
    std::vector<int64_t> rows(ids_.size());
    for (int64_t i = 0; i < shape_.num_ids(); ++i) rows[i] = RowOf(i);
    return rows;
  }

  static std::vector<int64_t> AddressesOf(std::vector<int64_t> rows, const GpuArray& array,
                                          int64_t stride) {
    for (int64_t& row : rows) row = reinterpret_cast<int64_t>(array.data() + row * stride);
    return rows;
  }

  // Without pooling, the output is as large as the rows.
  void Gather(const GpuArray& addresses) const {
    BareGather(addresses.data<int64_t>(), shape_.num_ids(), shape_.row_bytes(), false, Stream());
    if (shape_.bag_size == 0) cuda::Zero(output_.data(), output_.bytes(), Stream());
  }

  void Lookup(const cuda::Tuning& tuning) const {
    cuda::Lookup(batch_, features_, {output_.data(), Precision::kFloat32}, Faults(), Stream(),
                 tuning);
  }
  void ListUses(cudaStream_t stream) const {
    cuda::ListUses(batch_, features_, *listing_, /*skip_if_faulty=*/true, stream);
  }
  void Update(const cuda::Tuning& tuning) const {
    const kernels::Optimizer fixed{shape_.optimizer,
                                   0,
                                   kEps,
                                   0.9F,
                                   0.999F,
                                   0,
                                   0,
                                   0,
                                   0,
                                   INFINITY,
                                   shape_.precision != Precision::kFloat32,
                                   1,
                                   0};
    cuda::Update(features_, *listing_, gradient_.data<float>(), {fixed, 0, IsAdam(fixed.kind)},
                 progress_.data<kernels::Progress>(), Stream(), tuning);
  }

  // In the order of lib/tbe/gpu_step.cc.
  void Step(const cuda::Tuning& tuning) const {
    cuda::Check(cudaEventRecord(event_.get(), Stream()), "cudaEventRecord");
    Lookup(tuning);
    cuda::Check(cudaStreamWaitEvent(side_.get(), event_.get(), 0), "cudaStreamWaitEvent");
    ListUses(side_.get());
    cuda::ListRuns(features_, *listing_, side_.get());
    cuda::Check(cudaEventRecord(event_.get(), side_.get()), "cudaEventRecord");
    cuda::Check(cudaStreamWaitEvent(Stream(), event_.get(), 0), "cudaStreamWaitEvent");
    Update(tuning);
  }

  // Calls visit(i) for about kCheckedRows of `count`, the last among them.
  template <class Visit>
  static void ForSome(int64_t count, const Visit& visit) {
    for (int64_t i = count - 1; i >= 0; i -= count / kCheckedRows + 1) visit(i);
  }

  void CheckLookup(const cuda::Tuning& tuning) const {
    cuda::Zero(output_.data(), output_.bytes(), Stream());
    Lookup(tuning);
    ForSome(shape_.num_bags(), [&](int64_t bag) {
      const std::vector<float> sums = output_.Read<float>(shape_.OutputOf(bag), shape_.dim);
      for (int64_t c = 0; c < shape_.dim; ++c) {
        float expected = 0;
        for (int64_t i = bag * shape_.per_bag(); i < (bag + 1) * shape_.per_bag(); ++i)
          expected += PatternAt(RowOf(i) * shape_.dim + c);
        Expect(sums[c] == expected, "a pooled row");
      }
    });
    Expect(faults_.Read<unsigned long long>(0, 1)[0] == 0, "the count of bad ids");
  }

  void CheckWeightGradients() const {
    const GpuArray kept(4 * shape_.num_ids() * shape_.dim);
    const GpuArray out(4 * shape_.num_ids());
    ListUses(Stream());
    cuda::KeepRows(features_, *listing_, kept.data<float>(), Stream());
    for (const float* rows : {kept.data<float>(), static_cast<float*>(nullptr)}) {
      cuda::Zero(out.data(), out.bytes(), Stream());
      cuda::SampleWeightGradients(features_, *listing_, rows, gradient_.data<float>(), INFINITY,
                                  out.data<float>(), Stream());
      const std::vector<float> actual = out.Read<float>(0, shape_.num_ids());
      ForSome(shape_.num_ids(), [&](int64_t i) {
        double expected = 0;
        for (int64_t c = 0; c < shape_.dim; ++c) {
          expected += PatternAt(shape_.OutputOf(i / shape_.per_bag()) + c) *
                      PatternAt(RowOf(i) * shape_.dim + c);
        }
        Expect(Near(actual[i], expected), "a per-sample weight's gradient");
      });
    }
  }

  // The first step, from states of zero. Picking rows by position favours the hot ones.
  void CheckUpdate() const {
    std::map<int64_t, std::vector<double>> gradients;
    ForSome(shape_.num_ids(), [&](int64_t i) { gradients[RowOf(i)].resize(shape_.dim); });
    for (int64_t i = 0; i < shape_.num_ids(); ++i) {
      const auto found = gradients.find(RowOf(i));
      for (int64_t c = 0; found != gradients.end() && c < shape_.dim; ++c)
        found->second[c] += PatternAt(shape_.OutputOf(i / shape_.per_bag()) + c);
    }
    const bool narrow = shape_.precision != Precision::kFloat32;
    for (const auto& [row, gradient] : gradients) {
      double squares = 0;
      for (const double g : gradient) squares += g * g;
      const GpuArray& all = weights_;
      std::vector<float> weights;
      if (narrow) {
        for (const __half w : all.Read<__half>(row * shape_.dim, shape_.dim))
          weights.push_back(__half2float(w));
      } else {
        weights = all.Read<float>(row * shape_.dim, shape_.dim);
      }
      for (int64_t c = 0; c < shape_.dim; ++c) {
        const double divisor = shape_.optimizer == OptimizerKind::kSgd ? 1
                               : shape_.optimizer == OptimizerKind::kAdam
                                   ? std::abs(gradient[c]) + kEps
                                   : std::sqrt(squares / static_cast<double>(shape_.dim)) + kEps;
        Expect(Near(weights[c], PatternAt(row * shape_.dim + c) - kRate * gradient[c] / divisor,
                    narrow ? 0x1p-10 : 0),
               "an updated row");
      }
    }
  }

  Rig& rig_;
  const Shape shape_;
  const int64_t state_floats_;  // of a row
  const std::vector<int64_t> ids_ = DrawIds(shape_);
  const GpuArray ids_on_gpu_{ids_};
  const GpuArray offsets_{OffsetsOf(shape_)};
  const GpuArray weights_;
  const GpuArray state_;
  const GpuArray changed_{4 * shape_.tables * (shape_.rows / 32 + 1)};
  const GpuArray output_{4 * shape_.num_bags() * shape_.dim};
  const GpuArray gradient_;
  const GpuArray faults_{8};
  const GpuArray first_fault_{sizeof(cuda::FirstFault)};
  const GpuArray progress_{std::vector{kernels::Progress{0, kRate}}};
  const cuda::Batch batch_{{offsets_.data(), true},
                           {ids_on_gpu_.data(), true},
                           nullptr,
                           nullptr,
                           static_cast<int32_t>(shape_.num_bags()),
                           static_cast<int32_t>(shape_.num_ids()),
                           shape_.bag_size > 0};
  cuda::FeatureTable features_{Features(), shape_.optimizer};
  const GpuArray features_on_gpu_{features_.on_host};
  std::optional<cuda::Listing> listing_;
  const std::shared_ptr<CUstream_st> side_ = NewStream(/*priority=*/-1);
  const std::shared_ptr<CUevent_st> event_ = NewEvent(cudaEventDisableTiming);
};

}  // namespace

void RunEmbeddingCases(Rig& rig) {
  const auto run = [&](const std::string& name, Shape shape) {
    const bool trains = name.starts_with("train");
    shape.tables = rig.Size(shape.tables, std::min<int64_t>(shape.tables, 2));
    shape.rows = rig.Size(shape.rows, 300);
    // The Zipf case still has hot rows, and too many ids for a sort in one block.
    shape.batch_size = rig.Size(shape.batch_size, shape.bag_size == 0 ? 301
                                                  : shape.zipf        ? 131
                                                                      : 19);
    rig.Run(name, [&] {
      Tables tables(rig, shape, trains);
      trains ? tables.RunTraining() : tables.RunLookup();
    });
  };
  using enum OptimizerKind;
  using enum Precision;
  run("lookup/large_batch", {1, 4'000'000, 128, 65'536, 20});
  run("train/default", {32, 100'000, 128, 512, 20});
  run("train/unpooled", {10, 1'677'721, 128, 104'857, 0, true, kFloat32, kSgd});
  run("train/unpooled_adam", {10, 1'677'721, 128, 104'857, 0, true, kFloat32, kAdam});
  run("train/zipf", {32, 100'000, 128, 512, 20, true});
  run("train/float16", {32, 100'000, 128, 512, 20, false, kFloat16});
  run("train/narrow", {32, 100'000, 16, 4096, 20});
  run("train/wide", {32, 100'000, 256, 512, 20});
  run("lookup/large", {1, 4'000'000, 128, 2048, 20});
  run("lookup/float16", {1, 4'000'000, 128, 65'536, 20, false, kFloat16});
  run("lookup/narrow", {8, 4'000'000, 16, 65'536, 20});
  run("lookup/one_hot", {26, 400'000, 128, 16'384, 1});
  run("lookup/unpooled", {10, 1'677'721, 128, 104'857, 0, true});
}

}  // namespace recperf::bench
