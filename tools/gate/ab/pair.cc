#include "tools/gate/ab/pair.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <system_error>

#include "lib/core/text.h"
#include "lib/support/user_files.h"

namespace recperf::lockstep {
namespace {

using process::Clock;
using process::Deadline;
using Kind = Trouble::Kind;

constexpr double kHangFactor = 20;

bool IsRefusal(const Message& answer) {
  return answer.kind == "failed" || answer.kind == "skipped";
}

}  // namespace

process::Command CommandFor(const Options& options, int side) {
  const Program& program = options.programs[side];
  process::Command command{.arguments = program.arguments,
                           .folder = UserPath("."),
                           .out = options.scratch / StrFormat("{}.out", side),
                           .err = options.scratch / StrFormat("{}.err", side)};
  command.arguments.insert(command.arguments.begin(), program.binary);
  if (!program.interpreter.empty())
    command.arguments.insert(command.arguments.begin(), program.interpreter);
  command.environment.insert(program.environment.begin(), program.environment.end());
  // These would point a binary at our runfiles instead of its own.
  for (const char* name : {"RUNFILES_DIR", "RUNFILES_MANIFEST_FILE"}) {
    command.environment[name] = std::nullopt;
  }
  return command;
}

std::string DescribeEnd(const process::Exit& exit, const process::Command& command) {
  const std::string output = process::LastOutput(command.err);
  return exit.Describe() + (output.empty() ? "" : ": ") + output;
}

Pair::Pair(const Options& options, int first, Deadline deadline)
    : options_(options), first_(first), deadline_(deadline) {
  Start(first);
  Start(1 - first);
}

Pair::~Pair() {
  for (const int side : {first_, 1 - first_}) ends_[side].child->Terminate();
}

void Pair::Start(int side) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot create a socket");
  }
  End& end = ends_[side];
  end.channel = std::make_unique<Channel>(sockets[0]);
  const Channel theirs(sockets[1]);
  end.command = CommandFor(options_, side);
  end.command.arguments.insert(end.command.arguments.end(),
                               {"--benchmark_filter=.", "--benchmark_list_tests=true"});
  end.command.environment[kSocketVariable] = std::to_string(theirs.Socket());
  end.command.inherited = theirs.Socket();
  end.child = std::make_unique<process::Child>(end.command);
}

std::optional<Message> Pair::Take(int side) {
  End& end = ends_[side];
  std::optional<Message> message = end.channel->Take();
  if (!message && end.closed && end.child->Wait(Clock::now())) return Message{};
  return message;
}

Pair::Answers Pair::Await(std::array<bool, 2> wanted, Deadline limit) {
  const Clock::time_point start = Clock::now();
  limit = std::min(limit, deadline_);
  // Until one side has answered, nothing tells a hang from a long set-up.
  const auto patience = [&] {
    return process::After(options_.hang_seconds + kHangFactor * slowest_seconds_);
  };
  Deadline hang = wanted[kBase] && wanted[kNew] ? Deadline::max() : patience();
  Answers answers;
  while (true) {
    std::array<int, 4> descriptors = {-1, -1, -1, -1};
    for (const int side : kSides) {
      if (wanted[side]) answers[side] = Take(side);
      if (wanted[side] && answers[side]) {
        wanted[side] = false;
        slowest_seconds_ = std::max(slowest_seconds_, process::SecondsSince(start));
        if (!answers[side]->kind.empty() && !IsRefusal(*answers[side])) hang = patience();
      }
      if (!wanted[side]) continue;
      if (!ends_[side].closed) descriptors[side] = ends_[side].channel->Socket();
      descriptors[2 + side] = ends_[side].child->ExitDescriptor();
    }
    if (!wanted[kBase] && !wanted[kNew]) return answers;

    const int ready = process::WaitReadable(descriptors, std::min(limit, hang));
    if (ready < 0 || Clock::now() > deadline_) {
      ThrowSilence(wanted, hang < limit, process::SecondsSince(start));
    }
    // A process that has ended may have left the socket open in its own children.
    End& end = ends_[ready % 2];
    end.closed = ready >= 2 || !end.channel->Fill();
  }
}

void Pair::ThrowSilence(std::array<bool, 2> silent, bool hung, double seconds) {
  Broken broken;
  for (const int side : kSides) {
    // Waiting in vain for one side must not hide that the other has crashed.
    const std::optional<process::Exit> exit = ends_[side].child->Wait(Clock::now());
    if (exit && !exit->Ok()) broken.troubles[side] = Unexpected(side, {});
    if (!silent[side]) continue;
    broken.troubles[side] =
        hung ? Trouble{Kind::kDied, StrFormat("hung: no answer in {:.1f} s", seconds)}
             : Trouble{Kind::kOutOfTime,
                       StrFormat("had not answered for {:.1f} s when time ran out", seconds)};
  }
  throw Broken(broken);
}

Trouble Pair::Unexpected(int side, const Message& answer) {
  if (answer.kind == "failed") return {Kind::kFailed, "fails: " + answer.Text("reason")};
  if (!answer.kind.empty()) return {Kind::kDied, "broke the protocol with " + answer.kind};
  return {Kind::kDied, DescribeEnd(*ends_[side].child->Wait(deadline_), ends_[side].command)};
}

std::array<Greeting, 2> Pair::Greet() {
  const Answers first = Await({true, true}, deadline_);
  std::array<Greeting, 2> greetings;
  for (const int side : kSides) {
    Greeting& greeting = greetings[side];
    greeting.about = *first[side];
    if (greeting.about.kind.empty()) {
      greeting.exit = ends_[side].child->Wait(deadline_);
      std::ifstream listing(ends_[side].command.out);
      for (std::string line; std::getline(listing, line);) {
        if (!line.empty()) greeting.rows.push_back(line);
      }
      continue;
    }
    // Every version keeps the shape of the greeting.
    for (Message next;
         (next = *Await({side == kBase, side == kNew}, deadline_)[side]).kind != "ready";) {
      if (next.kind == "row") {
        greeting.rows.push_back(next.Text("name"));
        continue;
      }
      Broken broken;
      broken.troubles[side] = Unexpected(side, next);
      throw Broken(broken);
    }
  }
  return greetings;
}

std::array<Message, 2> Pair::AskBoth(const std::array<Message, 2>& requests, Deadline limit) {
  for (const int side : {first_, 1 - first_}) ends_[side].channel->Send(requests[side]);
  const Answers answers = Await({true, true}, limit);
  Broken broken;
  for (const int side : kSides) {
    if (answers[side]->kind.empty()) broken.troubles[side] = Unexpected(side, *answers[side]);
  }
  if (broken.troubles[kBase] || broken.troubles[kNew]) throw Broken(broken);
  return {*answers[kBase], *answers[kNew]};
}

Message Pair::Ask(int side, const Message& request, std::string_view expected) {
  ends_[side].channel->Send(request);
  Message answer = *Await({side == kBase, side == kNew}, deadline_)[side];
  if (answer.kind == expected) return answer;
  Broken broken;
  broken.troubles[side] = Unexpected(side, answer);
  throw Broken(broken);
}

}  // namespace recperf::lockstep
