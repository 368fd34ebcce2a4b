#include "tests/kernels/fake_gpus.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

namespace recperf::test::fake {
namespace {

struct Block {
  ~Block() { std::memset(memory, 0xEE, bytes); }
  void* memory;
  size_t bytes;
};

struct Allocation {
  std::vector<std::byte> memory;  // never released, so that a late access is only a wrong value
  int place;
  std::set<Queue*> users;
  std::shared_ptr<Block> live;
};

std::map<const void*, Allocation>& Allocations() {
  static auto* allocations = new std::map<const void*, Allocation>;
  return *allocations;
}

Allocation* Find(const void* address) {
  const auto after = Allocations().upper_bound(address);
  if (after == Allocations().begin()) return nullptr;
  Allocation& found = std::prev(after)->second;
  return address <= found.memory.data() + found.memory.size() ? &found : nullptr;
}

std::vector<Call>* calls = nullptr;

const bool kListening = [] {
  struct Alternate : testing::EmptyTestEventListener {
    void OnTestIterationStart(const testing::UnitTest& /*tests*/, int iteration) override {
      settings.order = iteration % 2 == 0 ? Order::kForward : Order::kBackward;
    }
  };
  testing::UnitTest::GetInstance()->listeners().Append(new Alternate);
  return true;
}();

bool IsMapped(const void* address) {
  unsigned char resident = 0;
  const std::byte* page =
      static_cast<const std::byte*>(address) - reinterpret_cast<uintptr_t>(address) % 4096;
  return mincore(const_cast<std::byte*>(page), 1, &resident) == 0;
}

bool IsInReach(const void* word) {
  const int place = PlaceOf(word);
  // Counts and sizes stay below the addresses that Linux gives out.
  if (place == kPageable) {
    return settings.host_is_reachable || reinterpret_cast<uintptr_t>(word) >> 46 != 1 ||
           !IsMapped(word);
  }
  return place == kPinned || place == Current().gpu || peer_enabled[Current().gpu][place];
}

}  // namespace

std::unique_lock<std::recursive_mutex> Lock() {
  static auto* mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

int64_t Queue::end() const {
  const auto lock = Lock();
  return done + std::ssize(pending);
}

void Queue::Push(std::function<void()> work) {
  const auto lock = Lock();
  if (capture == nullptr) return pending.push_back(std::move(work));
  capture->work.push_back(std::move(work));
  capture->last_work[this] = capture->work.size();
}

void Queue::Hold(std::shared_ptr<void> memory) {
  if (capture != nullptr) return capture->memory.push_back(std::move(memory));
  Push([held = std::move(memory)] {});
}

void Queue::RunTo(int64_t position) {
  const auto lock = Lock();
  for (; done < position; ++done) {
    pending.front()();
    pending.pop_front();
  }
}

void Queue::Synchronize(int64_t position) {
  const auto lock = Lock();
  Note(Call::kSynchronize, this);
  for (Queue& other : Queues()) {
    EXPECT_EQ(other.capture, nullptr) << "the host waits during a capture";
    if (settings.order == Order::kBackward && &other != this) other.RunTo(other.end());
  }
  RunTo(position);
}

std::deque<Queue>& Queues() {
  static auto* queues = new std::deque<Queue>{{0}, {1}, {2}};
  return *queues;
}

Queue& QueueOf(void* stream) {
  const auto lock = Lock();
  return stream == nullptr ? Queues()[Current().gpu] : *static_cast<Queue*>(stream);
}

State& Current() {
  thread_local State state;
  return state;
}

void SetGpu(int gpu) {
  Current().gpu = gpu;
  Note(Call::kSetGpu, nullptr);
}

void Event::Record(Queue& queue, bool timed) {
  const auto lock = Lock();
  Note(Call::kRecord, &queue);
  queue_ = &queue;
  capture_ = queue.capture;
  if (timed) {
    time_ = std::make_shared<Clock::time_point>();
    queue.Push([time = time_] { *time = Clock::now(); });
  }
  position_ = capture_ != nullptr ? std::ssize(capture_->work) : queue.end();
}

void Event::Block(Queue& waiting) const {
  const auto lock = Lock();
  Note(Call::kWait, &waiting);
  if (capture_ == nullptr) {
    ASSERT_EQ(waiting.capture, nullptr) << "a captured stream waits for work outside the graph";
    return waiting.Push([other = queue_, position = position_] { other->RunTo(position); });
  }
  ASSERT_EQ(queue_->capture, capture_) << "a stream waits for an event of an ended capture";
  waiting.capture = capture_;
  if (&waiting == capture_->origin) capture_->joined[queue_] = position_;
}

bool Event::Reached() const {
  const auto lock = Lock();
  return queue_->done >= position_;
}

void Event::Synchronize() const {
  ASSERT_EQ(capture_, nullptr) << "the host waits for a captured event";
  queue_->Synchronize(position_);
}

double Event::MillisecondsSince(const Event& start) const {
  EXPECT_TRUE(Reached() && start.Reached());
  return std::chrono::duration<double, std::milli>(*time_ - *start.time_).count();
}

void BeginCapture(Queue& queue) {
  const auto lock = Lock();
  queue.capture = new Graph{.origin = &queue};
}

std::unique_ptr<Graph> EndCapture(Queue& queue) {
  const auto lock = Lock();
  std::unique_ptr<Graph> graph(queue.capture);
  for (Queue& member : Queues()) {
    if (member.capture != graph.get()) continue;
    member.capture = nullptr;
    EXPECT_TRUE(&member == &queue || graph->joined[&member] >= graph->last_work[&member])
        << "a captured stream is not joined";
  }
  return graph;
}

void* Allocate(size_t bytes, int place) {
  const auto lock = Lock();
  if (bytes == 0) return nullptr;
  std::vector memory(bytes, std::byte{0xDD});
  void* block = memory.data();
  Allocations()[block] = {std::move(memory), place, {}, std::make_shared<Block>(block, bytes)};
  if (place != kPinned) RecordUse(block, CurrentQueue(place));
  return block;
}

void Free(void* block) {
  const auto lock = Lock();
  Allocation& allocation = Allocations().at(block);
  for (Queue* user : allocation.users) user->Hold(allocation.live);
  allocation.live.reset();
}

int PlaceOf(const void* address) {
  const auto lock = Lock();
  const Allocation* found = Find(address);
  return found == nullptr ? kPageable : found->place;
}

void RecordUse(const void* address, Queue& queue) {
  const auto lock = Lock();
  if (Allocation* found = Find(address)) found->users.insert(&queue);
}

void Memcpy(void* dst, const void* src, size_t bytes, Queue& queue) {
  Note(PlaceOf(dst) < 0 ? Call::kCopyToHost : Call::kCopy, &queue);
  queue.Push([=] { std::memcpy(dst, src, bytes); });
  if (PlaceOf(dst) == kPageable || PlaceOf(src) == kPageable) queue.Synchronize(queue.end());
}

void Launch(const std::string& name, std::span<const void* const> words, void* stream,
            std::function<void()> work) {
  Queue& queue = QueueOf(stream);
  Note(Call::kLaunch, &queue, name, words.size_bytes());
  EXPECT_EQ(queue.gpu, Current().gpu) << "the stream is not the current GPU's: " << name;
  EXPECT_LE(words.size_bytes(), 32764) << name;
  // cuda::Write only copies its table, in whose padding there may be stale addresses.
  if (name.find("unsigned int*, long int};") != std::string::npos) words = words.last(2);
  for (const void* word : words) {
    ASSERT_TRUE(IsInReach(word)) << "on GPU " << Current().gpu << ", memory of place "
                                 << PlaceOf(word) << " is given to " << name;
  }
  queue.Push(std::move(work));
}

void LaunchGrid(const std::string& name, std::span<const void* const> words, unsigned blocks,
                unsigned threads, void* stream, std::function<void()> kernel) {
  Launch(name, words, stream, [=, kernel = std::move(kernel)] {
    RunGrid(blocks - std::min(blocks, settings.last_blocks), blocks, threads, settings.order,
            kernel);
  });
}

void Note(Call::Kind kind, const Queue* queue, const std::string& kernel, size_t parameter_bytes) {
  const auto lock = Lock();
  if (calls == nullptr) return;
  calls->push_back(
      {kind, queue, kernel, parameter_bytes, Current().gpu, std::this_thread::get_id()});
}

std::vector<Call> CallsOf(const std::function<void()>& work) {
  std::vector<Call> noted;
  const auto note_in = [](std::vector<Call>* list) {
    const auto lock = Lock();
    calls = list;
  };
  note_in(&noted);
  EXPECT_NO_THROW(work());
  note_in(nullptr);
  return noted;
}

}  // namespace recperf::test::fake
