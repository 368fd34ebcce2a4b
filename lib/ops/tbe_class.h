// Custom classes have no inheritance. So the TBEs and KeyedTbe hold the same kind of object,
// and their methods are boxed: a schema and one function serve any of them.

#pragma once

#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/custom_class.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "lib/core/process.h"
#include "lib/ops/registration.h"
#include "lib/ops/tbe_settings.h"
#include "lib/tbe/keyed_tbe.h"
#include "lib/tbe/quantized_tbe.h"
#include "lib/tbe/ssd_tbe.h"

namespace recperf::internal {

using c10::IValue;
using Args = c10::ArrayRef<IValue>;

struct OpenTbe {
  // Python lets go of its own lock during a call.
  ForkSafeMutex mutex;
  TbeSettings settings;
  std::unique_ptr<Tbe> tbe;  // null once closed
  std::unique_ptr<QuantizedTbe> quantized;
};

struct TbeObject : torch::CustomClassHolder {
  Tbe& tbe() const {
    TORCH_CHECK(open->tbe != nullptr, "this TBE is closed");
    return *open->tbe;
  }
  SsdTbe& ssd() const { return static_cast<SsdTbe&>(tbe()); }
  QuantizedTbe& quantized() const {
    TORCH_CHECK(open->quantized != nullptr, "this TBE is closed");
    return *open->quantized;
  }
  KeyedTbe& keyed() {
    tbe();
    return *by_name;
  }

  std::shared_ptr<OpenTbe> open = std::make_shared<OpenTbe>();
  std::optional<KeyedTbe> by_name;
};

// REQUIRES: T derives from TbeObject.
template <class T>
class TbeClass {
 public:
  explicit TbeClass(const char* name) : class_("recperf", name) {}

  // `init` takes the new object and the arguments.
  template <class Init>
  void Constructor(std::vector<c10::Argument> arguments, const Init& init) {
    const c10::FunctionSchema schema("__init__", "", std::move(arguments), {});
    Add(schema, [init](const IValue& self, Args args) {
      auto object = c10::make_intrusive<T>();
      init(*object, args);
      self.toObject()->setSlot(0, IValue::make_capsule(std::move(object)));
      return IValue();
    });
  }

  // `schema` leaves self out. `body` takes the object and the arguments.
  template <class Body>
  void Method(const char* schema, Body body) {
    Method(torch::jit::parseSchema(schema), body);
  }

  template <class Body>
  void Method(const c10::FunctionSchema& schema, Body body) {
    Add(schema, [body](const IValue& self, Args args) -> IValue {
      TORCH_CHECK_NOT_IMPLEMENTED(!IsTracing(),
                                  "a TBE cannot be traced. Call it outside torch.export, and pass "
                                  "its output in");
      const auto capsule = self.toObjectRef().getSlot(0).toCapsule();
      auto& object = static_cast<TbeObject&>(*capsule);
      const std::scoped_lock lock(object.open->mutex);
      if constexpr (std::is_void_v<decltype(body(object, args))>) {
        body(object, args);
        return {};
      } else {
        return body(object, args);
      }
    });
  }

 private:
  void Add(const c10::FunctionSchema& schema, std::function<IValue(const IValue&, Args)> run) {
    std::vector<c10::Argument> arguments = schema.arguments();
    arguments.emplace(arguments.begin(), "self", c10::getCustomClassType<c10::intrusive_ptr<T>>());
    std::vector<c10::Argument> returns = schema.returns();
    if (returns.empty()) returns.emplace_back("", c10::NoneType::get());
    const auto call = [run = std::move(run), count = arguments.size()](torch::jit::Stack& stack) {
      const Args args = torch::jit::last(stack, count);
      IValue result = run(args[0], args.slice(1));
      torch::jit::drop(stack, count);
      stack.push_back(std::move(result));
    };
    class_._def_unboxed(schema.name(), call,
                        {schema.name(), "", std::move(arguments), std::move(returns)});
  }

  torch::class_<T> class_;
};

}  // namespace recperf::internal
