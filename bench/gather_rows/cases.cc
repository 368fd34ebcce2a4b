#include "bench/gather_rows/cases.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <benchmark/benchmark.h>

#include <map>
#include <optional>

#include "bench/baselines/gather.h"
#include "bench/harness/gpu_row.h"
#include "bench/harness/libtorch.h"
#include "bench/harness/machine.h"
#include "bench/harness/memory_ceilings.h"
#include "bench/harness/trial.h"
#include "bench/harness/tuned_baseline.h"
#include "lib/copy/carve.h"
#include "lib/copy/transfer.h"
#include "lib/core/arithmetic.h"
#include "lib/core/text.h"
#include "lib/gather/gather.h"
#include "lib/gather/gather_plan.h"

namespace recperf::bench {
namespace {

const std::map<std::string, at::ScalarType> kDtypes{
    {"bfloat16", at::kBFloat16}, {"complex128", at::kComplexDouble},
    {"float16", at::kHalf},      {"float32", at::kFloat},
    {"float64", at::kDouble},    {"int32", at::kInt},
    {"int64", at::kLong},        {"uint8", at::kByte},
};

// The tensors of one benchmark. Each device's inputs are views of one block, as are given outputs,
// so that the ceiling can be a single plain copy of the very memory that the other sides use.
struct Tensors {
  explicit Tensors(const GatherCase& spec) : target(DeviceAt(spec.target)) {
    const int highest_gpu = std::max(spec.target, std::ranges::max(spec.sources));
    if (const std::string why = highest_gpu < 0 ? "" : WhyNoGpu(highest_gpu); !why.empty())
      throw SkipRow(why);
    const at::ScalarType dtype = kDtypes.at(spec.dtype);
    const auto element = static_cast<int64_t>(c10::elementSize(dtype));
    const auto padded = [element](int64_t elements) {
      return RoundUp(elements * element, 64) / element;
    };
    int64_t elements = 0;
    int64_t distinct = 0;
    int64_t capacity = 0;
    for (const Shape& shape : spec.shapes) {
      elements += shape.Elements();
      distinct += std::min(shape.Extent(), shape.Elements());
      capacity += padded(std::max(shape.Extent(), shape.Elements()));
    }
    bytes = elements * element * std::ssize(spec.sources);
    if (target.is_cpu()) RequireMemory((spec.given_outputs ? 2 : 4) * capacity * element);

    // The ceiling's output gets huge pages where ours does.
    const int64_t size = elements * std::ssize(spec.sources);
    output_block = spec.given_outputs ? at::zeros({size}, at::dtype(dtype).device(target))
                                      : EmptyOutput({size}, dtype, target).zero_();
    for (const int source : spec.sources) {
      // Small whole numbers: every order of adding them gives the same sum.
      const at::Tensor block = at::randint(8, {capacity}, at::kByte).to(DeviceAt(source), dtype);
      plain_inputs.push_back(block.narrow(0, 0, elements));
      plain_outputs.push_back(
          output_block.narrow(0, elements * std::ssize(plain_outputs), elements));
      int64_t start = 0;
      int64_t output_start = 0;
      for (const Shape& shape : spec.shapes) {
        const int64_t count = shape.Elements();
        inputs.push_back(shape.strides.empty()
                             ? block.narrow(0, start, count).view(shape.sizes)
                             : block.as_strided(shape.sizes, shape.strides, start));
        outputs.push_back(plain_outputs.back().narrow(0, output_start, count).view(shape.sizes));
        start += padded(std::max(shape.Extent(), count));
        output_start += count;
      }
    }
    if (on_host()) {
      // Expanded inputs have less to read than to write.
      copied_inputs = {plain_inputs[0].narrow(0, 0, distinct)};
    } else if (crosses_to_or_from_host()) {
      // Only a copy of pinned memory runs at the link's own rate.
      at::Tensor& on_host = (target.is_cpu() ? plain_outputs : plain_inputs)[0];
      on_host = at::zeros({elements}, at::dtype(dtype).pinned_memory(true));
    }
  }

  // The first call, which is a warm-up, finds the fastest way.
  void CopyPlainly() const {
    if (!on_host()) return PlainCopy(plain_outputs, plain_inputs);
    if (!copy_pages) copy_pages = FastestPlainCopy(plain_outputs, copied_inputs);
    PlainCopy(plain_outputs, copied_inputs, *copy_pages);
  }
  bool on_host() const { return target.is_cpu() && inputs[0].is_cpu(); }
  bool crosses_to_or_from_host() const { return target.is_cpu() != inputs[0].is_cpu(); }
  std::string CeilingName() const {
    if (bytes == 0) return "";
    if (crosses_to_or_from_host()) return "one CUDA copy of pinned memory";
    return on_host() ? "memcpy, or streaming stores if faster" : "one plain CUDA copy per source";
  }

