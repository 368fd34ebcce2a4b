// Speaks ab's protocol with made-up times, so that tests need no clock. Its arguments are rows:
//
//   NAME=FACTOR[,BASELINE_FACTOR]   takes FACTOR microseconds
//   NAME=crash|crash_in_set_up|hang|fail|skip|slow_set_up|spiky|spiky_blocks|more_allocs
//
// and --library=PATH, --version=N, --build_mode=MODE and --log=FILE, which records the requests.

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <string>

#include "bench/harness/protocol.h"

namespace recperf::lockstep {
namespace {

class MadeUp {
 public:
  MadeUp(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
      const std::string argument = argv[i];
      const size_t equals = argument.find('=');
      (argument[0] == '-' ? flags_ : rows_)[argument.substr(0, equals)] =
          argument.substr(equals + 1);
    }
  }

  void Serve(Channel& channel) {
    channel.Send({"recperf",
                  {{"version", flags_["--version"]},
                   {"build_mode", flags_["--build_mode"]},
                   {"librecperf", flags_["--library"]}}});
    for (const auto& [name, kind] : rows_) channel.Send({"row", {{"name", name}}});
    channel.Send({"ready"});
    std::ofstream log(flags_["--log"], std::ios::app);
    while (channel.Fill()) {
      while (const std::optional<Message> request = channel.Take()) {
        log << getpid() << ' ' << request->kind << ' ' << request->Text("name") << '\n'
            << std::flush;
        channel.Send(request->kind == "open"  ? Open(*request)
                     : request->kind == "run" ? Run(*request)
                                              : Message{"ok"});
      }
    }
  }

 private:
  Message Open(const Message& request) {
    kind_ = rows_[request.Text("name")];
    if (kind_ == "fail") return {"failed", {{"reason", "wrong\toutput"}}};
    if (kind_ == "skip") return {"skipped", {{"reason", "no GPU"}}};
    if (kind_ == "slow_set_up") pause();
    if (kind_ == "crash_in_set_up") std::raise(SIGKILL);
    return Message{"opened"}
        .Set("threads", 1)
        .Set("block", kind_ == "spiky_blocks" ? 4 : 0)
        .Set("baseline", kind_.find(',') != std::string::npos ? 1 : 0)
        .Set("allocs", kind_ == "more_allocs" ? 2 : 1);
  }

  Message Run(const Message& request) {
    if (kind_ == "hang") pause();
    if (kind_ == "crash") {
      std::cerr << "last words\n";
      std::raise(SIGKILL);
    }
    const size_t at = request.Text("side") == "baseline" ? kind_.find(',') + 1 : 0;
    double factor = std::isdigit(kind_[0]) != 0 ? std::stod(kind_.substr(at)) : 1;
    if (kind_.starts_with("spiky") && ++runs_ % 7 == 3) factor = 50;
    return Message{"time"}.Set("seconds", factor * 1e-6 * request.Number("n"));
  }

  std::map<std::string, std::string> flags_ = {{"--version", "1"}};
  std::map<std::string, std::string> rows_;
  std::string kind_;
  int runs_ = 0;
};

}  // namespace
}  // namespace recperf::lockstep

int main(int argc, char** argv) {
  namespace lockstep = recperf::lockstep;
  const char* socket = std::getenv(lockstep::kSocketVariable);
  if (socket == nullptr) return 5;
  lockstep::Channel channel(std::stoi(socket));
  lockstep::MadeUp(argc, argv).Serve(channel);
}
