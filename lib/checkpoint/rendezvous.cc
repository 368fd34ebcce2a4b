#include "lib/checkpoint/rendezvous.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "lib/checkpoint/index.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::internal {
namespace {

// A message is a heading, a newline, a status character and its text. Headings begin with this.
constexpr std::string_view kProtocol = "recperf-save-1";
constexpr const char* kCallName = "call";
constexpr size_t kNonceLength = 32;
constexpr int64_t kMaxMessageBytes = kMaxIndexBytes + 4096;

std::string Up(int64_t rank) { return StrFormat("up-{}", rank); }
std::string Down(int64_t rank) { return StrFormat("down-{}", rank); }

std::string Heading(std::string_view quoted_nonce, int round) {
  return StrFormat("{} {} {} ", kProtocol, quoted_nonce, round);
}

// What ranks must agree on.
std::string Terms(const Rendezvous::Options& options) {
  return StrFormat("step {} with world_size {}", options.step, options.world_size);
}

struct Message {
  std::string rest_of_heading;
  char status;
  std::string text;
};

std::optional<Message> Receive(const std::filesystem::path& path, const std::string& heading) {
  const std::optional<std::string> all = ReadFileIfAny(path, kMaxMessageBytes);
  if (!all || !all->starts_with(heading)) return std::nullopt;
  const size_t newline = all->find('\n');
  if (newline == std::string::npos || newline + 1 == all->size()) return std::nullopt;
  return Message{all->substr(heading.size(), newline - heading.size()), (*all)[newline + 1],
                 all->substr(newline + 2)};
}

}  // namespace

