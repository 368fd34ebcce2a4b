#include "lib/support/shipped_files.h"

#include <cstdlib>

namespace recperf {

namespace fs = std::filesystem;

fs::path Runfiles() {
  const char* given = std::getenv("RUNFILES_DIR");
  const fs::path own = fs::read_symlink("/proc/self/exe") += ".runfiles";
  const fs::path root = given != nullptr && !fs::exists(own) ? fs::path(given) : own;
  // Under Bzlmod the folder's name is Bazel's choice.
  std::error_code no_runfiles;
  for (const fs::path& repository : fs::directory_iterator(root, no_runfiles)) {
    for (const char* ours : {"tools/toolchain/pins/nsys.txt", "lib/python/recperf"}) {
      if (fs::exists(repository / ours, no_runfiles)) return repository;
    }
  }
  return root / "recperf";
}

fs::path ShippedPython(const fs::path& path) {
  const fs::path packed = fs::read_symlink("/proc/self/exe").parent_path() / "python" / path;
  return fs::exists(packed) ? packed : Runfiles() / path;
}

}  // namespace recperf
