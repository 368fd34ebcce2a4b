// The gather ops across real processes. libtorch ships no headers for Gloo, so the group's backend
// is a few lines over socket pairs; tests/python/distributed_test.py uses Gloo itself.

#include "lib/gather/distributed.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <string>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace recperf {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kRanks = 3;
using Sockets = std::array<std::array<int, kRanks>, kRanks>;  // [rank][peer]

struct FinishedWork : c10d::Work {
  explicit FinishedWork(std::exception_ptr failure) { finish(std::move(failure)); }
};

// Messages must fit into a socket's buffer.
class SocketBackend : public c10d::Backend {
 public:
  SocketBackend(int rank, const Sockets& sockets) : Backend(rank, kRanks), peers_(sockets[rank]) {}

  // NOLINTNEXTLINE(readability-const-return-type): libtorch's signature.
  const std::string getBackendName() const override { return "gloo"; }

  c10::intrusive_ptr<c10d::Work> all_to_all_single(
      at::Tensor& output, at::Tensor& input, std::vector<int64_t>& received,
      std::vector<int64_t>& sent, const c10d::AllToAllOptions& /*options*/) override {
    if (exchanges_left-- == 0) raise(SIGKILL);
    const auto parts = [](const at::Tensor& bytes, const std::vector<int64_t>& sizes) {
      return sizes.empty() ? bytes.chunk(kRanks) : bytes.split_with_sizes(sizes);
    };
    const std::vector<at::Tensor> to = parts(input, sent);
    const std::vector<at::Tensor> from = parts(output, received);
    from[rank_].copy_(to[rank_]);
    bool whole = true;
    for (int peer = 0; peer < kRanks; ++peer) {
      if (peer == rank_ || to[peer].numel() == 0) continue;
      whole &= ::send(peers_[peer], to[peer].data_ptr(), to[peer].numel(), MSG_NOSIGNAL) ==
               to[peer].numel();
    }
    for (int peer = 0; peer < kRanks; ++peer) {
      if (peer == rank_ || from[peer].numel() == 0) continue;
      whole &= ::recv(peers_[peer], from[peer].data_ptr(), from[peer].numel(), MSG_WAITALL) ==
               from[peer].numel();
    }
    return c10::make_intrusive<FinishedWork>(
        whole ? nullptr : std::make_exception_ptr(std::runtime_error("connection closed")));
  }

  static inline int exchanges_left = -1;  // before this process dies

 private:
  const std::array<int, kRanks> peers_;
};

using Program = std::function<std::string(c10d::ProcessGroup&)>;

std::string Outcome(const std::function<std::string()>& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return std::string(error.what()).substr(0, std::string_view(error.what()).find('\n'));
  }
}

std::string RunRank(int rank, const Sockets& sockets, const Program& program) {
  for (int other = 0; other < kRanks; ++other) {
    for (int peer = 0; peer < kRanks && other != rank; ++peer) close(sockets[other][peer]);
  }
  const auto group = c10::make_intrusive<c10d::ProcessGroup>(nullptr, rank, kRanks);
  group->setBackend(at::kCPU, c10d::ProcessGroup::CUSTOM,
                    c10::make_intrusive<SocketBackend>(rank, sockets));
  group->setDefaultBackend(c10d::ProcessGroup::CUSTOM);
  return Outcome([&] { return program(*group); });
}

// What each rank returned or threw; nothing for one that died.
std::vector<std::string> OnAllRanks(const Program& program) {
  const auto connected = [] {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    return std::pair(ends[0], ends[1]);
  };
  Sockets sockets{};
  for (int a = 0; a < kRanks; ++a) {
    sockets[a][a] = -1;
    for (int b = 0; b < a; ++b) std::tie(sockets[a][b], sockets[b][a]) = connected();
  }
  std::vector<int> reports;
  for (int rank = 0; rank < kRanks; ++rank) {
    const auto [ours, theirs] = connected();
    if (fork() == 0) {
      const std::string outcome = RunRank(rank, sockets, program);
      _exit(write(theirs, outcome.data(), outcome.size()) < 0 ? 1 : 0);
    }
    close(theirs);
    reports.push_back(ours);
  }
  for (const auto& peers : sockets) std::ranges::for_each(peers, close);
  std::vector<std::string> outcomes;
  for (const int report : reports) {
    std::string& outcome = outcomes.emplace_back(4096, 0);
    outcome.resize(recv(report, outcome.data(), outcome.size(), MSG_WAITALL));
    close(report);
    wait(nullptr);
  }
  return outcomes;
}

// Rank r has r tensors.
std::vector<at::Tensor> TensorsOf(int rank) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(rank);
  for (int i = 0; i < rank; ++i) tensors.push_back(at::arange(6.0).view({2, 3}) * (10 * rank + i));
  return tensors;
}

