#include "tools/gate/results/result_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/statistics.h"
#include "tools/gate/results/json_text.h"
#include "tools/gate/results/parse_json.h"

namespace recperf::results {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxFileBytes = uintmax_t{2} << 30;

[[noreturn]] void Refuse(const fs::path& path, std::string_view cause) {
  throw InputError(StrFormat("{}: {}", path.string(), cause));
}

// Reads in pieces, so that pipes such as <(git show main:base.json) work.
std::string ReadBytes(const fs::path& path) {
  constexpr std::string_view kTooLarge = "the file is larger than the limit of 2 GiB";
  std::error_code error;
  if (fs::is_directory(path, error)) Refuse(path, "this is a folder, not a result file");
  const uintmax_t size = fs::file_size(path, error);
  if (!error && size > kMaxFileBytes) Refuse(path, kTooLarge);

  std::ifstream in(path, std::ios::binary);
  if (!in) Refuse(path, std::strerror(errno));
  std::string bytes;
  if (!error) bytes.reserve(size);
  std::array<char, 1 << 16> piece;
  while (in.read(piece.data(), piece.size()) || in.gcount() > 0) {
    bytes.append(piece.data(), in.gcount());
    if (bytes.size() > kMaxFileBytes) Refuse(path, kTooLarge);
  }
  if (in.bad()) Refuse(path, "the file could not be read to its end");
  return bytes;
}

bool IsResultName(const fs::path& path) {
  std::string name = path.filename().string();
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return !name.starts_with('.') && name.ends_with(".json");
}

}  // namespace

double Series::Typical() const { return aggregates ? aggregates->mean : stats::Median(samples); }

std::map<std::string, double> Row::StageNanoseconds() const {
  constexpr std::string_view kPrefix = "stage_";
  constexpr std::string_view kSuffix = "_seconds";
  std::map<std::string, double> stages;
  for (const auto& [counter, series] : counters) {
    if (counter.size() <= kPrefix.size() + kSuffix.size() || !counter.starts_with(kPrefix) ||
        !counter.ends_with(kSuffix)) {
      continue;
    }
    const double ns = series.Typical() * 1e9;
    if (std::isfinite(ns) && ns >= 0)
      stages[counter.substr(kPrefix.size(), counter.size() - kPrefix.size() - kSuffix.size())] = ns;
  }
  return stages;
}

std::optional<double> Row::Counter(std::string_view counter) const {
  const auto found = counters.find(counter);
  if (found == counters.end()) return std::nullopt;
  return found->second.Typical();
}

std::string ResultFile::Context(std::string_view key) const {
  const auto found = context.find(key);
  return found == context.end() ? "" : found->second;
}

std::map<std::string, std::string> ResultFile::Workload() const {
  constexpr std::string_view kPrefix = "workload.";
  std::map<std::string, std::string> settings;
  for (const auto& [key, value] : context) {
    if (key.starts_with(kPrefix)) settings[key.substr(kPrefix.size())] = value;
  }
  return settings;
}

ResultFile ParseResultFile(std::string_view bytes, const fs::path& path) {
  ResultFile file{.path = path};
  try {
    ParseJson(ExtractJson(bytes, &file.warnings), &file);
  } catch (const InputError& error) {
    Refuse(path, error.what());
  }
  const std::string format = file.Context("recperf_format");
  if (!format.empty() && format != "1") {
    Refuse(path, StrFormat("its recperf_format is {}, and this program reads 1", format));
  }
  if (file.Partial()) file.warnings.emplace_back("the run was interrupted, so the file is partial");
  for (std::string& warning : file.warnings) {
    warning = StrFormat("{}: {}", ValidUtf8(path.string()), warning);
  }
  return file;
}

ResultFile ReadResultFile(const fs::path& path) { return ParseResultFile(ReadBytes(path), path); }

std::vector<ResultFile> ReadResults(const fs::path& file_or_folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  if (fs::is_directory(file_or_folder, error)) {
    for (const fs::directory_entry& entry : fs::directory_iterator(file_or_folder, error)) {
      if (IsResultName(entry.path())) paths.push_back(entry.path());
    }
    if (error) Refuse(file_or_folder, error.message());
    if (paths.empty()) Refuse(file_or_folder, "the folder holds no .json file");
    std::ranges::sort(paths);
  } else {
    paths.push_back(file_or_folder);
  }
  std::vector<ResultFile> files;
  files.reserve(paths.size());
  for (const fs::path& path : paths) files.push_back(ReadResultFile(path));
  return files;
}

}  // namespace recperf::results
