#include "tools/profiling/session.h"

#include <algorithm>
#include <csignal>
#include <fstream>
#include <regex>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/user_files.h"

namespace recperf::profiling {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

constexpr std::string_view kRowSuffix = "/manual_time";

fs::path OutFile(const SessionOptions& options) { return options.scratch / "out"; }
fs::path ErrFile(const SessionOptions& options) { return options.scratch / "err"; }

// nsys keeps its own scratch files under TMPDIR, and leaves some behind.
process::Exit Run(const SessionOptions& options, const Strings& arguments) {
  process::Child child({.arguments = arguments,
                        .environment = {{"TMPDIR", options.scratch}},
                        .out = OutFile(options),
                        .err = ErrFile(options)});
  return child.Wait(process::Deadline::max()).value_or(process::Exit{.code = 1});
}

std::string Failure(std::string_view program, process::Exit exit, const SessionOptions& options) {
  return StrFormat("{} {}: {}", program, exit.Describe(), process::LastOutput(ErrFile(options)));
}

// The rest of each line that holds `marker`. nsys's progress bar may stand before it.
Strings LinesAfter(const fs::path& file, const std::string& marker) {
  Strings found;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    const size_t at = line.find(marker);
    if (at != std::string::npos) found.push_back(line.substr(at + marker.size()));
  }
  return found;
}

// nsys expands %p and the like in an output's name.
std::string OutputFlag(const fs::path& path) {
  return "--output=" + std::regex_replace(path.string(), std::regex("%"), "%%");
}

// Up to the program's name.
Strings ProfileCommand(const Nsys& nsys, const SessionOptions& options, const fs::path& report,
                       const Strings& own_flags) {
  Strings command = {nsys.program, "profile"};
  command.insert(command.end(), own_flags.begin(), own_flags.end());
  command.push_back(OutputFlag(report));
  // Sampling and context switches need rights that containers seldom have.
  for (const std::string flag : {options.gpu ? "--trace=cuda,nvtx,osrt" : "--trace=nvtx,osrt",
                                 "--sample=none", "--cpuctxsw=none", "--resolve-symbols=false"}) {
    const std::string name = flag.substr(0, flag.find('=') + 1);
    const auto replaces = [&](const std::string& given) { return given.starts_with(name); };
    if (std::ranges::none_of(options.nsys_flags, replaces)) command.push_back(flag);
  }
  command.insert(command.end(), options.nsys_flags.begin(), options.nsys_flags.end());
  return command;
}

std::ifstream Query(const Nsys& nsys, const SessionOptions& options, const fs::path& report,
                    const std::string& query) {
  // `nsys stats` has no report with payloads, or with the threads' names.
  const fs::path database = options.scratch / "capture.sqlite";
  fs::remove(database);
  process::Exit exit = Run(options, {nsys.program, "export", "--type=sqlite", "--lazy=false",
                                     "--quiet=true", "--output=" + database.string(), report});
  if (!exit.Ok()) throw std::runtime_error(Failure("nsys export", exit, options));
  exit = Run(options, {nsys.sqlite, "-init", "/dev/null", "-batch", "-list", "-noheader",
                       "-separator", "\t", database, query});
  if (!exit.Ok()) throw std::runtime_error(Failure("sqlite3", exit, options));
  return std::ifstream(OutFile(options));
}

}  // namespace

Strings ListRows(const SessionOptions& options) {
  Strings command = options.benchmark;
  command.emplace_back("--benchmark_list_tests=true");
  const process::Exit exit = Run(options, command);
  const std::string binary = fs::path(command[0]).filename();
  if (!exit.Ok()) throw InputError(Failure(binary, exit, options));
  Strings rows;
  std::ifstream in(OutFile(options));
  for (std::string line; std::getline(in, line);) {
    if (line.ends_with(kRowSuffix)) rows.push_back(line.substr(0, line.size() - kRowSuffix.size()));
  }
  if (rows.empty())
    throw InputError(binary + " lists no benchmarks; is it built on recperf's harness?");
  return rows;
}

Capture CaptureRow(const Nsys& nsys, const SessionOptions& options, const std::string& row) {
  Capture capture{.report = options.scratch / "capture.nsys-rep"};
  fs::remove(capture.report);
  // `stop` lets the benchmark run on, so that it removes its stores.
  Strings command = ProfileCommand(
      nsys, options, capture.report,
      {"--capture-range=nvtx", "--nvtx-capture=timed@recperf", "--capture-range-end=stop"});
  command.insert(command.end(), options.benchmark.begin(), options.benchmark.end());
  command.push_back(StrFormat("--benchmark_filter=^{}{}$",
                              std::regex_replace(row, std::regex(R"([.[\\()*+?{|^$])"), R"(\$&)"),
                              kRowSuffix));
  const process::Exit exit = Run(options, command);

  const Strings failed = LinesAfter(OutFile(options), "FAILED " + row + ": ");
  if (!failed.empty()) throw std::runtime_error(failed[0]);
  const Strings skipped = LinesAfter(OutFile(options), "skipped " + row + ": ");
  if (!skipped.empty()) return {.skipped = skipped[0]};
  if (!exit.Ok()) throw std::runtime_error(Failure("the run under nsys", exit, options));
  if (LinesAfter(OutFile(options), "captured " + row).empty() || !fs::exists(capture.report)) {
    throw std::runtime_error(StrFormat("nsys captured nothing: {} {}",
                                       process::LastOutput(OutFile(options)),
                                       process::LastOutput(ErrFile(options))));
  }
  capture.warnings = LinesAfter(ErrFile(options), "WARNING: ");
  return capture;
}

RangeTree ReadReport(const Nsys& nsys, const SessionOptions& options, const fs::path& report) {
  std::ifstream events = Query(nsys, options, report, EventQuery(options.gpu));
  RangeTree tree = ReadRangeTree(events);
  if (tree.empty()) throw std::runtime_error("the report holds no range of the domain recperf");
  return tree;
}

ProgramCapture CaptureProgram(const Nsys& nsys, const SessionOptions& options,
                              const Strings& command) {
  const fs::path report = options.scratch / "capture.nsys-rep";
  // The program's own temporary files are not ours to remove.
  Strings arguments = ProfileCommand(nsys, options, report,
                                     {"--env-var=TMPDIR=" + fs::temp_directory_path().string()});
  arguments.insert(arguments.end(), command.begin(), command.end());
  const process::Exit exit = *process::Child({.arguments = arguments,
                                              .environment = {{"TMPDIR", options.scratch}},
                                              .folder = UserPath(".")})
                                  .Wait(process::Deadline::max());
  if (!fs::exists(report))
    throw std::runtime_error("nsys " + exit.Describe() + ", and left no report");
  const auto is_limit = [](const std::string& flag) { return flag.starts_with("--duration"); };
  const bool cut_short =
      exit.code == 128 + SIGTERM && std::ranges::any_of(options.nsys_flags, is_limit);
  return {cut_short ? process::Exit{} : exit, report};
}

RangeTree ReadAnyReport(const Nsys& nsys, const SessionOptions& options, const fs::path& report) {
  std::ifstream events = Query(nsys, options, report, EventQuery(/*with_gpu=*/true, Domains::kAll));
  return ReadRangeTree(events);
}

}  // namespace recperf::profiling
