#include "lib/support/process/child.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <system_error>

#include "lib/core/text.h"

namespace recperf::process {
namespace {

constexpr double kGraceSeconds = 3;

bool Redirect(const std::filesystem::path& file, int target) {
  const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC;
  const int source = file.empty() ? STDERR_FILENO : open(file.c_str(), flags, 0600);
  return dup2(source, target) >= 0;
}

[[noreturn]] void Exec(const Command& command) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  for (const auto& [name, value] : command.environment) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
  if (command.inherited >= 0) fcntl(command.inherited, F_SETFD, 0);
  std::vector<std::string> arguments = command.arguments;
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();

  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (Redirect(command.out, STDOUT_FILENO) && Redirect(command.err, STDERR_FILENO) &&
      (command.folder.empty() || chdir(command.folder.c_str()) == 0)) {
    execvp(argv[0], argv.data());
  }
  std::perror(argv[0]);
  _exit(127);
}

// As a subreaper, the guard inherits every orphan among its descendants.
std::vector<pid_t> OwnChildren() {
  std::vector<pid_t> children;
  DIR* folder = opendir("/proc");
  if (folder == nullptr) return children;
  while (const dirent* entry = readdir(folder)) {
    const auto pid = ParseNumber<pid_t>(entry->d_name).value_or(0);
    if (pid <= 0) continue;
    std::string line;  // "pid (name) state parent ..."
    std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), line, '\0');
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent && parent == getpid()) children.push_back(pid);
  }
  closedir(folder);
  return children;
}

void AskToEnd(pid_t target) {
  kill(target, SIGTERM);
  kill(target, SIGCONT);
}

void EndDescendants(pid_t group, const sigset_t& awaited) {
  AskToEnd(-group);
  const Deadline grace = After(kGraceSeconds);
  std::set<pid_t> asked;
  for (pid_t reaped = 0; (reaped = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    const timespec pause{0, 20'000'000};
    if (reaped > 0 || sigtimedwait(&awaited, nullptr, &pause) > 0) continue;
    for (const pid_t child : OwnChildren()) {
      if (Clock::now() > grace) {
        kill(child, SIGKILL);
      } else if (getpgid(child) != group && asked.insert(child).second) {
        AskToEnd(child);
      }
    }
  }
}

// The life of the guard that child.h describes; call it right after fork. It writes the child's
// pid to `report`, and later its Exit.
[[noreturn]] void RunGuard(const Command& command, pid_t owner, int report) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGTERM);
  sigaddset(&awaited, SIGCHLD);
  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  // With its own session and name, the guard survives what is aimed at the owner's.
  setsid();
  prctl(PR_SET_NAME, "recperf-guard");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != owner) _exit(1);

  const pid_t child = fork();
  if (child < 0) _exit(1);
  if (child == 0) Exec(command);
  setpgid(child, child);
  if (command.inherited >= 0) close(command.inherited);

  bool owner_listens = write(report, &child, sizeof child) > 0;
  bool reported = false;
  while (owner_listens && sigwaitinfo(&awaited, nullptr) != SIGTERM) {
    // The child stays a zombie, so that its id cannot pass to a stranger while the owner holds it.
    siginfo_t info{};
    waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT);
    if (reported || info.si_pid != child) continue;
    const Exit exit =
        info.si_code == CLD_EXITED ? Exit{.code = info.si_status} : Exit{.signal = info.si_status};
    owner_listens = write(report, &exit, sizeof exit) > 0;
    reported = true;
  }
  EndDescendants(child, awaited);
  _exit(0);
}

}  // namespace

std::string Exit::Describe() const {
  if (signal == 0) return StrFormat("exited with {}", code);
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? StrFormat("was killed by SIG{}", name)
                         : StrFormat("was killed by signal {}", signal);
}

Child::Child(const Command& command) {
  std::array<int, 2> report{};
  if (pipe2(report.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot create a pipe");
  }
  const pid_t owner = getpid();
  guard_ = fork();
  if (guard_ == 0) RunGuard(command, owner, report[1]);
  close(report[1]);
  report_ = report[0];
  if (guard_ > 0 && read(report_, &child_, sizeof child_) == sizeof child_) return;
  close(report_);
  if (guard_ > 0) waitpid(guard_, nullptr, 0);
  throw std::runtime_error("the system refused a new process for " + command.arguments[0]);
}

Child::~Child() {
  Terminate();
  TEMP_FAILURE_RETRY(waitpid(guard_, nullptr, 0));
  close(report_);
}

std::optional<Exit> Child::Wait(Deadline deadline) {
  if (!exit_ && WaitReadable({&report_, 1}, deadline) == 0) {
    // The kernel kills the child if its guard dies.
    Exit exit;
    exit_ = read(report_, &exit, sizeof exit) == sizeof exit ? exit : Exit{.signal = SIGKILL};
  }
  return exit_;
}

void Child::Terminate() const { kill(guard_, SIGTERM); }

void Child::SetPaused(bool paused) const { kill(-child_, paused ? SIGSTOP : SIGCONT); }

std::string ShellText(const std::vector<std::string>& arguments) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-+=/.,:@").find(static_cast<char>(c)) != std::string_view::npos;
  };
  std::string text;
  for (const std::string& argument : arguments) {
    if (!text.empty()) text += ' ';
    if (!argument.empty() && std::ranges::all_of(argument, is_plain)) {
      text += argument;
      continue;
    }
    text += '\'';
    for (const char c : argument) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
    text += '\'';
  }
  return text;
}

std::string LastOutput(const std::filesystem::path& file) {
  constexpr std::streamoff kBytes = 400;
  std::ifstream in(file, std::ios::ate);
  in.seekg(std::max<std::streamoff>(0, in.tellg() - kBytes));
  std::string text;
  for (std::string word; in >> word;) text += (text.empty() ? "" : " ") + word;
  return text;
}

}  // namespace recperf::process
