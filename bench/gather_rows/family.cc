// The list of gather benchmarks.

#include "bench/harness/family.h"

#include <algorithm>
#include <regex>
#include <thread>
#include <utility>

#include "bench/gather_rows/cases.h"
#include "bench/harness/setting_text.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using Builder = std::unique_ptr<Row> (*)(const GatherCase&);

constexpr int kHost = -1;

// As the flags spell them.
std::string DimensionsText(const std::vector<Shape>& shapes, std::vector<int64_t> Shape::* part,
                           const char* if_none) {
  std::vector<std::string> texts;
  for (const Shape& shape : shapes) {
    std::string text;
    for (const int64_t n : shape.*part) text += StrFormat("{}{}", text.empty() ? "" : "x", n);
    texts.push_back(text.empty() ? if_none : text);
  }
  return ListText(texts);
}

class GatherFamily : public Family {
 public:
  void AddFlags(Flags& flags) override {
    flags.Add("--shapes", &shapes_, "gather: your own inputs, such as '256*16x16,1024,scalar'");
    flags.Add("--strides", &strides_, "gather: their strides, such as '1x16,-,-'");
    flags.Add("--dtype", &dtype_, "gather: their dtype").OneOf(GatherDtypes());
    flags.Add("--sources", &sources_, "gather: GPUs to gather from, such as 0,1,2,3")
        .CommaSeparated();
    flags.Add("--target", &target_,
              "gather: the GPU to gather them on; by default that of --device");
    flags.Add("--gpu-hold", &hold_, "off keeps launch time in GPU benchmarks").OneOf({"on", "off"});
  }

  void AddRows(const Options& options, RowList& rows) override {
    rows_ = &rows;
    gpu_ = options.gpu;
    if (shapes_.empty() && (!strides_.empty() || dtype_ != "float32")) {
      throw InputError("--strides and --dtype describe the inputs of --shapes, which is missing");
    }
    if (!sources_.empty()) return AddManyGpuRows();
    if (!target_.empty()) throw InputError("--target needs --sources");
    if (!shapes_.empty()) return AddCustomRows();
    AddHeadlineRows();
    if (gpu_ != kHost) AddHostTransferRows();
    if (!options.full) return;
    AddAllToOneSweeps();
    AddOtherSweeps();
  }

  void Describe(Description& description) override {
    auto& workload = description.workload;
    if (gpu_ != kHost || !sources_.empty()) workload["gpu-hold"] = hold_;
    if (!route_.empty()) workload["sources"] = route_;
    if (shapes_.empty()) return;
    const std::vector<Shape> shapes = ParseShapes(shapes_, strides_);
    workload["shapes"] = DimensionsText(shapes, &Shape::sizes, "scalar");
    workload["strides"] = DimensionsText(shapes, &Shape::strides, "-");
    workload["dtype"] = dtype_;
  }

 private:
  GatherCase Case(std::vector<Shape> shapes, const std::string& dtype = "float32") const {
    return {.shapes = std::move(shapes),
            .dtype = dtype,
            .sources = {gpu_},
            .target = gpu_,
            .hold_stream = hold_ == "on"};
  }

  static GatherCase IntoGiven(GatherCase spec) {
    spec.given_outputs = true;
    return spec;
  }

  void Add(const std::string& name, Builder build, const GatherCase& spec, int64_t threads = 0) {
    rows_->push_back({"gather/" + name, [=] { return build(spec); }, threads, /*on_gpu=*/true});
  }

  void AddHeadlineRows() {
    for (int rank = 0; rank <= 5; ++rank) {
      Add(StrFormat("all_to_one/many_small/rank:{}", rank), AllToOneRow,
          Case(Repeat(256, CubeOf(256, rank))));
    }
    GatherCase planned = IntoGiven(Case(Repeat(256, CubeOf(256, 3))));
    planned.planned = true;
    Add("all_to_one/planned", AllToOneRow, planned);
    Add("all_to_one/large", AllToOneRow, IntoGiven(Case(Repeat(8, {{8192, 512}}))));
    Add("merge/many_small", MergeRow, Case(Repeat(256, {{16, 16}})));
    Add("merge/large", MergeRow, IntoGiven(Case(Repeat(8, {{8192, 512}}))));
    Add("sum/typical", SumRow, Case(Repeat(8, {{2048, 512}})));
    Add("permute/typical", PermuteRow, Case(Repeat(100, {{512, 32}})));
  }

  void AddHostTransferRows() {
    for (const auto& [name, shapes] : {std::pair{"many_small", Repeat(256, {{16, 16}})},
                                       std::pair{"large", Repeat(8, {{8192, 512}})}}) {
      GatherCase upload = Case(shapes);
      upload.sources = {kHost};
      Add(StrFormat("all_to_one/host_to_device/case:{}", name), AllToOneRow, upload);
      GatherCase download = Case(shapes);
      download.target = kHost;
      Add(StrFormat("all_to_one/device_to_host/case:{}", name), AllToOneRow, download);
    }
  }

