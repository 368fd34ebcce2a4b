// Text for messages, and numbers from text.

#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace recperf {

std::string StrFormatArgs(std::string_view pattern, std::format_args args);

// std::format, with its machinery compiled once. libstdc++ compiles all of that into each file that
// calls it, which takes about 4 s.
template <class... Args>
std::string StrFormat(std::format_string<Args...> pattern, Args&&... args) {
  return StrFormatArgs(pattern.get(), std::make_format_args(args...));
}

// With U+FFFD for each byte that is not part of valid UTF-8.
std::string ValidUtf8(std::string_view bytes);

// Valid UTF-8 that cannot drive a terminal: control characters, and those that reorder a line, are
// written as \xNN or \uNNNN.
std::string Printable(std::string_view text);

// A user's text for a message: printable, in quotes, and cut if it is long.
std::string Quoted(std::string_view text);

// The same, but never cut.
std::string QuotedPath(const std::filesystem::path& path);

// "[5, 8]".
std::string Bracketed(std::span<const int64_t> numbers);

// The number that all of `text` spells, if it fits the type. An integer may be given a base.
template <class Number, class... Base>
std::optional<Number> ParseNumber(std::string_view text, Base... base) {
  Number number{};
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number, base...);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

}  // namespace recperf
