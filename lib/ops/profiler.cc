// Shows the library's ranges in torch.profiler.

#include <ATen/record_function.h>
#include <dlfcn.h>

#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "lib/core/nvtx.h"

namespace recperf::internal {
namespace {

const char* Label(const char* name) {
  // The profiler lists these as ops anyway, and they take only a few times as long as Begin.
  if (std::string_view(name).starts_with("wrappers/keyed/")) return nullptr;
  // Never freed, as other threads may still use it while the program exits.
  return strdup((std::string("recperf::") + name).c_str());
}

void* Begin(const char* label) {
  auto callbacks = at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
  if (!callbacks) return nullptr;
  auto range = std::make_unique<at::RecordFunction>(std::move(*callbacks));
  range->before(label);
  return range.release();
}

void End(void* range) { delete static_cast<at::RecordFunction*>(range); }

constexpr RangeObserver kProfiler{Label, Begin, End};

// libtorch does not announce a profiler's start, so each range has to ask. That is lost in a call
// from Python, and other programs are spared it.
const bool kObserved = [] {
  const bool in_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized") != nullptr;
  if (in_python) ObserveRanges(&kProfiler);
  return in_python;
}();

}  // namespace
}  // namespace recperf::internal
