#include "lib/wrappers/key_layout.h"

#include <c10/util/Exception.h>
#include <c10/util/hash.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "lib/core/text.h"

namespace recperf {

struct KeyLayout::Rep {
  // The live layouts, by hash. A layout leaves the table before its memory is freed, so under the
  // mutex `rep` can be read even if `owner` has expired.
  struct Table {
    struct Entry {
      const Rep* rep;
      std::weak_ptr<const Rep> owner;
    };
    std::mutex mutex;
    std::unordered_multimap<size_t, Entry> entries;
  };

  // Never destroyed: static tensors may outlive any static of ours.
  static Table& Live() {
    static auto* table = new Table;
    return *table;
  }

  Rep(std::vector<std::string> names, std::vector<int64_t> widths, size_t digest)
      : keys(std::move(names)), lengths(std::move(widths)), offsets(1, 0), hash(digest) {
    offsets.reserve(keys.size() + 1);
    positions.reserve(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      TORCH_CHECK(positions.emplace(keys[i], i).second, "key ", Quoted(keys[i]), " is repeated");
      TORCH_CHECK(lengths[i] >= 0 && lengths[i] <= INT64_MAX - offsets.back(), "key ",
                  Quoted(keys[i]), " has the impossible length ", lengths[i]);
      offsets.push_back(offsets.back() + lengths[i]);
    }
  }

  static void Delete(const Rep* rep) {
    {
      const std::scoped_lock lock(Live().mutex);
      const auto [first, last] = Live().entries.equal_range(rep->hash);
      const auto it = std::find_if(first, last, [&](auto& e) { return e.second.rep == rep; });
      if (it != last) Live().entries.erase(it);
    }
    delete rep;
  }

  std::vector<std::string> keys;
  std::vector<int64_t> lengths;
  std::vector<int64_t> offsets;
  std::unordered_map<std::string_view, size_t> positions;
  size_t hash;
};

KeyLayout::KeyLayout(std::vector<std::string> keys, std::vector<int64_t> length_per_key) {
  TORCH_CHECK(keys.size() == length_per_key.size(), "there are ", keys.size(), " keys but ",
              length_per_key.size(), " lengths");
  const size_t hash = c10::get_hash(keys, length_per_key);
  const std::scoped_lock lock(Rep::Live().mutex);
  for (auto [it, last] = Rep::Live().entries.equal_range(hash); it != last; ++it) {
    const auto& [rep, owner] = it->second;
    if (rep->keys != keys || rep->lengths != length_per_key) continue;
    rep_ = owner.lock();
    if (rep_) return;
  }
  rep_ = {new Rep(std::move(keys), std::move(length_per_key), hash), &Rep::Delete};
  Rep::Live().entries.emplace(hash, Rep::Table::Entry{rep_.get(), rep_});
}

const std::vector<std::string>& KeyLayout::keys() const { return rep_->keys; }
const std::vector<int64_t>& KeyLayout::length_per_key() const { return rep_->lengths; }
const std::vector<int64_t>& KeyLayout::offset_per_key() const { return rep_->offsets; }
int64_t KeyLayout::total_length() const { return rep_->offsets.back(); }

std::optional<size_t> KeyLayout::Find(std::string_view key) const {
  const auto it = rep_->positions.find(key);
  return it == rep_->positions.end() ? std::nullopt : std::optional(it->second);
}

std::string KeyLayout::ToString(size_t focus) const {
  constexpr size_t kShown = 8;
  const size_t count = keys().size();
  const size_t end = std::min(count, std::max(kShown, focus + kShown / 2));
  const size_t begin = end - std::min(end, kShown);
  std::string out = begin > 0 ? StrFormat("{{({} more), ", begin) : "{";
  for (size_t i = begin; i < end; ++i) {
    out += StrFormat("{}{}: {}", i == begin ? "" : ", ", Quoted(keys()[i]), rep_->lengths[i]);
  }
  return out + (end < count ? StrFormat(", ({} more)}}", count - end) : "}");
}

}  // namespace recperf
