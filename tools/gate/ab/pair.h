// A fresh process of each side, and the conversation with them that protocol.h describes.

#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/harness/protocol.h"
#include "lib/support/process/child.h"
#include "tools/gate/ab/ledger.h"
#include "tools/gate/ab/options.h"

namespace recperf::lockstep {

// Thrown when a side fails, dies or runs out of time. The pair is then of no further use.
struct Broken {
  Troubles troubles;
};

// What a binary says of itself when it starts.
struct Greeting {
  Message about;  // Its kind is empty if the binary lacks our harness.
  std::vector<std::string> rows;
  std::optional<process::Exit> exit;  // Set if it lacks our harness, and so has ended.
};

// The command that starts one side, with its output going to a file of the scratch folder.
process::Command CommandFor(const Options& options, int side);

// "was killed by SIGSEGV: " and the end of what it printed.
std::string DescribeEnd(const process::Exit& exit, const process::Command& command);

class Pair {
 public:
  // `first` is the first to start, to be asked and to end. That order decides which memory each
  // gets, so it should be random. No call waits past `deadline`.
  Pair(const Options& options, int first, process::Deadline deadline);
  ~Pair();

  // Call this once, first.
  std::array<Greeting, 2> Greet();

  // Sends each side its request at once, and waits for both answers until `limit` at most.
  // An answer may be `failed` or `skipped`.
  std::array<Message, 2> AskBoth(const std::array<Message, 2>& requests, process::Deadline limit);

  // Sends one side a request, whose answer must be of the kind `expected`.
  Message Ask(int side, const Message& request, std::string_view expected);

  void SetPaused(int side, bool paused) { ends_[side].child->SetPaused(paused); }

  // Forgets how slow answers have been, as a new benchmark begins.
  void ResetPatience() { slowest_seconds_ = 0; }

 private:
  struct End {
    process::Command command;
    std::unique_ptr<Channel> channel;
    std::unique_ptr<process::Child> child;
    bool closed = false;
  };
  using Answers = std::array<std::optional<Message>, 2>;

  void Start(int side);
  // The next message of `side` that has come. Its end is a message with no kind.
  std::optional<Message> Take(int side);
  // Waits until each side that is `wanted` has sent a message.
  Answers Await(std::array<bool, 2> wanted, process::Deadline limit);
  [[noreturn]] void ThrowSilence(std::array<bool, 2> silent, bool hung, double seconds);
  Trouble Unexpected(int side, const Message& answer);

  const Options& options_;
  int first_;
  process::Deadline deadline_;
  double slowest_seconds_ = 0;
  std::array<End, 2> ends_;
};

}  // namespace recperf::lockstep
