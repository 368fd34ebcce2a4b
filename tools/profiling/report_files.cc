#include "tools/profiling/report_files.h"

#include <unistd.h>

#include <cctype>
#include <fstream>
#include <set>

#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"
#include "lib/support/user_files.h"

namespace recperf::profiling {
namespace {

namespace fs = std::filesystem;

constexpr char kExtension[] = ".nsys-rep";

// "gather/merge/by_width/width:4" gives "gather-merge-by_width-width-4".
std::string FileNameOf(const std::string& row) {
  constexpr size_t kLongest = 150;
  std::string name = row.substr(0, kLongest);
  for (char& c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '_') c = '-';
  }
  return name;
}

void CheckReplaceable(const fs::path& path) {
  const fs::path folder = fs::weakly_canonical(path).parent_path();
  if (!fs::is_directory(folder) || access(folder.c_str(), W_OK) != 0) {
    throw InputError(
        StrFormat("cannot write {}: -o must lie in a writable folder that exists", path.string()));
  }
  if (fs::exists(path) && !IsReport(path)) {
    throw InputError(
        StrFormat("{} exists and is not an nsys report; choose another -o", path.string()));
  }
}

}  // namespace

bool IsReport(const fs::path& path) {
  constexpr std::string_view kMagic = "NVIDIA Tegra Profiler Report";
  if (!fs::is_regular_file(path)) return false;
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

std::vector<fs::path> ReportPaths(const fs::path& output, const std::vector<std::string>& rows) {
  const bool folder = !output.has_filename() || fs::is_directory(output);
  const fs::path stem =
      output.extension() == kExtension ? fs::path(output).replace_extension() : output;
  std::vector<fs::path> paths;
  std::set<std::string> taken;
  for (const std::string& row : rows) {
    std::string name = FileNameOf(row);
    while (!taken.insert(name).second) name += StrFormat("-{}", paths.size() + 1);
    fs::path path = folder ? output / name : stem;
    if (!folder && rows.size() > 1) path += "." + name;
    path += kExtension;
    CheckReplaceable(path);
    paths.push_back(path);
  }
  return paths;
}

void SaveReport(const fs::path& report, const fs::path& path) {
  CheckReplaceable(path);
  const std::string bytes = internal::ReadFileIfAny(report, INT64_MAX).value_or("");
  if (bytes.empty()) throw IoError("nsys left an empty report");
  WriteFile(path, bytes);
}

}  // namespace recperf::profiling
