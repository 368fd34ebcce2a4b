// How the ranks of one save agree, with nothing but a shared folder.
//
// Rank 0 posts a random call. Each other rank answers in its file `up-R`, quoting the call and a
// random nonce of its own, and rank 0 replies in `down-R`, quoting that nonce. So nothing that an
// earlier, crashed save left behind can be taken for a message of this one.

#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/file.h"
#include "lib/core/interrupt.h"

namespace recperf::internal {

// 32 hexadecimal digits.
std::string RandomId();

class Rendezvous {
 public:
  struct Options {
    int64_t rank;
    int64_t world_size;
    int64_t step;
    std::chrono::milliseconds timeout;
  };
  using Work = std::function<std::string()>;
  using Decide = std::function<std::vector<std::string>(const std::vector<std::string>&)>;

  // `folder` must exist. Throws IoError if this rank is in another rendezvous there.
  Rendezvous(std::filesystem::path folder, const Options& options);
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  ~Rendezvous();

  // Every rank runs `work`. Rank 0 runs `decide` on all their results, and each rank returns its
  // entry of the answer. If any of these throws, every rank throws, with the cause and the rank.
  std::string Round(const Work& work, const Decide& decide);

 private:
  struct Outcome {
    enum Status : char { kOk = 'k', kBadInput = 'i', kFailed = 'f' };
    Status status = kOk;
    std::string text;
  };

  static Outcome Attempt(const Work& work);
  Outcome Lead(const Outcome& own, const Decide& decide);
  std::vector<std::optional<Outcome>> Collect(const Outcome& own);
  Outcome Follow(const Outcome& own);

  void Post(const std::string& name, const std::string& heading, const Outcome& outcome) const;
  // Calls `done` until it is true. False if the time runs out or Ctrl-C comes first.
  bool WaitFor(const std::function<bool()>& done) const;
  // Why the wait ended, as in "did not answer within 5s".
  std::string WaitLimit() const;

  std::filesystem::path folder_;
  Options options_;
  Interruptible wait_;
  File lock_;
  // To remove at the end, which must allocate nothing.
  std::vector<std::filesystem::path> messages_;
  // Rank 0's nonce is the call.
  std::string nonce_;
  std::string call_;
  std::vector<std::string> nonces_;
  int round_ = 0;
};

}  // namespace recperf::internal
