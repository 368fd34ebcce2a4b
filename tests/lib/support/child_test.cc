#include "lib/support/process/child.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>

#include "lib/support/scratch_folder.h"
#include "tests/support/run_program.h"

namespace recperf::process {
namespace {

namespace fs = std::filesystem;

// Bazel's time-out ends a wait that never does.
void Await(const std::function<bool()>& condition) {
  while (!condition()) usleep(5000);
}

Command Script(const std::string& script, const fs::path& folder) {
  return {.arguments = {"sh", "-c", script}, .folder = folder};
}

pid_t AwaitPid(const fs::path& file) {
  Await([&] { return ReadText(file).ends_with('\n'); });
  return std::stoi(ReadText(file));
}

bool Gone(pid_t pid) { return !fs::exists("/proc/" + std::to_string(pid)); }

TEST(Child, ReportsHowItEnded) {
  const auto end = [](const Command& command) {
    return Child(command).Wait(Deadline::max())->Describe();
  };
  EXPECT_EQ(end(Script("exit 3", {})), "exited with 3");
  EXPECT_EQ(end(Script("kill -USR1 $$", {})), "was killed by SIGUSR1");
  EXPECT_EQ(end({.arguments = {"/no/such/program"}}), "exited with 127");
  EXPECT_FALSE(Child(Script("sleep infinity", {})).Wait(Clock::now()));
}

TEST(Child, TakesDeafAndEscapedDescendantsWithIt) {
  const fs::path folder = NewFolder();
  pid_t escaped = 0;
  {
    const Child child(
        Script("trap '' TERM; setsid sh -c 'echo $$ >pid; exec sleep infinity' & wait", folder));
    escaped = AwaitPid(folder / "pid");
    ASSERT_FALSE(Gone(escaped));
  }
  EXPECT_TRUE(Gone(escaped));
}

TEST(Child, APausedChildCleansUpWhenItsOwnerIsKilled) {
  const fs::path folder = NewFolder();
  const pid_t owner = fork();
  if (owner == 0) {
    const ScratchFolder scratch(std::filesystem::temp_directory_path(),
                                ScratchFolder::Cleanup::kJanitor);
    fs::create_directories(scratch.path() / "locked/inner");
    fs::permissions(scratch.path() / "locked", fs::perms::owner_read | fs::perms::owner_exec);
    fs::create_directory_symlink(folder, scratch.path() / "link");
    const Child child(
        Script("trap 'touch tidied; exit' TERM; sleep infinity & echo $! >pid; wait", folder));
    AwaitPid(folder / "pid");
    child.SetPaused(true);
    std::ofstream(folder / "scratch") << scratch.path().string();
    std::raise(SIGKILL);
  }
  waitpid(owner, nullptr, 0);
  const fs::path scratch = ReadText(folder / "scratch");
  ASSERT_FALSE(scratch.empty());
  Await([&] { return !fs::exists(scratch); });
  EXPECT_TRUE(Gone(AwaitPid(folder / "pid")));
  EXPECT_TRUE(fs::exists(folder / "tidied"));
}

}  // namespace
}  // namespace recperf::process
