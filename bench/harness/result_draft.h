// The file that Google Benchmark writes while it runs, which becomes the user's result file.

#pragma once

#include <filesystem>
#include <optional>

#include "lib/support/scratch_folder.h"

namespace recperf::bench {

// Results replace an earlier file only once they are whole. If a signal ends the run, the finished
// benchmarks are kept in a file that is marked as partial, and that replaces nothing: beside
// run.json it is run.partial.json. Only JSON can be marked, so other formats are not kept.
class ResultDraft {
 public:
  // Throws InputError if `target` cannot be written.
  explicit ResultDraft(const std::filesystem::path& target);

  const std::filesystem::path& path() const { return draft_ ? draft_->path() : target_; }

  // Throws IoError.
  void Finish();

 private:
  std::filesystem::path target_;
  std::optional<ScopedPath> draft_;  // none for a stream, such as /dev/stdout
};

}  // namespace recperf::bench
