// The model of fake_gpus.h as libtorch's CUDA backend: devices, streams, events, allocators and the
// ATen ops that move memory. All other ops compute on the host, and so wait for the stream.

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/NativeFunctions.h>
#include <ATen/native/CPUFallback.h>
#include <torch/library.h>
#include <torch/version.h>

#include <memory>

#include "tests/kernels/fake_gpus.h"

namespace recperf::test::fake {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

Device GpuAt(int gpu) { return {at::kCUDA, static_cast<DeviceIndex>(gpu)}; }
int IndexOf(Device device) { return device.has_index() ? device.index() : Current().gpu; }
Queue& QueueOf(const Stream& stream) {
  const auto lock = Lock();
  return Queues()[stream.id()];
}

void Wait(Queue& waiting, Queue& other) {
  Event event;
  event.Record(other, /*timed=*/false);
  event.Block(waiting);
}

Event& EventOf(void* event) { return *static_cast<Event*>(event); }

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return at::kCUDA; }
  DeviceIndex deviceCount() const noexcept override { return kGpus; }
  Device getDevice() const override { return GpuAt(Current().gpu); }
  void setDevice(Device device) const override { SetGpu(IndexOf(device)); }
  void uncheckedSetDevice(Device device) const noexcept override { setDevice(device); }
  Device exchangeDevice(Device device) const override {
    const Device before = getDevice();
    setDevice(device);
    return before;
  }

  Stream getStream(Device device) const override {
    return Stream(Stream::UNSAFE, GpuAt(IndexOf(device)), Current().streams[IndexOf(device)]);
  }
  Stream getStreamFromGlobalPool(Device device, bool /*high_priority*/) const override {
    const auto lock = Lock();
    Queues().push_back({device.index()});
    return Stream(Stream::UNSAFE, device, std::ssize(Queues()) - 1);
  }
  Stream getDefaultStream(Device device) const override {
    return Stream(Stream::UNSAFE, GpuAt(IndexOf(device)), IndexOf(device));
  }
  Stream exchangeStream(Stream stream) const override {
    return Stream(Stream::UNSAFE, stream.device(),
                  std::exchange(Current().streams[stream.device_index()], stream.id()));
  }
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 11
  void* getStreamNativeHandle(Stream stream) const override { return &QueueOf(stream); }
#endif
  bool queryStream(const Stream& stream) const override {
    const auto lock = Lock();
    return QueueOf(stream).pending.empty();
  }
  void synchronizeStream(const Stream& stream) const override {
    QueueOf(stream).Synchronize(QueueOf(stream).end());
  }

  void record(void** handle, const Stream& stream, DeviceIndex /*gpu*/,
              c10::EventFlag flag) const override {
    if (*handle == nullptr) *handle = new Event;
    EventOf(*handle).Record(QueueOf(stream), flag == c10::EventFlag::BACKEND_DEFAULT);
  }
  void destroyEvent(void* event, DeviceIndex /*gpu*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const Stream& stream) const override {
    EventOf(event).Block(QueueOf(stream));
  }
  bool queryEvent(void* event) const override { return EventOf(event).Reached(); }
  void synchronizeEvent(void* event) const override { EventOf(event).Synchronize(); }
  double elapsedTime(void* start, void* stop, DeviceIndex /*gpu*/) const override {
    return EventOf(stop).MillisecondsSince(EventOf(start));
  }
  void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
    RecordUse(data.get(), QueueOf(stream));
  }
};

C10_REGISTER_GUARD_IMPL(CUDA, Guard)

struct Allocator : c10::Allocator {
  explicit Allocator(int where) : place(where) {}
  c10::DataPtr allocate(size_t bytes) override {
    void* block = Allocate(bytes, place);
    return {block, block, Free, place == kPinned ? Device(at::kCPU) : GpuAt(place)};
  }
  void copy_data(void* dst, const void* src, size_t bytes) const override {
    default_copy_data(dst, src, bytes);
  }
  int place;
};