  at::Device target;
  int64_t bytes = 0;
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
  at::Tensor output_block;
  std::vector<at::Tensor> plain_inputs;
  std::vector<at::Tensor> plain_outputs;
  std::vector<at::Tensor> copied_inputs;
  mutable std::optional<int> copy_pages;
};

void RequireEqual(const at::Tensor& actual, const at::Tensor& expected) {
  Require(
      actual.scalar_type() == expected.scalar_type() && actual.equal(expected.to(actual.device())),
      "the output differs from ATen's");
}

// Compares block by block, so that checking needs no second copy of a large output.
void RequireMerged(const at::Tensor& merged, at::TensorList blocks) {
  int64_t start = 0;
  for (const at::Tensor& block : blocks) {
    RequireEqual(merged.narrow(1, start, block.size(1)), block);
    start += block.size(1);
  }
  Require(merged.size(1) == start, "the output has the wrong width");
}

// Our ops are called past the dispatcher. Inference mode spares the baselines its autograd layer,
// which takes a fifth of at::cat's time for small tensors.
std::unique_ptr<Row> Tuned(std::unique_ptr<Row> row, std::vector<OtherWay> others) {
  others.push_back({row->Info().baseline, [own = row.get()] { own->Run(Side::kBaseline, 1); }});
  for (OtherWay& way : others) {
    way.name += ", in inference mode";
    way.run = [run = std::move(way.run)] {
      const c10::InferenceMode inference;
      run();
    };
  }
  return WithTunedBaseline(std::move(row), std::move(others));
}

// On the CPU, given outputs leave no choice of baseline, unless they are many and small.
std::unique_ptr<Row> OnItsDevice(const GatherCase& spec, std::unique_ptr<Row> row,
                                 std::vector<OtherWay> others = {}) {
  const int gpu = spec.target >= 0 ? spec.target : spec.sources[0];
  if (gpu < 0)
    return spec.given_outputs && !spec.planned ? std::move(row)
                                               : Tuned(std::move(row), std::move(others));
  const bool stays_on_gpus = std::ranges::all_of(spec.sources, [&](int source) {
    const Route route = ChooseRoute({source, spec.target}, HasPeerAccess);
    return route == Route::kLocal || route == Route::kPeer;
  });
  std::vector<int> other_gpus;
  std::ranges::copy_if(spec.sources, std::back_inserter(other_gpus),
                       [gpu](int source) { return source >= 0 && source != gpu; });
  return OnGpu(std::move(row), gpu, spec.hold_stream && stays_on_gpus, other_gpus,
               std::move(others));
}

bool SameSizes(const GatherCase& spec) {
  return std::ranges::all_of(spec.shapes, [&](auto& s) { return s.sizes == spec.shapes[0].sizes; });
}

class AllToOneSides : public Row {
 public:
  explicit AllToOneSides(const GatherCase& spec) : spec_(spec), tensors_(spec) {
    if (spec.planned) plan_ = GatherPlan::AllToOne(tensors_.outputs, tensors_.inputs);
    if (spec.target >= 0 && spec.sources == std::vector{spec.target}) AddWaysWithinOneGpu();
    if (spec.target < 0 || spec.sources == std::vector{spec.target} || spec.sources[0] < 0) return;
    for (const int source : spec.sources) {
      routes_ += StrFormat(", cuda:{} {}", source,
                           RouteName(ChooseRoute({source, spec.target}, HasPeerAccess)));
      rates_[StrFormat("gpu{}_bytes_per_second", source)] = RateAlone(source);
    }
  }

  RowInfo Info() const override {
    const char* on_host = spec_.given_outputs ? "copy_ per tensor" : "to(copy) per tensor";
    const char* ours = plan_ ? "a reused plan, into given outputs"
                       : spec_.given_outputs
                           ? "into given outputs"
                           : "forced copy, outputs carved from shared allocations";
    return {.ours = ours + routes_,
            .baseline = tensors_.on_host() ? on_host : "FBGEMM's copy per tensor",
            .ceiling = tensors_.CeilingName(),
            .bytes = tensors_.bytes,
            .items = std::ssize(tensors_.inputs)};
  }

