#include "bench/harness/setting_text.h"

#include <zlib.h>

#include <algorithm>

#include "lib/core/text.h"

namespace recperf::bench {

std::string Fingerprint(std::span<const std::byte> content) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(content.data());
  return StrFormat("crc32:{:08x}", crc32_z(0, bytes, content.size()));
}

std::string ListText(const std::vector<std::string>& values) {
  constexpr size_t kLongest = 80;
  std::string text;
  for (auto run = values.begin(); run != values.end();) {
    const auto end = std::find_if(run, values.end(), [&](auto& value) { return value != *run; });
    if (!text.empty()) text += ',';
    text += end - run > 1 ? StrFormat("{}*{}", end - run, *run) : *run;
    run = end;
  }
  if (text.size() <= kLongest) return text;
  return StrFormat("{}... {}", text.substr(0, kLongest), Fingerprint(as_bytes(std::span(text))));
}

}  // namespace recperf::bench
