// Turns a result file, as it was really saved, into strict JSON.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace recperf::results {

// Decodes UTF-8 or UTF-16, drops log lines around the JSON, escapes raw control characters and
// quotes bare NaN and infinities. Line numbers are kept. Throws InputError for what is not one
// whole JSON object, or is nested too deeply.
std::string ExtractJson(std::string_view bytes, std::vector<std::string>* warnings);

// The number behind a string that ExtractJson made from a bare NaN or infinity.
std::optional<double> QuotedNonFinite(std::string_view text);

}  // namespace recperf::results
