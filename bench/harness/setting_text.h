// Short values for the settings of Description::workload.

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace recperf::bench {

// Stands for an input that is too large to record. A path would not do: files move, and change.
std::string Fingerprint(std::span<const std::byte> content);

// Such as "3*128,64". A long list is cut short, and ends in the fingerprint of all of it.
std::string ListText(const std::vector<std::string>& values);

}  // namespace recperf::bench
