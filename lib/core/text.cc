#include "lib/core/text.h"

#include <boost/locale/utf.hpp>

namespace recperf {
namespace {

namespace utf = boost::locale::utf;

// Calls visit(character, its bytes) for each. A byte that is not part of one counts as U+FFFD.
template <class Visit>
void ForEachCharacter(std::string_view text, const Visit& visit) {
  for (auto at = text.begin(); at != text.end();) {
    auto next = at;
    const utf::code_point c = utf::utf_traits<char>::decode(next, text.end());
    const bool valid = utf::is_valid_codepoint(c);
    valid ? visit(c, std::string_view(at, next)) : visit(0xfffd, "\ufffd");
    at = valid ? next : at + 1;
  }
}

}  // namespace

std::string StrFormatArgs(std::string_view pattern, std::format_args args) {
  return std::vformat(pattern, args);
}

std::string ValidUtf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  ForEachCharacter(bytes, [&](utf::code_point /*c*/, std::string_view own) { text += own; });
  return text;
}

std::string Printable(std::string_view text) {
  std::string printable;
  ForEachCharacter(text, [&](utf::code_point c, std::string_view own) {
    if (c < 0x20 || c == 0x7f) {
      printable += StrFormat("\\x{:02x}", c);
    } else if ((c >= 0x80 && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
               (c >= 0x2066 && c <= 0x2069)) {
      printable += StrFormat("\\u{:04x}", c);
    } else {
      printable += own;
    }
  });
  return printable;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMostBytes = 200;
  return StrFormat("'{}{}'", Printable(text.substr(0, kMostBytes)),
                   text.size() > kMostBytes ? "..." : "");
}

std::string QuotedPath(const std::filesystem::path& path) {
  return StrFormat("'{}'", Printable(path.native()));
}

std::string Bracketed(std::span<const int64_t> numbers) {
  std::string out = "[";
  for (const int64_t number : numbers) out += StrFormat("{}{}", out == "[" ? "" : ", ", number);
  return out + "]";
}

}  // namespace recperf
