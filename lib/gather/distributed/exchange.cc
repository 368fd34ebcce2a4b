#include "lib/gather/distributed/exchange.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <map>
#include <mutex>
#include <numeric>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "lib/core/interrupt.h"
#include "lib/core/nvtx.h"
#include "lib/gather/checks.h"
#include "lib/gather/distributed/forecast.h"
#include "lib/gather/distributed/header.h"

namespace recperf::internal {
namespace {

// From this size on the root confirms that it has room, which costs one more round of headers. On a
// GPU it always does, since training fills those to the brim.
constexpr int64_t kConfirmedBytes = 64 << 20;
constexpr int64_t kHeaderBytes = sizeof(Header);

bool Takes(const c10d::ProcessGroup& group, at::DeviceType type) {
  const std::vector<at::Device> devices = group.getDeviceTypes();
  return std::ranges::find(devices, type, &at::Device::type) != devices.end();
}

at::Device GpuOf(const c10d::ProcessGroup& group) {
  return ResolveTarget(group.getBoundDeviceId().value_or(at::kCUDA));
}

at::Device DefaultDevice(const c10d::ProcessGroup& group) {
  if (Takes(group, at::kCPU)) return at::kCPU;
  TORCH_CHECK(Takes(group, at::kCUDA), "the process group has no backend for the CPU or for CUDA");
  return GpuOf(group);
}

// Gloo takes CUDA tensors too, but only copies them to the host, which the planner does better.
at::Device DataDevice(c10d::ProcessGroup& group, const GatherRoot& to) {
  const bool by_gpu = to.target && to.target->is_cuda() && Takes(group, at::kCUDA) &&
                      group.getBackend(at::kCUDA)->getBackendName() != "gloo";
  return by_gpu ? GpuOf(group) : DefaultDevice(group);
}

// Gloo waits for a missing process for half an hour by default, and does not see signals.
void AwaitUnlessInterrupted(c10d::Work& work) {
  std::optional<Interruptible> wait;  // most calls end too soon to pay for one
  while (!work.isCompleted()) {
    try {
      work.wait(Interruptible::kPatience);
    } catch (const std::exception&) {
      // The time ran out, or the work failed, which the caller's own wait reports.
      if (!wait) wait.emplace();
      wait->Check("waiting for the other processes; the group is now out of step");
    }
  }
}

// Unlike send and recv, it cannot be mixed up with the user's own messages, and NCCL needs no new
// communicator for it. A template, because libtorch has renamed it.
template <class Group>
void AllToAll(Group& group, at::Tensor output, at::Tensor input, std::vector<int64_t> received,
              std::vector<int64_t> sent) {
  c10::intrusive_ptr<c10d::Work> work;
  if constexpr (requires { &Group::all_to_all_single; }) {
    work = group.all_to_all_single(output, input, received, sent);
  } else {
    work = group.alltoall_base(output, input, received, sent);
  }
  // A time limit would make NCCL abort its communicator.
  if (output.is_cpu() && group.getBackend(at::kCPU)->getBackendName() == "gloo") {
    AwaitUnlessInterrupted(*work);
  }
  work->wait();
}

// Where the headers are sent from, and arrive. A process that fails to get these cannot tell the
// others, so a GPU's are kept for later calls, and are got before a message takes the last memory.
std::pair<at::Tensor, at::Tensor> HeaderBuffers(const c10d::ProcessGroup& group) {
  const int64_t bytes = group.getSize() * kHeaderBytes;
  const at::Device device = DefaultDevice(group);
  const auto buffer = [&] { return EmptyOutput({bytes}, at::kByte, device); };
  if (device.is_cpu()) return {buffer(), buffer()};
  thread_local std::map<std::pair<c10::DeviceIndex, int64_t>, std::pair<at::Tensor, at::Tensor>>
      kept;
  auto& buffers = kept[{device.index(), bytes}];
  const c10::InferenceMode usable_in_any_mode(false);
  if (!buffers.first.defined()) buffers = {buffer(), buffer()};
  return buffers;
}

// Returns all processes' headers. An all-to-all takes one step, where Gloo's all-gather takes one
// for each process.
std::vector<Header> ShareHeaders(c10d::ProcessGroup& group, const Header& mine,
                                 const std::pair<at::Tensor, at::Tensor>& buffers) {
  RECPERF_RANGE("gather/distributed/agree");
  const auto& [sent, arrived] = buffers;
  const at::Tensor on_host = sent.is_cpu() ? sent : EmptyOutput(sent.sizes(), at::kByte, at::kCPU);
  std::uninitialized_fill_n(static_cast<Header*>(on_host.mutable_data_ptr()), group.getSize(),
                            mine);
  if (!sent.is_cpu()) sent.copy_(on_host);
  AllToAll(group, arrived, sent, {}, {});
  const at::Tensor received = arrived.cpu();
  const auto* first = static_cast<const Header*>(received.const_data_ptr());
  return {first, first + group.getSize()};
}

// The same, but each header for the forecast's root has the sender's message behind it, or zeros if
// that is not as expected. `arrived` gets all that this process was sent.
std::vector<Header> ShareHeadersAndMessages(c10d::ProcessGroup& group, const Header& mine,
                                            const Message& message, const Sending& expected,
                                            at::Tensor& arrived) {
  RECPERF_RANGE("gather/distributed/agree");
  const int size = group.getSize();
  const int64_t all_headers = size * kHeaderBytes;
  const int64_t own_bytes = expected.bytes[group.getRank()];
  std::vector<int64_t> sent(size, kHeaderBytes);
  std::vector<int64_t> received(size, kHeaderBytes);
  sent[expected.root] += own_bytes;
  for (int rank = 0; rank < size && group.getRank() == expected.root; ++rank)
    received[rank] += expected.bytes[rank];

  const bool fits = own_bytes > 0 && message.bytes == own_bytes && message.buffer.is_cpu();
  const at::Tensor sending =
      fits ? message.buffer.narrow(0, all_headers - (expected.root + 1) * kHeaderBytes,
                                   all_headers + own_bytes)
           : NewBuffer(all_headers + own_bytes, at::kCPU).zero_();
  auto* to = static_cast<std::byte*>(sending.mutable_data_ptr());
  for (int rank = 0; rank < size; to += sent[rank++]) std::memcpy(to, &mine, kHeaderBytes);
  arrived = NewBuffer(std::reduce(received.begin(), received.end()), at::kCPU);
  AllToAll(group, arrived, sending, received, sent);

  std::vector<Header> headers(size);
  const auto* from = static_cast<const std::byte*>(arrived.const_data_ptr());
  for (int rank = 0; rank < size; from += received[rank++])
    std::memcpy(static_cast<void*>(&headers[rank]), from, kHeaderBytes);
  return headers;
}

// A new group may have the name of an old one, but not its address while that is weakly held.
Forecast& ForecastOf(c10d::ProcessGroup& group) {
  using Group = c10::weak_intrusive_ptr<c10d::ProcessGroup>;
  static std::mutex mutex;
  // Never destroyed, because libtorch may be gone by then.
  static auto& forecasts = *new std::map<Group, Forecast>;
  const std::scoped_lock lock(mutex);
  std::erase_if(forecasts, [](const auto& entry) { return entry.first.expired(); });
  return forecasts[Group(c10::intrusive_ptr<c10d::ProcessGroup>::reclaim_copy(&group))];
}

// Runs `step`, and notes in the header why it failed if it did.
void Attempt(Header& header, c10::function_ref<void()> step) {
  try {
    step();
  } catch (const c10::Error& error) {
    header.error.Set(error.what_without_backtrace());
  } catch (const std::exception& error) {
    header.error.Set(c10::str("exception: ", error.what()));
  }
}

at::Device CheckedTarget(at::Device target) {
  TORCH_CHECK(target.is_cpu() || target.is_cuda(), "the target must be the CPU or a GPU, not ",
              target);
  target = ResolveTarget(target);
  if (target.is_cuda()) EmptyOutput({1}, at::kByte, target);  // fails if there is no such GPU
  return target;
}

}  // namespace

Delivery Exchange(c10d::ProcessGroup& group, const GatherRoot& to, const Call& call,
                  c10::function_ref<Offer(Packing)> pack) {
  const int size = group.getSize();
  const bool is_root = group.getRank() == to.root;
  Forecast& forecast = ForecastOf(group);
  const Sending* expected = forecast.Next();
  Packing packing{.margin = expected == nullptr ? 0 : size * kHeaderBytes};
  Delivery delivery;
  Offer offer;
  Header mine{.history = forecast.Fingerprint()};
  const auto buffers = HeaderBuffers(group);
  Attempt(mine, [&] {
    RECPERF_RANGE("gather/distributed/pack");
    TORCH_CHECK(to.root >= 0 && to.root < size, "the root is ", to.root,
                ", but the group's ranks are 0 to ", size - 1);
    packing.device = DataDevice(group, to);
    if (is_root) delivery.target = CheckedTarget(to.target.value_or(packing.device));
    mine.call.Set(call.op + " with root " + std::to_string(to.root) +
                  (packing.device.is_cuda() ? " through the GPUs" : ""));
    offer = pack(packing);
    if (offer.message.tensors.empty()) return;
    mine.message_bytes = offer.message.bytes;
    mine.table_bytes = offer.message.table_bytes;
    mine.dtype = static_cast<int64_t>(offer.dtype);
    if (!offer.shape.empty()) mine.tensors.Set(c10::str(offer.dtype, " ", offer.shape));
  });
  at::Tensor received;
  const std::vector<Header> headers =
      expected == nullptr
          ? ShareHeaders(group, mine, buffers)
          : ShareHeadersAndMessages(group, mine, offer.message, *expected, received);
  if (const std::string objection = Objection(headers); !objection.empty()) {
    forecast.Add(headers, {});
    TORCH_CHECK(false, objection);
  }

  Sending sending{to.root, std::vector<int64_t>(size)};
  for (int rank = 0; rank < size; ++rank) {
    if (rank != to.root) sending.bytes[rank] = headers[rank].message_bytes;
  }
  const int64_t total = std::reduce(sending.bytes.begin(), sending.bytes.end());
  const bool has_room = packing.device.is_cpu() && total < kConfirmedBytes;
  const bool arrived = has_room && expected != nullptr && *expected == sending;
  forecast.Add(headers, has_room ? sending : Sending());

  const auto holder = std::ranges::find_if(headers, &Header::message_bytes);
  TORCH_CHECK(holder != headers.end() || !call.needs_tensor, call.op, ": no process has a tensor");
  if (holder != headers.end()) delivery.dtype = static_cast<at::ScalarType>(holder->dtype);

  const auto allocate = [&] { received = NewBuffer(is_root ? total : 0, packing.device); };
  if (!has_room) {
    Attempt(mine, allocate);
    const std::string objection = Objection(ShareHeaders(group, mine, buffers));
    TORCH_CHECK(objection.empty(), objection);
  } else if (!arrived) {
    allocate();
  }
  if (total > 0 && !arrived) {
    RECPERF_RANGE("gather/distributed/transfer", total);
    std::vector<int64_t> sent(size);
    const int64_t bytes = sent[to.root] = sending.bytes[group.getRank()];
    AllToAll(group, received,
             bytes > 0 ? offer.message.buffer.narrow(0, packing.margin, bytes)
                       : NewBuffer(0, packing.device),
             is_root ? sending.bytes : std::vector<int64_t>(size), sent);
  }
  if (!is_root) return delivery;

  delivery.by_rank.resize(size);
  delivery.by_rank[to.root] = std::move(offer.message.tensors);
  int64_t start = 0;
  for (int rank = 0; rank < size; start += sending.bytes[rank++]) {
    if (arrived) start += kHeaderBytes;
    if (sending.bytes[rank] == 0) continue;
    delivery.by_rank[rank] =
        ReadMessage(received, start, start + sending.bytes[rank], headers[rank].table_bytes);
  }
  return delivery;
}

}  // namespace recperf::internal
