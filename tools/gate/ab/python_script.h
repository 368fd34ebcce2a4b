// Makes programs of Python scripts. The functions throw InputError.

#pragma once

#include <filesystem>
#include <string>

#include "tools/gate/ab/options.h"
#include "tools/gate/ab/repository.h"

namespace recperf::lockstep {

class Interpreter {
 public:
  // `typed` is a Python, or the folder of an environment. If it is empty, it is the one that runs
  // the command `recperf`, or else python3.
  Interpreter(const std::string& typed, const std::filesystem::path& scratch);

  // It can import recperf.bench, which is supplied if the interpreter lacks it.
  Program Running(const std::filesystem::path& script) const;

  // The same with the repository as it was at a commit, which is checked out in that slot. A commit
  // that lacks the script gets today's.
  Program RunningAt(const std::filesystem::path& script, const Repository& repository,
                    const Commit& commit, int slot) const;

 private:
  std::filesystem::path python_;
  bool has_recperf_ = false;
  std::vector<std::filesystem::path> search_path_;
};

}  // namespace recperf::lockstep
