// Reads what RenderJson wrote, in this release or an earlier one.

#pragma once

#include <filesystem>
#include <optional>

#include "tools/gate/verdict/verdict.h"

namespace recperf::verdict {

// Nothing if the file is no verdict. Throws InputError, naming the file, if it is a damaged one or
// over 256 MiB.
std::optional<Comparison> ReadVerdict(const std::filesystem::path& path);

}  // namespace recperf::verdict
