// Tells the files that a store makes, in live/ and commit-N/, from any that a user has put there.
// Symbolic links are never the store's.

#pragma once

#include <filesystem>
#include <vector>

namespace recperf::internal {

// Paths relative to `folder`, sorted. Throws std::filesystem::filesystem_error.
std::vector<std::filesystem::path> OwnFiles(const std::filesystem::path& folder);

// Removes those files, and then the folders that are empty. What cannot be removed stays.
void RemoveOwnFiles(const std::filesystem::path& folder) noexcept;

// Whether this is a file of rows. Those never change in a commit, and carry their own checksums.
bool HoldsRows(const std::filesystem::path& file);

}  // namespace recperf::internal
