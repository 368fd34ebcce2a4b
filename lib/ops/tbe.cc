// DenseTbe, SsdTbe, QuantizedTbe and KeyedTbe for Python. See docs/python.md.

#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "lib/ops/keyed.h"
#include "lib/ops/tbe_class.h"
#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/names.h"

namespace recperf::internal {
namespace {

struct DenseObject : TbeObject {};
struct SsdObject : TbeObject {};
struct QuantizedObject : TbeObject {};
struct KeyedObject : TbeObject {};

at::Tensor OrUndefined(const IValue& value) {
  return value.isNone() ? at::Tensor() : value.toTensor();
}

// Lets one argument be of any type. The parser takes no default for such a one.
c10::FunctionSchema WithAny(const char* text, size_t position) {
  const c10::FunctionSchema schema = torch::jit::parseSchema(text);
  std::vector<c10::Argument> arguments = schema.arguments();
  arguments[position] = arguments[position].cloneWithType(c10::AnyType::get());
  return schema.cloneWithArguments(std::move(arguments));
}

// FBGEMM takes a tensor, and a list is as clear.
std::vector<bool> ReadFlags(const IValue& value) {
  constexpr char kUsage[] = "TBE: feature_requires_grad needs a bool or an int for each feature";
  std::vector<bool> flags;
  if (value.isTensor() && value.toTensor().dim() == 1) {
    const at::Tensor set = value.toTensor().ne(0).cpu().contiguous();
    flags.assign(set.const_data_ptr<bool>(), set.const_data_ptr<bool>() + set.numel());
  }
  for (const IValue& flag : value.isList() ? value.toListRef() : Args()) {
    TORCH_CHECK_TYPE(flag.isBool() || flag.isInt(), kUsage);
    flags.push_back(flag.isBool() ? flag.toBool() : flag.toInt() != 0);
  }
  TORCH_CHECK_TYPE(value.isNone() || !flags.empty(), kUsage);
  return flags;
}

LookupOptions OptionsOf(const IValue& batch_sizes, const IValue& feature_requires_grad = {}) {
  LookupOptions options{.feature_requires_grad = ReadFlags(feature_requires_grad)};
  if (batch_sizes.isNone()) return options;
  TORCH_CHECK(!batch_sizes.toListRef().empty(),
              "TBE: batch_size_per_feature_per_rank needs a list for each feature");
  for (const IValue& by_rank : batch_sizes.toListRef())
    options.batch_size_per_feature_per_rank.push_back(by_rank.toIntVector());
  return options;
}

// `of` gives the object's Tbe or QuantizedTbe.
template <class T, class Of>
void DefineForward(TbeClass<T>& tbe, Of of) {
  tbe.Method(
      "prefetch(Tensor indices, Tensor offsets, *, int[][]? batch_size_per_feature_per_rank=None) "
      "-> ()",
      [of](TbeObject& self, Args args) {
        (self.*of)().Prefetch(args[0].toTensor(), args[1].toTensor(), OptionsOf(args[2]));
      });
  tbe.Method(
      "announce(Tensor indices, Tensor offsets, *, int[][]? batch_size_per_feature_per_rank=None) "
      "-> ()",
      [of](TbeObject& self, Args args) {
        (self.*of)().Announce(args[0].toTensor(), args[1].toTensor(), OptionsOf(args[2]));
      });
  tbe.Method(
      "forward(Tensor indices, Tensor offsets, Tensor? per_sample_weights=None, *, "
      "int[][]? batch_size_per_feature_per_rank=None) -> Tensor",
      [of](TbeObject& self, Args args) {
        return (self.*of)().Forward(args[0].toTensor(), args[1].toTensor(), OrUndefined(args[2]),
                                    OptionsOf(args[3]));
      });
  tbe.Method("output_width() -> int",
             [of](TbeObject& self, Args) { return (self.*of)().output_width(); });
  tbe.Method("bad_inputs() -> int",
             [of](TbeObject& self, Args) { return (self.*of)().bad_inputs(); });
}

template <class T>
void DefineTraining(TbeClass<T>& tbe) {
  tbe.Method(WithAny("lookup(Tensor indices, Tensor offsets, Tensor? per_sample_weights=None, "
                     "Tensor? feature_requires_grad=None, int[][]? "
                     "batch_size_per_feature_per_rank=None) -> Tensor",
                     3),
             [](TbeObject& self, Args args) {
               return self.tbe().Lookup(args[0].toTensor(), args[1].toTensor(),
                                        OrUndefined(args[2]), OptionsOf(args[4], args[3]));
             });
  tbe.Method("hold_gradients(bool hold=True) -> ()",
             [](TbeObject& self, Args args) { self.tbe().HoldGradients(args[0].toBool()); });
  tbe.Method("apply_gradients(float scale=1.0) -> bool", [](TbeObject& self, Args args) {
    return self.tbe().ApplyGradients(args[0].to<float>());
  });
  tbe.Method("backward(Tensor grad_output) -> ()",
             [](TbeObject& self, Args args) { self.tbe().Backward(args[0].toTensor()); });
}

template <class T>
void DefineRowAccess(TbeClass<T>& tbe) {
  tbe.Method("weights(int table, Tensor ids) -> Tensor", [](TbeObject& self, Args args) {
    return self.tbe().Weights(args[0].toInt(), args[1].toTensor());
  });
  tbe.Method("set_weights(int table, Tensor ids, Tensor weights) -> ()",
             [](TbeObject& self, Args args) {
               self.tbe().SetWeights(args[0].toInt(), args[1].toTensor(), args[2].toTensor());
             });
  tbe.Method("num_optimizer_states() -> int",
             [](TbeObject& self, Args) { return self.tbe().num_optimizer_states(); });
  tbe.Method("optimizer_state(int table, Tensor ids, int which=0) -> Tensor", [](TbeObject& self,
                                                                                 Args args) {
    return self.tbe().OptimizerState(args[0].toInt(), args[1].toTensor(), args[2].toInt());
  });
  tbe.Method("set_optimizer_state(int table, Tensor ids, Tensor values, int which=0) -> ()",
             [](TbeObject& self, Args args) {
               self.tbe().SetOptimizerState(args[0].toInt(), args[1].toTensor(), args[2].toTensor(),
                                            args[3].toInt());
             });
  tbe.Method("erase(int table, Tensor ids) -> ()", [](TbeObject& self, Args args) {
    self.tbe().Erase(args[0].toInt(), args[1].toTensor());
  });
  tbe.Method("stored_ids(int table) -> Tensor",
             [](TbeObject& self, Args args) { return self.tbe().StoredIds(args[0].toInt()); });
}

template <class T>
TbeClass<T> DefineTbe(const char* name, const TbeSettings& defaults) {
  TbeClass<T> tbe(name);
  tbe.Constructor(SettingArguments(defaults), [defaults](TbeObject& self, Args args) {
    const TbeSettings& settings = self.open->settings = ReadSettings(defaults, args);
    if (settings.ssd) {
      self.open->tbe = std::make_unique<SsdTbe>(settings.config, *settings.ssd);
    } else {
      self.open->tbe = std::make_unique<DenseTbe>(settings.config, settings.pages);
    }
  });
  tbe.Method("close() -> ()", [](TbeObject& self, Args) { self.open->tbe.reset(); });
  tbe.Method("settings() -> Dict(str, Any)", [](TbeObject& self, Args) {
    self.open->settings.config = self.tbe().config();
    return SettingsDict(self.open->settings);
  });
  tbe.Method("steps() -> int", [](TbeObject& self, Args) { return self.tbe().steps(); });
  tbe.Method("set_steps(int steps) -> ()",
             [](TbeObject& self, Args args) { self.tbe().set_steps(args[0].toInt()); });
  tbe.Method("set_learning_rate(float learning_rate) -> ()",
             [](TbeObject& self, Args args) { self.tbe().set_learning_rate(args[0].to<float>()); });
  tbe.Method("train(bool mode=True) -> ()",
             [](TbeObject& self, Args args) { self.tbe().set_training(args[0].toBool()); });
  tbe.Method("eval() -> ()", [](TbeObject& self, Args) { self.tbe().set_training(false); });
  tbe.Method("training() -> bool", [](TbeObject& self, Args) { return self.tbe().training(); });
  tbe.Method("device() -> Device", [](TbeObject& self, Args) { return self.tbe().device(); });
  DefineForward(tbe, &TbeObject::tbe);
  DefineTraining(tbe);
  DefineRowAccess(tbe);
  return tbe;
}

void DefineDenseTbe() {
  auto tbe = DefineTbe<DenseObject>("DenseTbe", {});
  tbe.Method("table(int index) -> Tensor", [](TbeObject& self, Args args) {
    return static_cast<DenseTbe&>(self.tbe()).table(args[0].toInt());
  });
}

c10::impl::GenericDict StatsDict(const SsdStats& stats) {
  c10::impl::GenericDict dict = NewDict();
  dict.insert("cache_hits", stats.cache_hits);
  dict.insert("host_tier_hits", stats.host_tier_hits);
  dict.insert("store_reads", stats.store_reads);
  dict.insert("first_touches", stats.first_touches);
  dict.insert("store_writes", stats.store_writes);
  dict.insert("peak_cache_rows", stats.peak_cache_rows);
  dict.insert("peak_cache_bytes", stats.peak_cache_bytes);
  dict.insert("wait_seconds", stats.wait_seconds);
  dict.insert("admit_seconds", stats.admit_seconds);
  dict.insert("read_seconds", stats.read_seconds);
  dict.insert("write_seconds", stats.write_seconds);
  return dict;
}

c10::impl::GenericDict StatsDict(const StoreStats& stats) {
  c10::impl::GenericDict dict = NewDict();
  dict.insert("disk_bytes", stats.disk_bytes);
  dict.insert("live_rows", stats.live_rows);
  dict.insert("index_bytes", stats.index_bytes);
  dict.insert("buffer_bytes", stats.buffer_bytes);
  dict.insert("user_bytes_written", stats.user_bytes_written);
  dict.insert("flush_bytes_written", stats.flush_bytes_written);
  dict.insert("compaction_bytes_written", stats.compaction_bytes_written);
  dict.insert("compactions", stats.compactions);
  dict.insert("file_reads", stats.file_reads);
  dict.insert("read_requests", stats.read_requests);
  dict.insert("bytes_read", stats.bytes_read);
  dict.insert("io_mode", stats.io_mode);
  return dict;
}

View ViewOf(const IValue& snapshot) { return snapshot.toBool() ? View::kSnapshot : View::kLive; }

IValue TableViews(TbeObject& self, Args args) {
  std::vector<std::tuple<at::Tensor, std::vector<at::Tensor>>> views;
  for (const auto& [weights, states] : self.ssd().TableViews(ViewOf(args[0]))) {
    views.emplace_back(weights, std::vector<at::Tensor>(states.begin(), states.end()));
  }
  return views;
}

IValue StateDict(TbeObject& self, Args args) {
  std::vector<RowShard> shards;
  for (const IValue& pair : args[1].isNone() ? Args() : args[1].toListRef()) {
    const auto& numbers = pair.toTupleRef().elements();
    // A table takes the second as its global rows or, if it is unbounded, as its id stride.
    shards.push_back({numbers[0].toInt(), numbers[1].toInt(), numbers[1].toInt()});
  }
  return ToTensorDict(self.ssd().StateDict(ViewOf(args[0]), shards));
}

void DefineSsdTbe() {
  auto tbe = DefineTbe<SsdObject>("SsdTbe", {.ssd = SsdConfig()});
  tbe.Method("initialize_all_rows() -> ()",
             [](TbeObject& self, Args) { self.ssd().InitializeAllRows(); });
  tbe.Method("drain() -> ()", [](TbeObject& self, Args) { self.ssd().Drain(); });
  tbe.Method("flush() -> ()", [](TbeObject& self, Args) { self.ssd().Flush(); });
  tbe.Method("checkpoint() -> ()", [](TbeObject& self, Args) { self.ssd().Checkpoint(); });
  tbe.Method("direct_io() -> bool", [](TbeObject& self, Args) { return self.ssd().direct_io(); });
  tbe.Method("stats() -> Dict(str, Any)",
             [](TbeObject& self, Args) { return StatsDict(self.ssd().stats()); });
  tbe.Method("store_stats() -> Dict(str, Any)",
             [](TbeObject& self, Args) { return StatsDict(self.ssd().store_stats()); });
  tbe.Method("stored_row() -> int[]", [](TbeObject& self, Args) {
    const RowFormat row = self.ssd().stored_row();
    return std::vector{row.weight_bytes, row.state_bytes};
  });
  tbe.Method("stored_row_bytes(int table) -> int", [](TbeObject& self, Args args) {
    return self.ssd().stored_row_bytes(args[0].toInt());
  });
  tbe.Method("table_views(bool snapshot=False) -> ((Tensor, Tensor[])[])", &TableViews);
  tbe.Method("state_dict(bool snapshot=False, (int, int)[]? shards=None) -> Dict(str, Tensor)",
             &StateDict);
}

std::shared_ptr<OpenTbe> OpenTbeOf(const char* user, const IValue& value) {
  if (value.type() == c10::getCustomClassType<c10::intrusive_ptr<DenseObject>>()) {
    return value.toCustomClass<DenseObject>()->open;
  }
  TORCH_CHECK_TYPE(value.type() == c10::getCustomClassType<c10::intrusive_ptr<SsdObject>>(), user,
                   " needs a DenseTbe or an SsdTbe, not ", value.type()->repr_str());
  return value.toCustomClass<SsdObject>()->open;
}

std::unique_ptr<QuantizedTbe> NewQuantizedTbe(Args args) {
  const std::optional<SsdConfig> ssd = ReadStoreSettings(args.slice(2));
  const auto precision =
      Parse<QuantizedPrecision>(args[1].isNone() ? "int8" : args[1].toStringRef());
  if (args[0].isNone()) {
    TORCH_CHECK_VALUE(ssd, "QuantizedTbe needs a tbe to quantise, or the directory of a store");
    auto opened = std::make_unique<QuantizedTbe>(*ssd);
    TORCH_CHECK_VALUE(args[1].isNone() || opened->precision() == precision, "precision is ",
                      Name(precision), ", but the store's is ", Name(opened->precision()));
    return opened;
  }
  TbeObject source;
  source.open = OpenTbeOf("QuantizedTbe", args[0]);
  const std::scoped_lock lock(source.open->mutex);
  return ssd ? std::make_unique<QuantizedTbe>(source.tbe(), precision, *ssd)
             : std::make_unique<QuantizedTbe>(source.tbe(), precision);
}

void DefineQuantizedTbe() {
  TbeClass<QuantizedObject> tbe("QuantizedTbe");
  std::vector<c10::Argument> arguments =
      WithAny("init(Tensor? tbe=None, str? precision=None) -> ()", 0).arguments();
  for (const c10::Argument& keyword : StoreArguments()) arguments.push_back(keyword);
  tbe.Constructor(std::move(arguments),
                  [](TbeObject& self, Args args) { self.open->quantized = NewQuantizedTbe(args); });
  tbe.Method("close() -> ()", [](TbeObject& self, Args) { self.open->quantized.reset(); });
  tbe.Method("precision() -> str",
             [](TbeObject& self, Args) { return std::string(Name(self.quantized().precision())); });
  tbe.Method("row_bytes(int table, Tensor ids) -> Tensor", [](TbeObject& self, Args args) {
    return self.quantized().RowBytes(args[0].toInt(), args[1].toTensor());
  });
  tbe.Method("stats() -> Dict(str, Any)",
             [](TbeObject& self, Args) { return StatsDict(self.quantized().stats()); });
  tbe.Method("store_stats() -> Dict(str, Any)",
             [](TbeObject& self, Args) { return StatsDict(self.quantized().store_stats()); });
  DefineForward(tbe, &TbeObject::quantized);
}

const KeyedJaggedTensor& Batch(const IValue& value) {
  return value.toCustomClass<Object<KeyedJaggedTensor>>()->value;
}

void DefineKeyedTbe() {
  TbeClass<KeyedObject> keyed("KeyedTbe");
  keyed.Constructor(torch::jit::parseSchema("init(Any tbe, str[] features) -> ()").arguments(),
                    [](TbeObject& self, Args args) {
                      self.open = OpenTbeOf("KeyedTbe", args[0]);
                      const std::scoped_lock lock(self.open->mutex);
                      self.by_name.emplace(self.tbe(), args[1].to<std::vector<std::string>>());
                    });
  keyed.Method("keys() -> str[]",
               [](TbeObject& self, Args) { return self.keyed().output_layout().keys(); });
  keyed.Method("length_per_key() -> int[]",
               [](TbeObject& self, Args) { return self.keyed().output_layout().length_per_key(); });
  keyed.Method("prefetch(__torch__.torch.classes.recperf.KeyedJaggedTensor batch) -> ()",
               [](TbeObject& self, Args args) { self.keyed().Prefetch(Batch(args[0])); });
  keyed.Method("announce(__torch__.torch.classes.recperf.KeyedJaggedTensor batch) -> ()",
               [](TbeObject& self, Args args) { self.keyed().Announce(Batch(args[0])); });
  keyed.Method("forward(__torch__.torch.classes.recperf.KeyedJaggedTensor batch) -> Tensor",
               [](TbeObject& self, Args args) -> at::Tensor {
                 return self.keyed().Forward(Batch(args[0]));
               });
  keyed.Method(
      "lookup(__torch__.torch.classes.recperf.KeyedJaggedTensor batch) -> Tensor",
      [](TbeObject& self, Args args) -> at::Tensor { return self.keyed().Lookup(Batch(args[0])); });
  keyed.Method("backward(Tensor grad_output) -> ()",
               [](TbeObject& self, Args args) { self.keyed().Backward(args[0].toTensor()); });
}

void DefineCommitOps(torch::Library& library) {
  using Path = const std::string&;
  library.def("keep_commit(str directory) -> ()", [](Path path) { KeepCommit(path); });
  library.def("release_kept_commit(str directory) -> ()",
              [](Path path) { ReleaseKeptCommit(path); });
  library.def("restore_kept_commit(str directory) -> bool",
              [](Path path) { return RestoreKeptCommit(path); });
  library.def("discard_uncommitted_store(str directory) -> ()",
              [](Path path) { DiscardUncommittedStore(path); });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(recperf, library) {
  DefineKeyed(library);
  DefineDenseTbe();
  DefineSsdTbe();
  DefineQuantizedTbe();
  DefineKeyedTbe();
  DefineCommitOps(library);
}

}  // namespace recperf::internal
