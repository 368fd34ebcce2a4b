#include "tools/gate/verdict/gate_flags.h"

#include <unistd.h>

#include <iostream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/units.h"
#include "lib/support/user_files.h"
#include "tools/gate/verdict/render.h"

namespace recperf::verdict {
namespace {

namespace fs = std::filesystem;

void CheckOutput(const fs::path& output, const std::vector<fs::path>& inputs) {
  if (output.empty() || IsStream(output)) return;
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(output).parent_path();
  if (fs::is_directory(output, error) || access(folder.c_str(), W_OK) != 0) {
    throw InputError(StrFormat("cannot write {}: name a file in a writable folder that exists",
                               output.string()));
  }
  for (const fs::path& input : inputs) {
    if (fs::equivalent(output, input, error) ||
        (output.extension() == ".json" && fs::equivalent(folder, input, error))) {
      throw InputError(
          StrFormat("the output {} would change the input {}", output.string(), input.string()));
    }
  }
}

}  // namespace

GateFlags::GateFlags(Flags* flags) {
  flags->Add("--threshold", &threshold_, "The slowdown that matters, in percent");
  flags->Add("--benchmark_filter,--filter", &filter_,
             "Only benchmarks that hold this regular expression; a leading - inverts it");
  flags->Add(
      "--accept", &accepted_,
      "A benchmark that may be worse or gone: its name or leading parts, with * for any text");
  flags->Add("--rename", &renames_, "A benchmark's name or leading parts in BASE, then in NEW")
      .Takes(2);
  flags->Add("--format", &format_, "What to print").OneOf({"console", "markdown", "json"});
  flags->Add("--markdown-out", &markdown_out_, "Also write Markdown to this file");
  flags->Add("--json-out", &json_out_, "Also write JSON to this file");
}

double GateFlags::Threshold() const {
  const double share =
      ParsePercent(threshold_.ends_with('%') ? threshold_ : threshold_ + '%').value_or(-1);
  if (!(share >= 0 && share <= 1e4)) {
    throw InputError(StrFormat("--threshold {} is not a percentage such as 5", threshold_));
  }
  return share;
}

RowRules GateFlags::Rules() const {
  RowRules rules{.filter = filter_, .accepted = accepted_};
  for (size_t i = 0; i + 1 < renames_.size(); i += 2) {
    rules.renames.emplace_back(renames_[i], renames_[i + 1]);
  }
  return rules;
}

void GateFlags::CheckOutputs(const std::vector<fs::path>& inputs) const {
  CheckOutput(markdown_out_, inputs);
  CheckOutput(json_out_, inputs);
  if (!json_out_.empty() && json_out_ == markdown_out_ && !IsStream(json_out_)) {
    throw InputError("--json-out and --markdown-out name the same file");
  }
}

int GateFlags::Report(const Comparison& comparison) const {
  std::cout << (format_ == "json"       ? RenderJson(comparison)
                : format_ == "markdown" ? RenderMarkdown(comparison)
                                        : RenderConsole(comparison))
            << std::flush;
  if (!markdown_out_.empty()) WriteFile(markdown_out_, RenderMarkdown(comparison));
  if (!json_out_.empty()) WriteFile(json_out_, RenderJson(comparison));
  if (!std::cout) throw InputError("cannot write to standard output");
  return ExitCode(comparison);
}

}  // namespace recperf::verdict
