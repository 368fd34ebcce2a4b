// Paths and output files that a user names on a command line.

#pragma once

#include <filesystem>
#include <string_view>

namespace recperf {

// Makes a path from the command line absolute. `bazel run` starts programs in another folder, so a
// relative path is taken from where the user typed it. A leading "~/" is the home folder, because
// shells leave it alone in --flag=~/file. An empty path stays empty.
std::filesystem::path UserPath(const std::filesystem::path& typed);

// The program of that name in a folder of PATH; empty if there is none.
std::filesystem::path FindOnPath(const std::filesystem::path& name);

// UserPath for a program. A bare name that is no file there is looked up in PATH.
std::filesystem::path UserProgram(const std::filesystem::path& typed);

// Whether `path` is a pipe or a device, such as /dev/stdout.
bool IsStream(const std::filesystem::path& path);

// Replaces the file that `path` leads to in one step, or writes to it if it is a stream. Throws
// InputError, and leaves an earlier file alone, if it cannot.
void WriteFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace recperf
