#include "lib/tbe/names.h"

#include <cctype>
#include <string>
#include <vector>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf {
namespace {

struct Choices {
  std::string_view what;
  // In the enum's order. The first of each is ours.
  std::vector<std::vector<std::string_view>> names;
};

Choices ChoicesOf(Pooling /*type*/) { return {"pooling", {{"sum"}, {"mean"}, {"none"}}}; }

Choices ChoicesOf(Precision /*type*/) {
  return {"precision",
          {{"float32", "fp32", "f32", "float", "torch.float32", "torch.float"},
           {"float16", "fp16", "f16", "half", "torch.float16", "torch.half"},
           {"bfloat16", "bf16", "torch.bfloat16"}}};
}

Choices ChoicesOf(OptimizerKind /*type*/) {
  return {"optimizer",
          {{"rowwise_adagrad", "exact_rowwise_adagrad"},
           {"sgd", "exact_sgd"},
           {"partial_rowwise_adam"},
           {"adam"},
           {"adagrad", "exact_adagrad"}}};
}

Choices ChoicesOf(QuantizedPrecision /*type*/) { return {"precision", {{"int8"}, {"int4"}}}; }

Choices ChoicesOf(WeightDecayMode /*type*/) {
  return {"weight decay mode", {{"none"}, {"l2"}, {"decouple"}}};
}

Choices ChoicesOf(BoundsCheck /*type*/) {
  return {"bounds check", {{"fatal"}, {"warning"}, {"ignore"}, {"none"}, {"deferred"}}};
}

Choices ChoicesOf(CachePolicy /*type*/) {
  return {"cache policy", {{"lru"}, {"frequency", "lfu"}, {"lookahead"}}};
}
Choices ChoicesOf(WriteBack /*type*/) { return {"write-back", {{"dirty_rows"}, {"every_victim"}}}; }
Choices ChoicesOf(StoreKind /*type*/) { return {"store", {{"rocksdb"}, {"direct"}}}; }
Choices ChoicesOf(RocksDbTuning /*type*/) { return {"RocksDB tuning", {{"recperf"}, {"fbgemm"}}}; }
Choices ChoicesOf(Pages /*type*/) { return {"kind of pages", {{"huge"}, {"default"}}}; }

std::string Folded(std::string_view text) {
  std::string folded;
  for (const unsigned char c : text) {
    if (c != '-' && c != '_' && std::isspace(c) == 0) folded += static_cast<char>(std::tolower(c));
  }
  return folded;
}

size_t Find(const Choices& choices, std::string_view text) {
  const std::string wanted = Folded(text);
  std::string list;
  for (size_t i = 0; i < choices.names.size(); ++i) {
    for (const std::string_view name : choices.names[i]) {
      if (Folded(name) == wanted) return i;
    }
    list += StrFormat("{}{}", i == 0 ? "" : ", ", choices.names[i][0]);
  }
  throw InputError(StrFormat("unknown {} '{:.60}'; the choices are {}", choices.what, text, list));
}

}  // namespace

template <class Enum>
std::string_view Name(Enum value) {
  return ChoicesOf(value).names.at(static_cast<size_t>(value))[0];
}

template <class Enum>
Enum Parse(std::string_view text) {
  return static_cast<Enum>(Find(ChoicesOf(Enum()), text));
}

#define RECPERF_NAMED(Enum)             \
  template std::string_view Name(Enum); \
  template Enum Parse(std::string_view)
RECPERF_NAMED(Pooling);
RECPERF_NAMED(Precision);
RECPERF_NAMED(QuantizedPrecision);
RECPERF_NAMED(OptimizerKind);
RECPERF_NAMED(WeightDecayMode);
RECPERF_NAMED(BoundsCheck);
RECPERF_NAMED(CachePolicy);
RECPERF_NAMED(WriteBack);
RECPERF_NAMED(StoreKind);
RECPERF_NAMED(RocksDbTuning);
RECPERF_NAMED(Pages);

}  // namespace recperf
