#include "tests/lib/ranges/recorder.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <set>
#include <utility>

#include "lib/core/text.h"

namespace recperf {
namespace {

struct Recording {
  std::mutex mutex;
  std::set<std::string> strings;  // a handle is the address of one of these
  std::vector<std::string> ranges;
  std::vector<std::string> thread_names;
};

Recording& Shared() {
  static auto* const kRecording = new Recording;
  return *kRecording;
}

thread_local std::string thread_prefix;
thread_local std::vector<std::string> open_ranges;

const std::string* Intern(const char* text) {
  const std::scoped_lock lock(Shared().mutex);
  return &*Shared().strings.emplace(text).first;
}

const std::string* RegisterString(const std::string* /*domain*/, const char* text) {
  return Intern(text);
}

int Push(const std::string* domain, const nvtxEventAttributes_t* event) {
  std::string text = "?";
  if (domain != nullptr && *domain == "recperf" &&
      event->messageType == NVTX_MESSAGE_TYPE_REGISTERED) {
    text = *reinterpret_cast<const std::string*>(event->message.registered);
  }
  if (event->payloadType == NVTX_PAYLOAD_TYPE_INT64) {
    text += StrFormat("={}", event->payload.llValue);
  }
  open_ranges.push_back(open_ranges.empty() ? text : open_ranges.back() + " > " + text);
  return static_cast<int>(open_ranges.size()) - 1;
}

int Pop(const std::string* domain) {
  const std::scoped_lock lock(Shared().mutex);
  if (open_ranges.empty() || domain == nullptr || *domain != "recperf") {
    Shared().ranges.emplace_back("? a pop without a push");
    return -1;
  }
  Shared().ranges.push_back(thread_prefix + open_ranges.back());
  open_ranges.pop_back();
  return static_cast<int>(open_ranges.size());
}

void NameThread(uint32_t thread, const char* name) {
  std::array<char, 16> system_name{};
  pthread_getname_np(pthread_self(), system_name.data(), system_name.size());
  const bool agrees = std::cmp_equal(thread, gettid()) &&
                      std::string_view(name).substr(0, 15) == system_name.data();
  thread_prefix = StrFormat("{}: ", name);
  const std::scoped_lock lock(Shared().mutex);
  Shared().thread_names.push_back(StrFormat("{}{}", agrees ? "" : "?", name));
}

}  // namespace

std::vector<std::string> TakeRanges() {
  const std::scoped_lock lock(Shared().mutex);
  return std::exchange(Shared().ranges, {});
}

std::vector<std::string> ThreadNames() {
  const std::scoped_lock lock(Shared().mutex);
  return Shared().thread_names;
}

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  const auto install = [callbacks](NvtxCallbackModule module, int id, auto* function) {
    NvtxFunctionTable table = nullptr;
    unsigned size = 0;
    callbacks->GetModuleFunctionTable(module, &table, &size);
    *table[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  };
  install(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_NameOsThreadA, NameThread);
  install(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateA, Intern);
  install(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringA, RegisterString);
  install(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePushEx, Push);
  install(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePop, Pop);
  return 1;
}

}  // namespace recperf