  void Check() override {
    const std::vector<at::Tensor>& inputs = tensors_.inputs;
    if (spec_.given_outputs) {
      tensors_.output_block.zero_();  // another side may have filled it already
      Run(Side::kOurs, 1);
    }
    const std::vector<at::Tensor> outputs =
        spec_.given_outputs ? tensors_.outputs
                            : AllToOne(inputs, tensors_.target, Aliasing::kForceCopy);
    for (size_t i = 0; i < inputs.size(); ++i) {
      RequireEqual(outputs[i], inputs[i]);
      Require(!outputs[i].is_alias_of(inputs[i]), "an output aliases its input");
    }
    for (const OtherWay& way : within_gpu_) {
      tensors_.output_block.zero_();
      way.run();
      for (size_t i = 0; i < inputs.size(); ++i) RequireEqual(tensors_.outputs[i], inputs[i]);
    }
  }

  std::vector<OtherWay> OtherWays() const {
    if (!tensors_.on_host()) return within_gpu_;
    if (plan_) return {ForeachCopy()};
    if (!SameSizes(spec_)) return {};
    return {{"stack, then unbind", [this] { at::stack(tensors_.inputs).unbind(); }}};
  }

  void Run(Side side, int64_t iterations) override {
    for (int64_t i = 0; i < iterations; ++i) {
      if (side == Side::kCeiling) {
        tensors_.CopyPlainly();
      } else if (plan_ && side == Side::kOurs) {
        plan_->Run();
      } else if (spec_.given_outputs) {
        (side == Side::kOurs ? AllToOneOut : CopyEachOut)(tensors_.outputs, tensors_.inputs);
      } else if (side == Side::kOurs) {
        AllToOne(tensors_.inputs, tensors_.target, Aliasing::kForceCopy);
      } else {
        CopyEach(tensors_.inputs, tensors_.target);
      }
    }
  }

  Counters Report() override { return rates_; }

 private:
  OtherWay ForeachCopy() const {
    return {"_foreach_copy_ into given outputs",
            [this] {
              const at::AutoDispatchBelowADInplaceOrView below_autograd;
              at::_foreach_copy_(tensors_.outputs, tensors_.inputs);
            },
            "foreach_copy"};
  }

  // Both are spared the allocation of outputs.
  void AddWaysWithinOneGpu() {
    if (tensors_.bytes == 0) return;
    within_gpu_.push_back(ForeachCopy());
    if (auto replay = CopyEachAsGraph(tensors_.outputs, tensors_.inputs))
      within_gpu_.push_back({"a CUDA graph of a copy per tensor", std::move(replay), "graph"});
  }

  double RateAlone(int source) const {
    std::vector<at::Tensor> inputs;
    std::ranges::copy_if(tensors_.inputs, std::back_inserter(inputs), [&](const at::Tensor& input) {
      return input.device() == DeviceAt(source);
    });
    const auto send = [&] { AllToOne(inputs, tensors_.target, Aliasing::kForceCopy); };
    constexpr int64_t kSamples = 10;
    GatherCase alone = spec_;
    alone.sources = {source};
    const double seconds =
        OnItsDevice(alone, MakeRow({}, NoSide(), send))->Time(Side::kOurs, kSamples);
    return static_cast<double>(kSamples * tensors_.plain_inputs[0].nbytes()) / seconds;
  }

