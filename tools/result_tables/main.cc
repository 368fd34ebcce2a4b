#include <cstdlib>
#include <exception>
#include <iostream>

#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"
#include "lib/support/flags.h"
#include "lib/support/user_files.h"
#include "tools/result_tables/page.h"

namespace recperf::result_tables {
namespace {

namespace fs = std::filesystem;

// Without the carriage returns that a checkout may have.
std::string ReadText(const fs::path& path) {
  std::string text = internal::ReadWholeFile(path);
  std::erase(text, '\r');
  return text;
}

int Main(int argc, char** argv) {
  std::string machine;
  bool check = false;
  Flags flags("results_page", "Fills the tables of results/README.md from the files in results/.");
  flags.Add("--machine", &machine, "Show this folder of results/ from now on");
  flags.Add("--check", &check, "Write nothing, and exit with 1 if the page is out of date");
  flags.SetExample("--check");
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;

  const char* workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  const fs::path root = workspace == nullptr ? "." : workspace;
  const fs::path path = root / "results/README.md";
  const std::string page = ReadText(path);
  const std::string filled =
      FillPage(page, root / "results", machine, Targets(ReadText(root / "bench/targets.txt")));
  if (filled == page) {
    std::cerr << "results/README.md is up to date\n";
  } else if (check) {
    std::cerr << "results/README.md is out of date; run tools/bazel run //tools:results_page\n";
    return 1;
  } else {
    WriteFile(path, filled);
    std::cerr << "Wrote results/README.md\n";
  }
  return 0;
}

}  // namespace
}  // namespace recperf::result_tables

int main(int argc, char** argv) {
  try {
    return recperf::result_tables::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "results_page: " << recperf::Printable(error.what()) << "\n";
    return 2;
  }
}
