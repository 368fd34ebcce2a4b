// Finds the files that come with a program.

#pragma once

#include <filesystem>

namespace recperf {

// The folder that mirrors the workspace, under `bazel run`, in a test or beside the built binary.
std::filesystem::path Runfiles();

// A Python file or folder, by its path in the workspace: in the archive, the wheel or the runfiles.
std::filesystem::path ShippedPython(const std::filesystem::path& path);

}  // namespace recperf
