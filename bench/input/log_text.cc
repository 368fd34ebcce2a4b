#include "bench/input/log_text.h"

#include <boost/locale/encoding_utf.hpp>
#include <clocale>
#include <cwctype>

namespace recperf::bench {
namespace {

using boost::locale::conv::utf_to_utf;

char32_t Lower(char32_t c) {
  // The program's own locale knows only ASCII.
  static auto* const kUnicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return kUnicode == nullptr ? std::towlower(c) : towlower_l(c, kUnicode);
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  while (!text.empty()) {
    if (text.front() == ' ' || text.front() == '\t') {
      text.remove_prefix(1);
    } else if (text.back() == ' ' || text.back() == '\t') {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return text;
}

std::string_view Inside(std::string_view text, std::initializer_list<std::string_view> pairs) {
  for (const std::string_view pair : pairs) {
    if (text.size() > 1 && text.front() == pair[0] && text.back() == pair[1])
      return Trim(text.substr(1, text.size() - 2));
  }
  return text;
}

std::string FoldName(std::string_view name) {
  std::u32string folded;
  for (const char32_t c : utf_to_utf<char32_t>(std::string(name))) {
    if (std::u32string_view(U" \t\n_-\u00a0").find(c) == std::u32string_view::npos) {
      folded += Lower(c);
    }
  }
  return utf_to_utf<char>(folded);
}

}  // namespace recperf::bench
