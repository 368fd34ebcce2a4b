#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "lib/checkpoint/checkpoint.h"
#include "tests/lib/wrappers/test_util.h"

namespace recperf::test {

namespace fs = std::filesystem;

inline fs::path NewFolder() {
  std::string path = testing::TempDir() + "/checkpoint-XXXXXX";
  EXPECT_NE(mkdtemp(path.data()), nullptr);
  return path;
}

inline std::string ReadFile(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline void WriteFile(const fs::path& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

// In the order of their ranks.
inline std::vector<fs::path> DataFiles(const fs::path& folder) {
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == ".safetensors") files.insert(entry.path());
  }
  return {files.begin(), files.end()};
}

// Saves each state on a thread of its own, and returns each rank's error; empty means none.
inline std::vector<std::string> SaveOnRanks(const fs::path& folder,
                                            const std::vector<StateDict>& states,
                                            SaveOptions options = {}) {
  options.world_size = std::max(options.world_size, std::ssize(states));
  std::vector<std::string> errors(states.size());
  std::vector<std::jthread> threads;
  for (options.rank = 0; options.rank < std::ssize(states); ++options.rank) {
    threads.emplace_back([&, options] {
      try {
        SaveCheckpoint(folder, states[options.rank], options);
      } catch (const std::exception& error) {
        errors[options.rank] = error.what();
      }
    });
  }
  threads.clear();
  return errors;
}

// One state dict a rank, each with its part of `table` under the name "t".
inline std::vector<StateDict> RowWise(const at::Tensor& table, int64_t world) {
  const ShardingPlan plan({Sharding::kRowWise, table.size(0), table.size(1), world});
  std::vector<StateDict> states;
  states.reserve(world);
  for (int64_t rank = 0; rank < world; ++rank)
    states.push_back({{"t", Scatter(table, plan, rank)}});
  return states;
}

inline at::Tensor LoadWhole(const fs::path& folder, at::IntArrayRef size) {
  at::Tensor table = at::full(size, -1.0);
  LoadCheckpoint(folder, {{"t", table}});
  return table;
}

#define EXPECT_SAVES(...) \
  EXPECT_THAT(::recperf::test::SaveOnRanks(__VA_ARGS__), ::testing::Each(::testing::IsEmpty()))

}  // namespace recperf::test
