// The folders of filled stores. Filling takes longer than timing, so benchmarks share them: opening
// a store discards whatever followed its last checkpoint, and each benchmark finds it just as it
// was filled. Needs no libtorch.

#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "bench/harness/usage.h"
#include "lib/support/scratch_folder.h"
#include "lib/tbe/config.h"

namespace recperf::bench {

class FilledStores {
 public:
  // With `keep`, folders outlast the program and later runs find them. Otherwise they are removed
  // at its end, or as soon as a benchmark asks for other tables.
  FilledStores(const std::filesystem::path& ssd_dir, bool keep);

  const std::filesystem::path& ssd_dir() const { return ssd_dir_; }
  const IoSupport& io() const { return io_; }

  // Returns `ssd` with the directory that all stores of the same content share. Throws SkipRow if
  // that is new and the disk lacks room for it.
  SsdConfig Placed(const TbeConfig& config, SsdConfig ssd);

 private:
  const std::filesystem::path ssd_dir_;
  const bool keep_;
  const IoSupport io_;
  std::string tables_;
  std::map<std::string, ScratchFolder> folders_;
};

// Whether the store has a checkpoint.
bool IsFilled(const SsdConfig& ssd);

}  // namespace recperf::bench
