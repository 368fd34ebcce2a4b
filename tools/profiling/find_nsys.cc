#include "tools/profiling/find_nsys.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "lib/core/error.h"
#include "lib/support/process/child.h"
#include "lib/support/user_files.h"

namespace recperf::profiling {
namespace {

namespace fs = std::filesystem;

constexpr char kOffer[] = "conda-forge's nsight-compute (1.3 GB, under NVIDIA's licence)";

bool IsProgram(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

// Empty if there is none.
fs::path InEnvironment(const fs::path& env_script, bool create, const fs::path& scratch) {
  const std::string script = std::string("source \"$0\"; ") +
                             (create ? "" : "recperf_create_env() { return 1; }; ") +
                             "recperf_env nsys";
  const fs::path answer = scratch / "prefix";
  process::Child bash({.arguments = {"bash", "-c", script, env_script}, .out = answer});
  const std::optional<process::Exit> exit = bash.Wait(process::Deadline::max());
  std::string prefix;
  if (!exit || !exit->Ok() || !std::getline(std::ifstream(answer), prefix)) return {};
  for (const fs::directory_entry& entry : fs::directory_iterator(prefix)) {
    if (fs::path path = entry.path() / "host/target-linux-x64/nsys"; IsProgram(path)) return path;
  }
  throw InputError(prefix + " holds no nsys; remove that folder and try again");
}

bool UserAgrees() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0) return false;
  std::cerr << "No nsys is on PATH. Install " << kOffer << " in your cache folder? [y/N] ";
  process::WaitReadable(std::array{STDIN_FILENO}, process::Deadline::max());
  std::string answer;
  std::getline(std::cin, answer);
  return answer.starts_with('y') || answer.starts_with('Y');
}

fs::path Installed(const fs::path& env_script, bool install, const fs::path& scratch) {
  if (!fs::exists(env_script)) throw InputError("no nsys is on PATH; install Nsight Systems");
  if (fs::path path = InEnvironment(env_script, /*create=*/false, scratch); !path.empty()) {
    return path;
  }
  if (!install && !UserAgrees()) {
    throw InputError(
        std::string("no nsys is on PATH. Install Nsight Systems, or pass --install-nsys to get ") +
        kOffer);
  }
  fs::path path = InEnvironment(env_script, /*create=*/true, scratch);
  if (path.empty()) throw InputError("could not install nsys");
  return path;
}

}  // namespace

Nsys FindNsys(const fs::path& env_script, bool install, const fs::path& scratch) {
  Nsys nsys{.program = FindOnPath("nsys")};
  if (nsys.program.empty()) nsys.program = Installed(env_script, install, scratch);
  nsys.sqlite = fs::canonical(nsys.program).replace_filename("sqlite3");
  if (!IsProgram(nsys.sqlite)) nsys.sqlite = FindOnPath("sqlite3");
  if (nsys.sqlite.empty()) {
    throw InputError("sqlite3 is neither beside " + nsys.program.string() +
                     " nor on PATH. Install it, or put Nsight Systems' target-linux-x64 folder "
                     "on PATH");
  }
  return nsys;
}

}  // namespace recperf::profiling
