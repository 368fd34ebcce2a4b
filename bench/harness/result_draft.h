// The file that Google Benchmark writes while it runs, which becomes the user's result file.

#pragma once

#include <filesystem>
#include <mutex>
#include <optional>

#include "lib/support/scratch_folder.h"

namespace recperf::bench {

// Results replace an earlier file only once they are whole. Until then the finished benchmarks are
// kept in a file that is marked as partial, and that replaces nothing: beside run.json it is
// run.partial.json. So a signal or a crash loses only the benchmark at hand. Only JSON can be
// marked, so other formats are not kept.
class ResultDraft {
 public:
  // Throws InputError if `target` cannot be written.
  explicit ResultDraft(const std::filesystem::path& target);

  const std::filesystem::path& path() const { return draft_ ? draft_->path() : target_; }

  // For between two benchmarks. Returns false if none is finished. Throws if it cannot write.
  bool KeepFinished();
  // Throws IoError.
  void Finish();

 private:
  void Salvage() noexcept;

  std::filesystem::path target_;
  std::mutex mutex_;                 // a signal's thread salvages
  std::filesystem::path kept_;       // empty until it is written
  std::optional<ScopedPath> draft_;  // none for a stream, such as /dev/stdout
};

}  // namespace recperf::bench
