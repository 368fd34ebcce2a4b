// The flags and the output that `compare` and `ab` share.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lib/support/flags.h"
#include "tools/gate/verdict/row_rules.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::verdict {

class GateFlags {
 public:
  // Declares the flags. Call the other methods after flags->Parse; they throw InputError.
  explicit GateFlags(Flags* flags);
  GateFlags(const GateFlags&) = delete;
  GateFlags& operator=(const GateFlags&) = delete;

  double Threshold() const;  // As a fraction.
  RowRules Rules() const;

  // Refuses output files that cannot be written, or would replace or join one of `inputs`.
  void CheckOutputs(const std::vector<std::filesystem::path>& inputs) const;

  // Prints the comparison, writes the files asked for, and returns the exit code.
  int Report(const Comparison& comparison) const;

 private:
  std::string threshold_ = "5";
  std::string filter_;
  std::vector<std::string> accepted_;
  std::vector<std::string> renames_;
  std::string format_ = "console";
  std::filesystem::path markdown_out_;
  std::filesystem::path json_out_;
};

}  // namespace recperf::verdict
