#include "lib/tbe/row_ages.h"

#include <algorithm>
#include <cstddef>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::internal {
namespace {

constexpr int64_t kFirstAgeTable = (int64_t{1} << 31) + (int64_t{1} << 30);
constexpr int64_t kWordsPerUse = 2;

// The rows of the store that hold a log.
class Pieces {
 public:
  Pieces(const RowStore& store, int64_t table)
      : table_(kFirstAgeTable + table), words_(store.format().bytes() / int64_t{sizeof(int64_t)}) {}

  // The piece in which a use starts, and the first that holds nothing of the uses before it.
  int64_t Holding(int64_t use) const { return use * kWordsPerUse / words_; }
  int64_t After(int64_t use) const { return (use * kWordsPerUse + words_ - 1) / words_; }

  // Calls work(keys, rows, the number of their first word, their words), with words that are 0.
  template <class Work>
  void ForEachRun(int64_t begin, int64_t end, const Work& work) const {
    const int64_t at_once = 1 + (1 << 17) / words_;
    for (int64_t first = begin; first < end; first += at_once) {
      const int64_t count = std::min(at_once, end - first);
      std::vector<int64_t> words(count * words_);
      std::vector<RowKey> keys(count);
      std::vector<std::byte*> rows(count);
      for (int64_t i = 0; i < count; ++i) {
        keys[i] = {table_, first + i};
        rows[i] = reinterpret_cast<std::byte*>(&words[i * words_]);
      }
      work(keys, rows, first * words_, words);
    }
  }

  void Erase(RowStore& store, int64_t begin, int64_t end) const {
    ForEachRun(begin, end, [&](const auto& keys, auto&&...) { store.Erase(keys); });
  }

 private:
  const int64_t table_;
  const int64_t words_;
};

}  // namespace

void RowAges::Renew(std::span<const int64_t> ids) {
  for (const int64_t id : ids) {
    if (id < 0) continue;
    const auto [last, is_new] = last_use_.try_emplace(id, now_);
    if (is_new || std::exchange(last->second, now_) != now_) uses_.push_back({id, now_});
  }
}

void RowAges::Start(std::span<const int64_t> ids) {
  for (const int64_t id : ids) {
    if (last_use_.try_emplace(id, now_).second) uses_.push_back({id, now_});
  }
}

void RowAges::Forget(std::span<const int64_t> ids) {
  for (const int64_t id : ids) {
    if (last_use_.erase(id) > 0) uses_.push_back({id, kForgotten});
  }
  if (in_order_) Tidy();
}

std::vector<int64_t> RowAges::TakeExpired() {
  Tidy();
  std::vector<int64_t> expired;
  for (; !uses_.empty() && uses_.front().time < now_ - most_steps_; ++first_use_) {
    const Use use = uses_.front();
    uses_.pop_front();
    const auto last = last_use_.find(use.id);
    if (last == last_use_.end() || last->second != use.time) continue;
    last_use_.erase(last);
    expired.push_back(use.id);
  }
  return expired;
}

void RowAges::Tidy() {
  constexpr size_t kFewUses = 1024;
  if (in_order_ && uses_.size() <= 2 * last_use_.size() + kFewUses) return;
  first_use_ += std::ssize(uses_);  // to the store, all that remain are new
  uses_.clear();
  for (const auto& [id, time] : last_use_) uses_.push_back({id, time});
  std::ranges::sort(uses_, {}, [](Use use) { return std::pair(use.time, use.id); });
  in_order_ = true;
}

void RowAges::Restart() {
  for (auto& [id, time] : last_use_) time = now_;
  in_order_ = false;
}

int64_t RowAges::AgeOf(int64_t id) const {
  const auto last = last_use_.find(id);
  return last == last_use_.end() ? kNoAge : now_ - last->second;
}

void RowAges::SetAge(int64_t id, int64_t age) {
  last_use_[id] = now_ - age;
  in_order_ = false;
}

std::vector<std::pair<int64_t, int64_t>> RowAges::All() const {
  std::vector<std::pair<int64_t, int64_t>> all;
  all.reserve(last_use_.size());
  for (const auto& [id, time] : last_use_) all.emplace_back(id, now_ - time);
  std::ranges::sort(all);
  return all;
}

void RowAges::Load(RowStore& store, const AgeLog& saved) {
  saved_ = saved;
  now_ = saved.now;
  first_use_ = saved.begin;
  const Pieces pieces(store, table_);
  const auto read = [&](const auto& keys, const auto& rows, int64_t word, const auto& words) {
    if (!store.Read(keys, rows).empty())
      throw IoError(StrFormat("the store is damaged: it lacks ages of table {}'s rows", table_));
    for (const int64_t value : words) {
      if (const int64_t use = word / kWordsPerUse; use >= saved.begin && use < saved.end)
        (word % kWordsPerUse == 0 ? uses_.emplace_back().id : uses_.back().time) = value;
      ++word;
    }
  };
  if (saved.begin < saved.end)
    pieces.ForEachRun(pieces.Holding(saved.begin), pieces.After(saved.end), read);
  for (const Use use : uses_) {
    if (use.time == kForgotten) {
      last_use_.erase(use.id);
    } else {
      last_use_[use.id] = use.time;
    }
  }
}

AgeLog RowAges::Save(RowStore& store) {
  Tidy();
  const AgeLog log{now_, first_use_, first_use_ + std::ssize(uses_)};
  const Pieces pieces(store, table_);
  pieces.Erase(store, pieces.Holding(saved_.begin),
               std::min(pieces.Holding(log.begin), pieces.After(saved_.end)));
  const auto write = [&](const auto& keys, const auto& rows, int64_t word, auto& words) {
    for (int64_t& value : words) {
      if (const int64_t use = word / kWordsPerUse; use >= log.begin && use < log.end)
        value = word % kWordsPerUse == 0 ? uses_[use - log.begin].id : uses_[use - log.begin].time;
      ++word;
    }
    store.Write(keys, std::vector<const std::byte*>(rows.begin(), rows.end()));
  };
  pieces.ForEachRun(pieces.Holding(std::max(log.begin, saved_.end)), pieces.After(log.end), write);
  return saved_ = log;
}

void RowAges::Drop(RowStore& store, int64_t table, const AgeLog& saved) {
  const Pieces pieces(store, table);
  pieces.Erase(store, pieces.Holding(saved.begin), pieces.After(saved.end));
}

}  // namespace recperf::internal
