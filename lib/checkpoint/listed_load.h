// Loads tables with unbounded ids (listed_rows.h). Such a table takes however many rows were saved.

#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lib/checkpoint/checkpoint.h"
#include "lib/checkpoint/entry.h"
#include "lib/checkpoint/index.h"
#include "lib/wrappers/listed_rows.h"

namespace recperf::internal {

using Entries = std::map<std::string, Entry>;

// Adds an entry for each listed tensor of `state`, and returns the tables that must be cleared
// before they are written. The entries read their ids with `load`. Throws InputError if the ids are
// missing. REQUIRES: `state` holds no snapshot, and outlives the entries.
std::vector<const LiveListedRows*> AddListedEntries(const StateDict& state, const Index& index,
                                                    const std::function<void(const Entries&)>& load,
                                                    Entries& entries);

}  // namespace recperf::internal
