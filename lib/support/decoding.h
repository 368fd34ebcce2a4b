// Turns the bytes of a user's text file into UTF-8.

#pragma once

#include <string>
#include <string_view>

namespace recperf {

inline constexpr std::string_view kByteOrderMark = "\ufeff";

enum class Encoding {
  kUtf8,          // a byte that is not part of valid UTF-8 gives U+FFFD
  kUtf8OrLatin1,  // any such byte makes all of them Latin-1
  kUtf16Little,
  kUtf16Big,
};

// Of a file that starts with these bytes: UTF-16 if it has that byte-order mark, or the zero bytes
// of mostly Latin text, as PowerShell and Excel write it. Else kUtf8.
Encoding EncodingOf(std::string_view start);

// Converts `bytes`, and leaves in it only a UTF-16 character that is cut off at its end. Keeps
// byte-order marks. Throws InputError for damaged UTF-16.
std::string Decode(std::string_view& bytes, Encoding encoding);

}  // namespace recperf
