// A family is a set of benchmarks with its own flags. A benchmark binary runs the families linked
// into it:
//
//   class MyFamily : public Family {
//     void AddRows(const Options& options, RowList& rows) override {
//       rows.push_back({"mine/op/case", [] { return MakeRow(...); }});
//     }
//   };
//   const RegisterFamily<MyFamily> kRegistered;

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "bench/harness/row.h"
#include "lib/support/flags.h"

namespace recperf::bench {

// The flags that every benchmark binary takes.
struct Options {
  bool full = false;  // --preset=full
  int gpu = -1;       // --device=cuda:N; -1 for the CPU
  int64_t threads = 1;
  uint64_t seed = 1;
  bool baselines = true;  // if false, only our side runs, and a set-up may leave the others out
};

// An estimate of the most bytes that a benchmark takes at once; 0 if there is none.
struct Needs {
  int64_t memory = 0;
  int64_t disk = 0;
};

struct RowSpec {
  // family/op/case[/param:value...]. The harness appends "/threads:N" if N is not 1 or the
  // benchmark sets `threads`, and then "/manual_time".
  std::string name;
  std::function<std::unique_ptr<Row>()> set_up;
  int64_t threads = 0;     // 0 follows --threads
  bool on_gpu = false;     // benchmarks without it are skipped under --device=cuda
  Needs needs;             // for --dry-run
  bool uses_disk = false;  // then times from different disks are not compared
};

using RowList = std::vector<RowSpec>;

// What a run says about itself.
struct Description {
  std::map<std::string, std::string> context;  // for result files
  std::vector<std::string> lines;              // for the console
  std::vector<std::string> warnings;
  // The settings that change the work of a benchmark but not its name. Results that differ in one
  // are not compared. setting_text.h makes values of lists and of files' content.
  std::map<std::string, std::string> workload;
};

class Family {
 public:
  virtual ~Family() = default;
  // `flags` lives as long as the program.
  virtual void AddFlags(Flags& /*flags*/) {}
  // Must be quick. Throws InputError for unusable flags.
  virtual void AddRows(const Options& options, RowList& rows) = 0;
  // Called after AddRows.
  virtual void Describe(Description& /*description*/) {}
  // Text that ends a run, or a dry run.
  virtual std::string Summary() { return ""; }
};

// By rank, which orders the families of one binary.
std::multimap<int, std::unique_ptr<Family>>& Families();

template <class F>
struct RegisterFamily {
  explicit RegisterFamily(int rank = 100) { Families().emplace(rank, std::make_unique<F>()); }
};

// The benchmarks of all families under their full names, less "/manual_time", and with `threads`
// set.
RowList CollectRows(const Options& options);

// The benchmarks that a --benchmark_filter selects. Throws InputError for a bad or fruitless one.
RowList SelectRows(const RowList& rows, const std::string& filter);

// Sets a benchmark up and checks it, with libtorch's threads and seed set for it. Throws SkipRow,
// or whatever made it fail.
std::unique_ptr<Row> OpenRow(const RowSpec& spec, const Options& options);

}  // namespace recperf::bench
