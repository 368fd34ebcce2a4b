#include "lib/support/user_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "lib/core/file.h"
#include "lib/core/text.h"

namespace recperf {

namespace fs = std::filesystem;

fs::path UserPath(const fs::path& typed) {
  if (typed.empty() || typed.is_absolute()) return typed;
  const char* home = std::getenv("HOME");
  if (home != nullptr && *typed.begin() == "~") return home + typed.string().substr(1);
  const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY");
  return (typed_in != nullptr ? typed_in : fs::current_path()) / typed;
}

fs::path FindOnPath(const fs::path& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path program = UserPath(folder / name);
    std::error_code error;
    if (fs::is_regular_file(program, error) && access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

fs::path UserProgram(const fs::path& typed) {
  std::error_code error;
  if (typed.has_parent_path() || fs::is_regular_file(UserPath(typed), error))
    return UserPath(typed);
  const fs::path found = FindOnPath(typed);
  return found.empty() ? UserPath(typed) : found;
}

bool IsStream(const fs::path& path) {
  std::error_code error;
  return fs::is_other(path, error);
}

void WriteFile(const fs::path& path, std::string_view bytes) {
  try {
    if (IsStream(path))
      return internal::File(path, O_WRONLY).Append(std::as_bytes(std::span(bytes)));
    const fs::path target = fs::weakly_canonical(path);
    internal::ReplaceFile(target, target.parent_path() / StrFormat(".recperf-{}.tmp", getpid()),
                          bytes, internal::Durability::kVisible);
  } catch (const IoError& error) {
    // The user knows nothing of the draft that the error names before its reason.
    const std::string_view message = error.what();
    throw InputError(
        StrFormat("cannot write {}: {}", path.string(), message.substr(message.rfind(": ") + 2)));
  }
}

}  // namespace recperf
