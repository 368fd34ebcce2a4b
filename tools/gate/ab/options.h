#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tools/gate/verdict/row_rules.h"

namespace recperf::lockstep {

// Arrays of two are indexed by side.
inline constexpr int kBase = 0;
inline constexpr int kNew = 1;
inline constexpr std::array<int, 2> kSides = {kBase, kNew};
inline constexpr std::array<const char*, 2> kSideNames = {"BASE", "NEW"};

struct Program {
  std::filesystem::path binary;
  std::string title;  // For people.
  std::vector<std::string> arguments;
  std::filesystem::path interpreter;  // If `binary` is a script.
  std::map<std::string, std::string> environment;
};

struct Options {
  std::array<Program, 2> programs;
  double threshold = 0.05;  // The slowdown that matters, as a fraction.
  verdict::RowRules rules;
  double budget_seconds = 60;
  // A child hangs once it takes this much longer than 20 times the benchmark's slowest answer so
  // far.
  double hang_seconds = 10;
  bool judge_baselines = false;  // Also judge each benchmark's baseline side.
  bool find_causes = true;
  std::filesystem::path scratch;  // An existing folder for the children's output.
};

}  // namespace recperf::lockstep
