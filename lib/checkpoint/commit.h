// Rank 0's part in a save: merging what the ranks hold, and replacing the folder's checkpoint.
//
// Data files have new names in every save, and renaming the index is what makes them the
// checkpoint. Before any is created, its name goes into a journal. Only files that the journal or
// the replaced index names are ever deleted, so the user's files are safe and a crashed save's are
// found again.

#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "lib/checkpoint/index.h"

namespace recperf::internal {

// The hidden folder for the journal and the ranks' messages.
inline std::filesystem::path WorkFolder(const std::filesystem::path& folder) {
  return folder / ".recperf";
}

// REQUIRES: the caller holds rank 0's lock on the folder.
class Commit {
 public:
  // Journals the files that the ranks are about to write.
  Commit(std::filesystem::path folder, std::vector<std::string> new_files);
  Commit(const Commit&) = delete;
  Commit& operator=(const Commit&) = delete;
  // Deletes them again, unless Publish was reached.
  ~Commit();

  // Makes `index` the folder's checkpoint, then deletes the files of earlier saves.
  void Publish(const Index& index);

 private:
  std::filesystem::path folder_;
  std::vector<std::string> new_files_;
  std::set<std::string> old_files_;
  bool may_be_published_ = false;
};

// `offers` has each rank's tensors and shards. The result has every tensor with its global size and
// each distinct shard once, with `file` set to the lowest rank that holds it. Throws InputError if
// the ranks disagree about a tensor or their shards do not cover it exactly once.
Index MergeOffers(const std::vector<Index>& offers);

}  // namespace recperf::internal
