// Lets Ctrl-C end a long wait. Python's handler of SIGINT only sets a flag, which nothing reads
// until our call returns. So while an Interruptible lives, we note the signal too, and pass it on.
//
// A program without a handler dies of the signal, and one that ignores it goes on waiting.

#pragma once

#include <chrono>
#include <string_view>

namespace recperf::internal {

class Interruptible {
 public:
  // How long a wait should sleep between two looks.
  static constexpr std::chrono::milliseconds kPatience{100};

  Interruptible();
  ~Interruptible();

  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  // Whether SIGINT has come since this was made.
  bool interrupted() const;
  // If so, throws an IoError that names the `activity`.
  void Check(std::string_view activity) const;

 private:
  int signals_before_;
};

}  // namespace recperf::internal
