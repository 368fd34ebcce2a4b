#include "lib/core/nvtx.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "lib/core/range_log.h"

namespace recperf {
namespace {

nvtxDomainHandle_t Domain() {
  static auto* const kDomain = nvtxDomainCreateA("recperf");
  return kDomain;
}

const internal::RangeObserver* range_observer = nullptr;

struct RecordedRange {
  const char* name;
  std::optional<int64_t> payload;
  int64_t start_ns;
};

// Those that are open on this thread. They would not fit in ScopedRange's registers.
std::vector<RecordedRange>& RecordedRanges() {
  thread_local std::vector<RecordedRange> ranges;
  return ranges;
}

bool BeginInLog(const char* name, const int64_t* payload) {
  const int64_t start_ns = internal::BeginRecordedRange();
  if (start_ns == 0) return false;
  RecordedRanges().push_back(
      {name, payload != nullptr ? std::optional(*payload) : std::nullopt, start_ns});
  return true;
}

void EndInLog() {
  const RecordedRange& range = RecordedRanges().back();
  internal::EndRecordedRange(range.name, range.start_ns, range.payload);
  RecordedRanges().pop_back();
}

}  // namespace

void internal::ObserveRanges(const RangeObserver* observer) { range_observer = observer; }

// NVTX attaches a profiler on its first call or never, and without one the handle is null.
RangeName::RangeName(const char* name)
    : handle_(nvtxDomainRegisterStringA(Domain(), name)),
      observed_(range_observer != nullptr ? range_observer->label(name) : nullptr),
      recorded_(internal::RecordableName(name)),
      watched_(handle_ != nullptr || observed_ != nullptr || recorded_ != nullptr) {}

ScopedRange::Open ScopedRange::Push(const RangeName& name, const int64_t* payload) {
  const Open open{name.handle_ != nullptr,
                  name.recorded_ != nullptr && BeginInLog(name.recorded_, payload),
                  name.observed_ != nullptr ? range_observer->begin(name.observed_) : nullptr};
  if (!open.in_nvtx) return open;
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  event.message.registered = static_cast<nvtxStringHandle_t>(name.handle_);
  if (payload != nullptr) {
    event.payloadType = NVTX_PAYLOAD_TYPE_INT64;
    event.payload.llValue = *payload;
  }
  nvtxDomainRangePushEx(Domain(), &event);
  return open;
}

void ScopedRange::Pop(Open open) {
  if (open.in_log) EndInLog();
  if (open.in_nvtx) nvtxDomainRangePop(Domain());
  if (open.observation != nullptr) range_observer->end(open.observation);
}

void NameThisThread(const char* name) {
  Domain();  // NVTX's own first-use set-up is a data race
  constexpr size_t kLongestSystemName = 15;
  pthread_setname_np(pthread_self(), std::string(name).substr(0, kLongestSystemName).c_str());
  nvtxNameOsThreadA(gettid(), name);
}

}  // namespace recperf