std::string RightOnRoot(const std::optional<at::Tensor>& result, const at::Tensor& expected) {
  if (!result) return "nothing";
  return result->equal(expected) ? "right" : "wrong";
}

std::string Sum(c10d::ProcessGroup& group) {
  return RightOnRoot(SumToOneProcess(TensorsOf(group.getRank()), group),
                     TensorsOf(1)[0] + TensorsOf(2)[0] + TensorsOf(2)[1]);
}

TEST(DistributedTest, TheRootGetsWhatAtenMakesOfAllTensors) {
  const at::Tensor joined = at::cat({TensorsOf(1)[0], TensorsOf(2)[0], TensorsOf(2)[1]}, 1);
  EXPECT_THAT(OnAllRanks(Sum), ElementsAre("right", "nothing", "nothing"));
  EXPECT_THAT(OnAllRanks([&](c10d::ProcessGroup& group) {
                return RightOnRoot(
                    MergeToOneProcess(TensorsOf(group.getRank()), group, {.root = 1}), joined);
              }),
              ElementsAre("nothing", "right", "nothing"));
  EXPECT_THAT(OnAllRanks([&](c10d::ProcessGroup& group) -> std::string {
                const auto got = AllToOneProcess(TensorsOf(group.getRank()), group);
                if (got.empty()) return "nothing";
                const at::Tensor first = got[2].at(0).clone();
                got[2][0].resize_({100}).zero_();  // must not reach its neighbour
                return RightOnRoot(at::cat({got[1].at(0), first, got[2].at(1)}, 1), joined);
              }),
              ElementsAre("right", "nothing", "nothing"));
}

TEST(DistributedTest, OneRanksBadArgumentFailsAllAndLeavesTheGroupUsable) {
  const std::vector<std::string> outcomes = OnAllRanks([](c10d::ProcessGroup& group) {
    const at::Tensor mine = at::ones({2}).requires_grad_(group.getRank() == 2);
    const std::string first =
        Outcome([&] { return RightOnRoot(SumToOneProcess({mine}, group), mine); });
    return first + "; then " + Sum(group);
  });
  EXPECT_THAT(outcomes, Each(testing::AllOf(HasSubstr("rank 2"), HasSubstr("requires grad"))));
  EXPECT_THAT(outcomes[0], testing::EndsWith("; then right"));
}

TEST(DistributedTest, CallsThatRepeatTakeOneExchangeAndASurpriseIsStillRight) {
  const std::vector<std::string> outcomes = OnAllRanks([](c10d::ProcessGroup& group) {
    const int rank = group.getRank();
    std::string exchanges;
    // Rank 2 has so many elements, or a bad argument.
    const auto gather = [&](int root, int64_t elements) {
      const auto of = [&](int owner) {
        return at::arange(owner == 2 ? std::abs(elements) : 5, at::kFloat) + std::ssize(exchanges);
      };
      SocketBackend::exchanges_left = -1;
      exchanges += Outcome([&] {
                     const at::Tensor mine = of(rank).requires_grad_(rank == 2 && elements < 0);
                     const auto got = AllToOneProcess({mine}, group, {.root = root});
                     for (int owner = 0; owner < kRanks && rank == root; ++owner) {
                       if (!got.at(owner).at(0).equal(of(owner))) return std::string("wrong");
                     }
                     return std::to_string(-1 - SocketBackend::exchanges_left);
                   }).front();
    };
    const auto settle = [&] {
      for (int turn = 0; turn < 9; ++turn) {
        gather(1, 40);
        gather(0, 7);
      }
      exchanges += ' ';
    };
    for (const auto& [root, elements] : {std::pair(1, 400), {1, 3}, {2, 40}, {1, -40}}) {
      settle();
      gather(root, elements);
    }
    settle();
    return exchanges;
  });
  const std::string settled = std::string(16, '2') + "11 ";
  // The "r" starts the error, "rank 2 failed".
  EXPECT_THAT(outcomes, Each("222211111111111111 2" + settled + "2" + settled + "2" + settled +
                             "r" + settled));
}

TEST(DistributedTest, ARankThatDiesGivesAnErrorAndNoResult) {
  const auto dying_after = [](int exchanges) {
    return OnAllRanks([exchanges](c10d::ProcessGroup& group) {
      if (group.getRank() == 2) SocketBackend::exchanges_left = exchanges;
      return Sum(group);
    });
  };
  EXPECT_THAT(dying_after(0), ElementsAre("connection closed", "connection closed", ""));
  // After the headers, only the root waits for it.
  EXPECT_THAT(dying_after(1), ElementsAre("connection closed", "nothing", ""));
}

}  // namespace
}  // namespace recperf