Allocator* AllocatorOf(int place) {
  static Allocator allocators[] = {Allocator(kPinned), Allocator(0), Allocator(1), Allocator(2)};
  return &allocators[place + 1];
}

at::Tensor Empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<Device> device,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  return at::detail::empty_generic(sizes, AllocatorOf(IndexOf(*device)),
                                   c10::DispatchKeySet(c10::DispatchKey::CUDA),
                                   c10::dtype_or_default(dtype), format);
}

at::Tensor EmptyStrided(at::IntArrayRef sizes, at::IntArrayRef strides,
                        std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                        std::optional<Device> device, std::optional<bool> /*pinned*/) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  return at::detail::empty_strided_generic(sizes, strides, AllocatorOf(IndexOf(*device)),
                                           c10::DispatchKeySet(c10::DispatchKey::CUDA),
                                           c10::dtype_or_default(dtype));
}

// The same memory as a CPU tensor, which does not keep it alive.
at::Tensor Borrow(const at::Tensor& tensor) {
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

// Orders itself as ATen's CUDA copy does.
at::Tensor& CopyInto(at::Tensor& dst, const at::Tensor& src, bool non_blocking) {
  if (dst.numel() == 0) return dst;
  Queue& queue = CurrentQueue(src.is_cuda() ? src.get_device() : dst.get_device());
  Queue& target = dst.is_cuda() ? CurrentQueue(dst.get_device()) : queue;
  if (&target != &queue) {
    peer_enabled[queue.gpu][target.gpu] = ArePeers(queue.gpu, target.gpu);
    Wait(queue, target);
  }
  Note(dst.is_cpu() ? Call::kCopyToHost : Call::kCopy, &queue);
  queue.Push([to = Borrow(dst), from = Borrow(src)] { to.copy_(from); });
  if (&target != &queue) Wait(target, queue);
  if (dst.is_cpu() || src.is_cpu()) {
    const void* on_host = (dst.is_cpu() ? dst : src).const_data_ptr();
    RecordUse(on_host, queue);
    if (!non_blocking || PlaceOf(on_host) == kPageable) queue.Synchronize(queue.end());
  }
  return dst;
}

at::Tensor& Zero(at::Tensor& tensor) {
  Note(Call::kFill, &CurrentQueue(tensor.get_device()));
  CurrentQueue(tensor.get_device()).Push([all = Borrow(tensor)] { all.zero_(); });
  return tensor;
}

// What ATen's fallback writes its results back with.
at::Tensor CopyAndResize(const at::Tensor& src, const at::Tensor& dst) {
  if (dst.sizes() != src.sizes()) dst.set_data(at::empty(src.sizes(), dst.options()));
  return dst.copy_(src);
}

void OnHost(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack);
}

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", Empty);
  library.impl("empty_strided", EmptyStrided);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("copy_", CopyInto);
  library.impl("zero_", Zero);
  library.impl("_copy_from_and_resize", CopyAndResize);
}

TORCH_LIBRARY_IMPL(_, CUDA, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<OnHost>());
}

}  // namespace
}  // namespace recperf::test::fake

namespace at {

// libtorch looks its hooks up by this name.
struct CUDAHooks : CUDAHooksInterface {
  explicit CUDAHooks(CUDAHooksArgs /*args*/) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(DeviceIndex /*gpu*/) const override { return true; }
  DeviceIndex deviceCount() const override { return recperf::test::fake::kGpus; }
  bool isPinnedPtr(const void* data) const override {
    return recperf::test::fake::PlaceOf(data) == recperf::test::fake::kPinned;
  }
  Allocator* getPinnedMemoryAllocator() const override {
    return recperf::test::fake::AllocatorOf(recperf::test::fake::kPinned);
  }
};

REGISTER_CUDA_HOOKS(CUDAHooks)

}  // namespace at
