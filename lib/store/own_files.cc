#include "lib/store/own_files.h"

#include <unistd.h>

#include <algorithm>
#include <regex>
#include <string>

#include "lib/store/batch_reader.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

struct Found {
  std::vector<fs::path> files;
  std::vector<fs::path> folders;
};

Found Find(const fs::path& folder) {
  static const std::regex kTopFile(
      std::string(kProbeName).append(R"(|metadata|retired|dead|\d{8,}\.rows)"));
  static const std::regex kLog(R"(size-\d+)");
  static const std::regex kLogFile(R"(dead|\d{8,}\.rows)");
  static const std::regex kShard(R"(shard-\d+(\.tmp)?)");
  static const std::regex kRocksDbFile(
      R"(\d{6,}\.(sst|log|dbtmp)|(MANIFEST|OPTIONS)-\d{6,}(\.dbtmp)?|CURRENT|IDENTITY|LOCK|)"
      R"(LOG(\.old\.\d+)?|incoming)");
  const auto is = [](const fs::directory_entry& entry, fs::file_type type, const std::regex& name) {
    return std::regex_match(entry.path().filename().string(), name) &&
           entry.symlink_status().type() == type;
  };
  Found found;
  if (!fs::is_directory(fs::symlink_status(folder))) return found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path name = entry.path().filename();
    if (is(entry, fs::file_type::regular, kTopFile)) found.files.push_back(name);
    const bool log = is(entry, fs::file_type::directory, kLog);
    if (!log && !is(entry, fs::file_type::directory, kShard)) continue;
    found.folders.push_back(name);
    for (const fs::directory_entry& inner : fs::directory_iterator(entry)) {
      if (is(inner, fs::file_type::regular, log ? kLogFile : kRocksDbFile)) {
        found.files.push_back(name / inner.path().filename());
      }
    }
  }
  std::ranges::sort(found.files);
  return found;
}

}  // namespace

std::vector<fs::path> OwnFiles(const fs::path& folder) { return Find(folder).files; }

void RemoveOwnFiles(const fs::path& folder) noexcept {
  try {
    const Found found = Find(folder);
    for (const fs::path& file : found.files) unlink((folder / file).c_str());
    for (const fs::path& inner : found.folders) rmdir((folder / inner).c_str());
    rmdir(folder.c_str());
  } catch (const std::exception&) {
    // A folder that cannot be listed, for want of rights or of memory, stays as it is.
  }
}

bool HoldsRows(const fs::path& file) {
  return file.extension() == ".sst" || file.extension() == ".rows";
}

}  // namespace recperf::internal
