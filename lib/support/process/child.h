// A child process that cannot outlive its owner, and neither can anything it starts.
//
// A small guard process stands between the two. When the Child is destroyed, or the owner dies
// (even by SIGKILL), the guard sends SIGTERM so that scratch files get removed, and SIGKILL to
// whatever is left three seconds later. REQUIRES: the owner has one thread, because it forks.

#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/support/process/wait.h"

namespace recperf::process {

struct Command {
  std::vector<std::string> arguments;  // The first is the program; a bare name is sought on PATH.
  std::map<std::string, std::optional<std::string>> environment;  // Changes; nothing unsets.
  std::filesystem::path folder;                                   // Empty: ours.
  std::filesystem::path out;  // File for standard output. Empty: our standard error.
  std::filesystem::path err;  // The same for standard error; it may equal `out`.
  int inherited = -1;         // A descriptor that stays open in the child.
};

struct Exit {
  int code = 0;  // 127 if the program could not be started.
  int signal = 0;

  bool Ok() const { return code == 0 && signal == 0; }
  std::string Describe() const;  // "exited with 3", "was killed by SIGSEGV"
};

class Child {
 public:
  explicit Child(const Command& command);
  ~Child();  // Returns once every process of the child's is gone.
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Nothing if it still runs at the deadline.
  std::optional<Exit> Wait(Deadline deadline);
  // Becomes readable when it exits.
  int ExitDescriptor() const { return report_; }

  // Starts what the destructor does, without waiting.
  void Terminate() const;
  // Freezes or thaws the child's process group.
  void SetPaused(bool paused) const;

 private:
  pid_t guard_ = -1;
  pid_t child_ = -1;
  int report_ = -1;
  std::optional<Exit> exit_;
};

// The arguments as one line that a shell would split into them again.
std::string ShellText(const std::vector<std::string>& arguments);

// The last lines of a child's output file as one line, for error messages.
std::string LastOutput(const std::filesystem::path& file);

}  // namespace recperf::process
