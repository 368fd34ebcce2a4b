#include "tools/gate/ab/python_script.h"

#include <cstdlib>
#include <fstream>
#include <ranges>

#include "lib/core/error.h"
#include "lib/core/range_log.h"
#include "lib/core/text.h"
#include "lib/support/shipped_files.h"
#include "lib/support/user_files.h"

namespace recperf::lockstep {
namespace {

namespace fs = std::filesystem;

// The first entry of sys.path stands for the current folder, which a script does not search.
constexpr char kProbe[] = R"(
import sys
if sys.version_info < (3, 10): sys.exit("recperf.bench needs Python 3.10 or later")
import importlib.util, os
sys.path = [folder for folder in sys.path if folder]
found = importlib.util.find_spec("recperf")
print("\nrecperf", bool(found and found.origin))
for folder in sys.path: print("path", os.path.realpath(folder))
)";

fs::path PythonOf(const std::string& typed) {
  const char* own = std::getenv("RECPERF_PYTHON");
  if (typed.empty()) return own != nullptr ? fs::path(own) : UserProgram("python3");
  return fs::is_directory(UserPath(typed)) ? UserPath(typed) / "bin/python" : UserProgram(typed);
}

void PutFirstOnPath(const fs::path& folder, Program& program) {
  if (folder.string().find(':') != std::string::npos)
    throw InputError(StrFormat("PYTHONPATH cannot hold {}, which has a colon", QuotedPath(folder)));
  const char* inherited = std::getenv("PYTHONPATH");
  std::string& path =
      program.environment.try_emplace("PYTHONPATH", inherited != nullptr ? inherited : "")
          .first->second;
  path = folder.string() + (path.empty() ? "" : ":") + path;
}

// Empty unless `path` is `top` or lies in it.
fs::path Below(const fs::path& top, const fs::path& path) {
  fs::path relative = path.lexically_relative(top);
  return relative.empty() || *relative.begin() == ".." ? fs::path() : relative;
}

}  // namespace

Interpreter::Interpreter(const std::string& typed, const fs::path& scratch)
    : python_(PythonOf(typed)) {
  const process::Command probe{.arguments = {python_, "-c", kProbe},
                               .folder = UserPath("."),
                               .out = scratch / "python.out",
                               .err = scratch / "python.err"};
  const std::optional<process::Exit> exit = process::Child(probe).Wait(process::Deadline::max());
  std::ifstream out(probe.out);
  for (std::string line; std::getline(out, line);) {
    has_recperf_ |= line == "recperf True";
    if (line.starts_with("path ")) search_path_.emplace_back(line.substr(line.find(' ') + 1));
  }
  if (!exit->Ok() || search_path_.empty()) {
    throw InputError(StrFormat("{} does not run as Python: {}", QuotedPath(python_),
                               process::LastOutput(probe.err)));
  }
}

Program Interpreter::Running(const fs::path& script) const {
  Program program{.binary = script,
                  .title = StrFormat("{} in {}", script.string(), python_.string()),
                  .interpreter = python_};
  // In Python each of the library's ranges already asks for a profiler, which costs more than this.
  program.environment[internal::kRecordRangesVariable] = "1";
  if (!has_recperf_) PutFirstOnPath(ShippedPython("lib/python"), program);
  return program;
}

Program Interpreter::RunningAt(const fs::path& script, const Repository& repository,
                               const Commit& commit, int slot) const {
  const fs::path relative = Below(repository.top(), fs::canonical(script));
  const fs::path checkout = repository.CheckOut(commit, slot);
  const bool lacks_script = !fs::exists(checkout / relative);
  if (lacks_script) {
    fs::create_directories((checkout / relative).parent_path());
    fs::copy_file(script, checkout / relative);
  }
  Program program = Running(checkout / relative);
  program.title = StrFormat("{}{} at {} in {}", lacks_script ? "today's " : "", relative.string(),
                            commit.Title(), python_.string());
  // PYTHONPATH or an editable install would lead both sides to the work tree's code.
  for (const fs::path& folder : std::views::reverse(search_path_)) {
    const fs::path below = Below(repository.top(), folder);
    if (!below.empty() && fs::exists(checkout / below)) PutFirstOnPath(checkout / below, program);
  }
  // recperf.bench catches the other ways to get there.
  program.environment["RECPERF_WORK_TREE"] = repository.top();
  program.environment["RECPERF_CHECKOUT"] = checkout;
  // A slot's next commit could meet this one's bytecode within the same second.
  program.environment["PYTHONDONTWRITEBYTECODE"] = "1";
  return program;
}

}  // namespace recperf::lockstep
