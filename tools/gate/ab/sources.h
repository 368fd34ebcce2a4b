// Where the two programs come from: the flags that say so, and what they give.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lib/support/flags.h"
#include "tools/gate/ab/options.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::lockstep {

// Methods throw InputError.
class Sources {
 public:
  // Declares the flags. Call the other methods after flags->Parse.
  explicit Sources(Flags* flags);
  Sources(const Sources&) = delete;
  Sources& operator=(const Sources&) = delete;

  // Refuses flags that do not go together, and returns the files that the user named.
  std::vector<std::filesystem::path> Check();

  // Obtains the programs, and compares or bisects them. `options` has their arguments.
  verdict::Comparison Compare(Options options) const;

 private:
  bool HasScript() const;
  std::string Target(const Options& options) const;
  verdict::Comparison CompareCommits(Options options) const;

  std::vector<std::string> typed_files_;
  std::vector<std::filesystem::path> files_;
  std::string against_;
  std::vector<std::string> bisect_;
  std::vector<std::filesystem::path> libtorch_;
  bool upstream_only_ = false;
  std::array<std::string, 2> pythons_;
  std::string target_;
  std::vector<std::string> build_flags_;
};

}  // namespace recperf::lockstep