  const GatherCase spec_;
  const Tensors tensors_;
  std::optional<GatherPlan> plan_;
  std::string routes_;
  Counters rates_;
  std::vector<OtherWay> within_gpu_;
};

void ReadOnce(const Tensors& tensors, size_t way) {
  const at::Tensor& block = tensors.plain_inputs[0];
  constexpr int64_t kStreams = 8;
  const int64_t share = tensors.bytes / kStreams;
  at::parallel_for(0, share, 16 << 10, [&](int64_t begin, int64_t end) {
    std::array<const std::byte*, kStreams> streams{};
    for (int64_t s = 0; s < kStreams; ++s) {
      streams[s] = static_cast<const std::byte*>(block.const_data_ptr()) + s * share + begin;
    }
    benchmark::DoNotOptimize(StreamingRead(streams, end - begin, way));
  });
}

}  // namespace

std::vector<std::string> GatherDtypes() {
  std::vector<std::string> names;
  names.reserve(kDtypes.size());
  for (const auto& [name, dtype] : kDtypes) names.push_back(name);
  return names;
}

std::unique_ptr<Row> AllToOneRow(const GatherCase& spec) {
  auto row = std::make_unique<AllToOneSides>(spec);
  std::vector<OtherWay> others = row->OtherWays();
  return OnItsDevice(spec, std::move(row), std::move(others));
}

std::unique_ptr<Row> MergeRow(const GatherCase& spec) {
  const auto t = std::make_shared<const Tensors>(spec);
  const int64_t height = t->inputs[0].size(0);
  const auto ceiling = [t] { t->CopyPlainly(); };
  RowInfo info{.baseline = "at::cat", .ceiling = t->CeilingName(), .bytes = t->bytes};
  if (!spec.given_outputs) {
    const auto merge = [t, height] { return MergePooledEmbeddings(t->inputs, height, t->target); };
    return OnItsDevice(spec, MakeRow(
                                 info, [=] { RequireMerged(merge(), t->inputs); }, merge,
                                 [t] { at::cat(t->inputs, 1); }, ceiling));
  }
  info.ours = "into a given output";
  info.baseline = "at::cat_out";
  at::Tensor output = t->output_block.view({height, -1});
  const auto merge = [t, output] {
    MergePooledEmbeddingsOut(output, t->inputs);
    return output;
  };
  const auto check = [=] {
    output.zero_();  // another side may have filled it already
    RequireMerged(merge(), t->inputs);
  };
  return OnItsDevice(
      spec, MakeRow(
                info, check, merge, [t, output]() mutable { at::cat_out(output, t->inputs, 1); },
                ceiling));
}

std::unique_ptr<Row> SumRow(const GatherCase& spec) {
  const auto t = std::make_shared<const Tensors>(spec);
  const auto sum = [t] { return SumReduceToOne(t->inputs, t->target); };
  const auto stack_and_sum = [t] {
    return at::stack(t->inputs).sum(0, false, t->inputs[0].scalar_type());
  };
  const auto check = [=] { RequireEqual(sum(), stack_and_sum()); };
  // A GPU has no bare read, but a copy of half the bytes is as much traffic as reading them all.
  const auto half = [](const at::Tensor& block) { return block.narrow(0, 0, block.numel() / 2); };
  const size_t way =
      FastestWay(t->on_host() ? kPrefetchWays : 1, [&](size_t tried) { ReadOnce(*t, tried); });
  const auto ceiling = [t, way, to = half(t->plain_outputs[0]), from = half(t->plain_inputs[0])] {
    t->on_host() ? ReadOnce(*t, way) : PlainCopy(to, from);
  };
  const RowInfo info{
      .baseline = "add, then add_ each",
      .ceiling = t->on_host() ? "streaming read" : "a plain CUDA copy of half the bytes",
      .bytes = t->bytes};
  return OnItsDevice(spec,
                     MakeRow(
                         info, check, sum, [t] { AddEach(t->inputs); }, ceiling),
                     {{"stack, then sum", stack_and_sum}});
}

std::unique_ptr<Row> PermuteRow(const GatherCase& spec) {
  const auto t = std::make_shared<const Tensors>(spec);
  const at::Tensor input = t->plain_inputs[0].view({t->inputs[0].size(0), -1});
  std::vector<int64_t> widths;
  std::vector<int64_t> offsets{0};
  for (const Shape& shape : spec.shapes)
    offsets.push_back(offsets.back() + widths.emplace_back(shape.sizes[1]));
  const at::Tensor shuffled = at::randperm(std::ssize(widths));
  const std::vector<int64_t> order(shuffled.const_data_ptr<int64_t>(),
                                   shuffled.const_data_ptr<int64_t>() + widths.size());

  const auto permute = [=] { return PermutePooledEmbs(input, offsets, order); };
  const auto split_and_cat = [=] {
    const std::vector<at::Tensor> blocks = input.split_with_sizes(widths, 1);
    std::vector<at::Tensor> ordered;
    ordered.reserve(order.size());
    for (const int64_t block : order) ordered.push_back(blocks[block]);
    return at::cat(ordered, 1);
  };
  const RowInfo info{
      .baseline = "split, then at::cat", .ceiling = t->CeilingName(), .bytes = t->bytes};
  const auto select = [=, blocks = shuffled.to(input.device())] {
    return input.view({input.size(0), blocks.numel(), -1}).index_select(1, blocks).flatten(1);
  };
  std::vector<OtherWay> others;
  if (SameSizes(spec)) others.push_back({"index_select of the blocks", select});
  const auto check = [=] {
    RequireEqual(permute(), split_and_cat());
    if (SameSizes(spec)) RequireEqual(permute(), select());
  };
  return OnItsDevice(spec, MakeRow(info, check, permute, split_and_cat, [t] { t->CopyPlainly(); }),
                     others);
}

}  // namespace recperf::bench
