#include "bench/tbe_rows/filled_stores.h"

#include <functional>

#include "bench/tbe_rows/ssd_plan.h"
#include "lib/core/text.h"
#include "lib/tbe/names.h"
#include "lib/tbe/row_layout.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

// What a store's content depends on. The store itself refuses to open for anything else.
std::string TablesKey(const TbeConfig& config) {
  std::string key = StrFormat("1 {} {}", config.seed, static_cast<int>(config.optimizer.kind));
  for (const TableConfig& table : config.tables) {
    key += StrFormat(" {} {} {} {}:{}", table.rows, table.dim, static_cast<int>(table.precision),
                     table.name.size(), table.name);
    if (table.expire_after_steps) key += " expiring";
  }
  return key;
}

// A store that an earlier release has kept has all rows padded, and so must not be found for
// others.
std::string StoreKey(const TbeConfig& config, const SsdConfig& ssd) {
  const RowLayout layout(config, ssd);
  bool padded = true;
  for (const auto& [table, bytes] : layout.stored_sizes())
    padded &= bytes == layout.stored().bytes();
  return StrFormat("{} {} {} {}{}", Name(ssd.store.kind), static_cast<int>(ssd.store.tuning),
                   ssd.store.shards, ssd.enable_optimizer_offloading, padded ? "" : " own widths");
}

}  // namespace

FilledStores::FilledStores(const fs::path& ssd_dir, bool keep)
    : ssd_dir_(ssd_dir), keep_(keep), io_(ProbeIo(ssd_dir)) {}

SsdConfig FilledStores::Placed(const TbeConfig& config, SsdConfig ssd) {
  const std::string tables = TablesKey(config);
  const std::string store = StoreKey(config, ssd);
  const int64_t needed = FootprintOf(config, ssd).DiskToRun();
  if (keep_) {
    ssd.store.directory =
        ssd_dir_ / StrFormat("recperf-kept-{:016x}", std::hash<std::string>()(tables + store));
    if (!fs::exists(ssd.store.directory)) RequireDisk(ssd_dir_, needed);
    return ssd;
  }
  if (tables != tables_) folders_.clear();
  tables_ = tables;
  if (!folders_.contains(store)) RequireDisk(ssd_dir_, needed);
  const ScratchFolder& folder = folders_.try_emplace(store, ssd_dir_).first->second;
  ssd.store.directory = folder.path() / ssd.store.directory.filename();
  return ssd;
}

bool IsFilled(const SsdConfig& ssd) { return CommittedShape(ssd.store.directory).has_value(); }

}  // namespace recperf::bench