  // Each sweep leaves one point along one axis: 64 contiguous float32 tensors of [64, 64].
  void AddAllToOneSweeps() {
    constexpr int64_t kCount = 64;
    const Shape base{{64, 64}};
    const auto add = [this](const std::string& point, const GatherCase& spec, int64_t threads = 0) {
      Add("all_to_one/" + point, AllToOneRow, spec, threads);
    };
    for (int rank = 0; rank <= 6; ++rank) {
      add(StrFormat("by_rank/rank:{}", rank), Case(Repeat(kCount, CubeOf(base.Elements(), rank))));
    }
    for (int64_t count = 1; count <= 4096; count *= 4) {
      add(StrFormat("by_count/count:{}", count), Case(Repeat(count, base)));
    }
    // Four tensors, so that the largest benchmark stays under 1 GiB.
    for (const int64_t bytes :
         {0, 4, 64, 1 << 10, 16 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20}) {
      add(StrFormat("by_size/bytes:{}", bytes), Case(Repeat(4, {{bytes / 4}})));
    }
    for (const std::string& dtype : GatherDtypes()) {
      add("by_dtype/dtype:" + dtype, Case(Repeat(kCount, base), dtype));
    }
    for (const auto& [layout, shape] : std::initializer_list<std::pair<std::string, Shape>>{
             {"contiguous", base},
             {"padded_rows", {base.sizes, {96, 1}}},
             {"every_other_column", {base.sizes, {128, 2}}},
             {"transposed", {base.sizes, {1, 64}}},
             {"permuted", {{16, 16, 16}, {1, 256, 16}}},
             {"expanded_row", {base.sizes, {0, 1}}},
             {"expanded_column", {base.sizes, {1, 0}}}}) {
      add("by_layout/layout:" + layout, Case(Repeat(kCount, shape)));
    }
    for (const int64_t percent : {0, 25, 50, 75, 100}) {
      GatherCase spec = Case(Repeat(kCount, base));
      for (int64_t i = 0; i < kCount; ++i) {
        if (i % 4 < percent / 25) spec.shapes[i].sizes[0] = 0;
      }
      add(StrFormat("by_empty/percent:{}", percent), spec);
    }
    for (int64_t threads = 1;
         gpu_ == kHost && std::cmp_less_equal(threads, std::thread::hardware_concurrency());
         threads *= 2) {
      add("by_threads", Case(Repeat(kCount, base)), threads);
    }
  }

  void AddOtherSweeps() {
    // FBGEMM's benchmark on eight GPUs: 1,024 ads, 100 tables of dimension 300.
    const GatherCase upstream = IntoGiven(Case(Repeat(8, {{1024, 30000}}), "float16"));
    Add("all_to_one/upstream_default", AllToOneRow, upstream);
    Add("merge/upstream_default", MergeRow, upstream);
    for (int64_t width = 4; width <= 1024; width *= 4) {
      Add(StrFormat("merge/by_width/width:{}", width), MergeRow, Case(Repeat(64, {{128, width}})));
    }
    for (int64_t count = 2; count <= 128; count *= 4) {
      Add(StrFormat("sum/by_count/count:{}", count), SumRow, Case(Repeat(count, {{512, 128}})));
    }
    for (const std::string dtype : {"bfloat16", "float16", "float32", "float64", "int64"}) {
      Add("sum/by_dtype/dtype:" + dtype, SumRow, Case(Repeat(8, {{512, 128}}), dtype));
    }
  }

  // Merge and sum join in where the shapes allow them.
  void AddCustomRows() {
    const GatherCase spec = Case(ParseShapes(shapes_, strides_), dtype_);
    const std::vector<int64_t>& first = spec.shapes[0].sizes;
    Add("all_to_one/custom", AllToOneRow, spec);
    if (std::ranges::all_of(spec.shapes, [&](const Shape& shape) {
          return first.size() == 2 && shape.sizes.size() == 2 && shape.sizes[0] == first[0];
        })) {
      Add("merge/custom", MergeRow, spec);
    }
    if (std::ranges::all_of(spec.shapes,
                            [&](const Shape& shape) { return shape.sizes == first; })) {
      Add("sum/custom", SumRow, spec);
    }
  }

  static int ParseGpu(const char* flag, const std::string& text) {
    std::smatch match;
    if (std::regex_match(text, match, std::regex("(cuda:)?([0-9]{1,2})")))
      return std::stoi(match[2]);
    throw InputError(StrFormat("{}: '{}' is not a GPU's index", flag, text));
  }

  void AddManyGpuRows() {
    GatherCase spec = Case({}, dtype_);
    spec.target = target_.empty() ? std::max(gpu_, 0) : ParseGpu("--target", target_);
    spec.sources.clear();
    for (const std::string& text : sources_) {
      const int source = ParseGpu("--sources", text);
      if (std::ranges::count(spec.sources, source) > 0)
        throw InputError("--sources names GPU " + text + " twice");
      spec.sources.push_back(source);
      route_ += StrFormat("{}{}", route_.empty() ? "" : ",", source);
    }
    route_ += StrFormat(" with target {}", spec.target);
    const std::string prefix = StrFormat("all_to_one/gpus:{}", spec.sources.size());
    if (!shapes_.empty()) {
      spec.shapes = ParseShapes(shapes_, strides_);
      return Add(prefix + "/custom", AllToOneRow, spec);
    }
    for (int rank = 0; rank <= 5; ++rank) {
      spec.shapes = Repeat(64, CubeOf(1 << 16, rank));
      Add(StrFormat("{}/rank:{}", prefix, rank), AllToOneRow, spec);
    }
  }

  std::string shapes_;
  std::string strides_;
  std::string dtype_ = "float32";
  std::vector<std::string> sources_;
  std::string target_;
  std::string hold_ = "on";
  std::string route_;
  RowList* rows_ = nullptr;
  int gpu_ = kHost;
};

const RegisterFamily<GatherFamily> kRegistered(1);

}  // namespace
}  // namespace recperf::bench