std::string RandomId() {
  std::random_device random;
  return StrFormat("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

Rendezvous::Rendezvous(std::filesystem::path folder, const Options& options)
    : folder_(std::move(folder)),
      options_(options),
      lock_(folder_ / StrFormat("lock-{}", options.rank),
            O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW),
      messages_(options.rank == 0
                    ? std::vector{folder_ / kCallName}
                    : std::vector{folder_ / Up(options.rank), folder_ / Down(options.rank)}),
      nonce_(RandomId()) {
  // Some cluster file systems are mounted without locks; saving must still work there.
  if (lock_.TryLock() == EWOULDBLOCK) {
    throw IoError(StrFormat("rank {} is already saving to {}", options.rank,
                            QuotedPath(folder_.parent_path())));
  }
  if (options_.rank == 0 && options_.world_size > 1) {
    nonces_.resize(options_.world_size);
    Post(kCallName, std::string(kProtocol), {.text = nonce_});
  }
}

Rendezvous::~Rendezvous() {
  for (const std::filesystem::path& message : messages_) RemoveFile(message);
}

std::string Rendezvous::Round(const Work& work, const Decide& decide) {
  ++round_;
  Outcome own = Attempt(work);
  if (own.status != Outcome::kOk && options_.world_size > 1) {
    own.text = StrFormat("rank {}: {}", options_.rank, own.text);
  }
  Outcome reply = options_.rank == 0 ? Lead(own, decide) : Follow(own);
  if (reply.status == Outcome::kOk) return std::move(reply.text);
  const std::string message =
      StrFormat("cannot save to {}: {}", QuotedPath(folder_.parent_path()), reply.text);
  if (reply.status == Outcome::kBadInput) throw InputError(message);
  throw IoError(message);
}

Rendezvous::Outcome Rendezvous::Attempt(const Work& work) {
  try {
    return {Outcome::kOk, work()};
  } catch (const InputError& error) {
    return {Outcome::kBadInput, error.what()};
  } catch (const std::exception& error) {
    return {Outcome::kFailed, error.what()};
  }
}

// Waits for all ranks even after one has failed, so that each can be told.
std::vector<std::optional<Rendezvous::Outcome>> Rendezvous::Collect(const Outcome& own) {
  std::vector<std::optional<Outcome>> outcomes(options_.world_size);
  outcomes[0] = own;
  WaitFor([&] {
    for (int64_t rank = 1; rank < options_.world_size; ++rank) {
      if (outcomes[rank]) continue;
      std::optional<Message> message = Receive(folder_ / Up(rank), Heading(nonce_, round_));
      if (!message) continue;
      const std::string nonce = message->rest_of_heading.substr(0, kNonceLength);
      const std::string terms = message->rest_of_heading.substr(nonce.size());
      if (round_ > 1 && nonce != nonces_[rank]) continue;
      nonces_[rank] = nonce;
      outcomes[rank] = {static_cast<Outcome::Status>(message->status), std::move(message->text)};
      if (terms == Terms(options_)) continue;
      outcomes[rank] = {Outcome::kBadInput, StrFormat("rank {} is saving {}, but rank 0 {}", rank,
                                                      Quoted(terms), Quoted(Terms(options_)))};
    }
    return std::ranges::all_of(outcomes, &std::optional<Outcome>::has_value);
  });
  return outcomes;
}

Rendezvous::Outcome Rendezvous::Lead(const Outcome& own, const Decide& decide) {
  std::vector<std::optional<Outcome>> outcomes = Collect(own);
  Outcome verdict;
  std::vector<std::string> texts;
  std::vector<int64_t> absent;
  for (int64_t rank = 0; rank < options_.world_size; ++rank) {
    if (!outcomes[rank]) {
      absent.push_back(rank);
    } else if (outcomes[rank]->status == Outcome::kOk) {
      texts.push_back(std::move(outcomes[rank]->text));
    } else if (verdict.status == Outcome::kOk) {
      verdict = *outcomes[rank];
    }
  }
  if (verdict.status == Outcome::kOk && !absent.empty()) {
    const size_t shown = std::min<size_t>(absent.size(), 16);
    verdict = {Outcome::kFailed, StrFormat("{} of the ranks did not answer {}: {}", absent.size(),
                                           WaitLimit(), Bracketed(std::span(absent).first(shown)))};
  }
  if (verdict.status == Outcome::kOk) {
    verdict = Attempt([&] {
      texts = decide(texts);
      return std::string();
    });
  }
  const auto reply = [&](int64_t rank) {
    return verdict.status == Outcome::kOk ? Outcome{.text = std::move(texts.at(rank))} : verdict;
  };
  for (int64_t rank = 1; rank < options_.world_size; ++rank) {
    if (!nonces_[rank].empty()) Post(Down(rank), Heading(nonces_[rank], round_), reply(rank));
  }
  return reply(0);
}

Rendezvous::Outcome Rendezvous::Follow(const Outcome& own) {
  const auto post = [&] {
    Post(Up(options_.rank), Heading(call_, round_) + nonce_ + Terms(options_), own);
  };
  if (round_ > 1) post();
  std::optional<Message> reply;
  WaitFor([&] {
    // The first call that this rank sees may be a dead one.
    const auto call =
        round_ > 1 ? std::nullopt : Receive(folder_ / kCallName, std::string(kProtocol));
    reply = Receive(folder_ / Down(options_.rank), Heading(nonce_, round_));
    if (!reply && call && call->text != call_) {
      call_ = call->text;
      post();
    }
    return reply.has_value();
  });
  if (reply) return {static_cast<Outcome::Status>(reply->status), std::move(reply->text)};
  if (own.status != Outcome::kOk) return own;
  return {Outcome::kFailed, StrFormat("rank 0 did not answer {}", WaitLimit())};
}

void Rendezvous::Post(const std::string& name, const std::string& heading,
                      const Outcome& outcome) const {
  ReplaceFile(folder_ / name, folder_ / (name + ".new"),
              heading + '\n' + static_cast<char>(outcome.status) + outcome.text,
              Durability::kVisible);
}

std::string Rendezvous::WaitLimit() const {
  return wait_.interrupted() ? "before the wait was interrupted"
                             : StrFormat("within {}", options_.timeout);
}

bool Rendezvous::WaitFor(const std::function<bool()>& done) const {
  using std::chrono::duration_cast;
  const auto start = std::chrono::steady_clock::now();
  while (!done()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (duration_cast<std::chrono::milliseconds>(waited) >= options_.timeout) return false;
    if (wait_.interrupted()) return false;
    // Adds at most an eighth to the wait, and spares a file server during a long one.
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(
        waited / 8, std::chrono::microseconds(100), std::chrono::milliseconds(250)));
  }
  return true;
}

}  // namespace recperf::internal
