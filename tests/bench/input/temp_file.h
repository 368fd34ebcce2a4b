#pragma once

#include <gtest/gtest.h>
#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace recperf::bench {

// Writes `bytes` to the test's one input file.
inline std::filesystem::path TempFile(std::string_view bytes) {
  std::filesystem::path path = std::filesystem::path(testing::TempDir()) / "input.txt";
  std::filesystem::remove(path);  // ext4 would write a truncated file out at once
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

inline std::string ContentsOf(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

inline std::string Gzip(const std::string& text) {
  const std::filesystem::path path = TempFile("");
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return ContentsOf(path);
}

}  // namespace recperf::bench
