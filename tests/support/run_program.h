// Runs the tools as a user does.

#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace recperf {

inline std::string ReadText(const std::filesystem::path& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// A new folder for the running test.
inline std::filesystem::path NewFolder() {
  std::string name = ::testing::TempDir() + "XXXXXX";
  return mkdtemp(name.data());
}

struct Outcome {
  int exit_code = -1;
  std::string out;
  std::string all;  // Standard output, then standard error.
};

inline Outcome RunProgram(const std::vector<std::string>& arguments) {
  const std::filesystem::path folder = NewFolder();
  std::string command;
  for (const std::string& argument : arguments) {
    command += " '";
    for (const char c : argument) command += c == '\'' ? "'\\''" : std::string(1, c);
    command += "'";
  }
  command += " >" + (folder / "out").string() + " 2>" + (folder / "err").string();
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): quoted
  const std::string out = ReadText(folder / "out");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, out, out + ReadText(folder / "err")};
}

}  // namespace recperf
