// A stock Google Benchmark binary with made-up times. Its one argument says what is wrong with it.

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <string>

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const std::string fault = argc > 1 ? argv[1] : "";
  std::cout << "a log line from process " << getpid() << '\n';
  const auto add = [](const char* name, const std::string& what) {
    benchmark::RegisterBenchmark(name, [what](benchmark::State& state) {
      if (what == "crash") std::raise(SIGKILL);
      if (what == "hang") pause();
      if (what == "fail") state.SkipWithError("wrong output");
      while (state.KeepRunning()) state.SetIterationTime(what == "slow" ? 1.25e-3 : 1e-3);
    })->UseManualTime();
  };
  add("BM_Same", "");
  if (fault != "lost") add("BM_Odd<a*, (b|c)>/[x]{1}+?$^.\\", fault);
  benchmark::RunSpecifiedBenchmarks();
}
