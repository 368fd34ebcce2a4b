#include "lib/support/decoding.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <cstdint>
#include <span>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf {
namespace {

namespace conv = boost::locale::conv;

// Whether the bytes at `high`, `high` + 2 ... are mostly zero.
bool ZeroHighBytes(std::string_view start, size_t high) {
  const size_t units = std::min<size_t>(start.size() / 2, 256);
  size_t latin = 0;
  for (size_t i = 0; i < units; ++i) {
    latin += start[2 * i + high] == 0 && start[2 * i + 1 - high] >= '\t' ? 1 : 0;
  }
  return latin * 4 > units * 3;
}

}  // namespace

Encoding EncodingOf(std::string_view start) {
  if (start.starts_with("\xff\xfe") || ZeroHighBytes(start, 1)) return Encoding::kUtf16Little;
  if (start.starts_with("\xfe\xff") || ZeroHighBytes(start, 0)) return Encoding::kUtf16Big;
  return Encoding::kUtf8;
}

std::string Decode(std::string_view& bytes, Encoding encoding) {
  const std::span raw(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  std::u16string units;
  switch (encoding) {
    case Encoding::kUtf8:
      return ValidUtf8(std::exchange(bytes, {}));
    case Encoding::kUtf8OrLatin1:
      // Each replacement makes the text longer.
      if (std::string text = ValidUtf8(std::exchange(bytes, {})); text.size() == raw.size()) {
        return text;
      }
      units.assign(raw.begin(), raw.end());
      break;
    case Encoding::kUtf16Little:
    case Encoding::kUtf16Big:
      units.resize(raw.size() / 2);
      for (size_t i = 0; i < units.size(); ++i) {
        units[i] = encoding == Encoding::kUtf16Big ? boost::endian::load_big_u16(&raw[2 * i])
                                                   : boost::endian::load_little_u16(&raw[2 * i]);
      }
      if (!units.empty() &&
          boost::locale::utf::utf_traits<char16_t>::trail_length(units.back()) > 0) {
        units.pop_back();
      }
      bytes.remove_prefix(2 * units.size());
      break;
  }
  try {
    return conv::utf_to_utf<char>(units, conv::stop);
  } catch (const conv::conversion_error&) {
    throw InputError("it starts as UTF-16 text but is damaged or binary");
  }
}

}  // namespace recperf
