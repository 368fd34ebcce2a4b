#include "tools/gate/ab/ab.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/gate/ab/causes.h"
#include "tools/gate/ab/ledger.h"
#include "tools/gate/ab/pair.h"
#include "tools/gate/ab/sampler.h"
#include "tools/gate/verdict/verdict.h"

namespace recperf::lockstep {
namespace {

namespace fs = std::filesystem;
using process::Clock;
using process::SecondsSince;
using verdict::Comparison;
using verdict::RowVerdict;
using verdict::Verdict;
using Greetings = std::array<Greeting, 2>;

// Kept back from the budget for ending the last pair.
constexpr double kMostReserveSeconds = 1.5;

void CheckRunnable(const Program& program) {
  const fs::path& binary = program.binary;
  std::error_code error;
  if (!fs::exists(binary, error)) throw InputError(binary.string() + " does not exist");
  if (!fs::is_regular_file(binary, error) ||
      access(binary.c_str(), program.interpreter.empty() ? X_OK : R_OK) != 0) {
    throw InputError(binary.string() + " is not a program; compare takes result files");
  }
}

bool SameFile(const fs::path& a, const fs::path& b) {
  std::error_code error;
  return fs::equivalent(a, b, error);
}

// A side that did not get as far as its first benchmark.
void RecordBadStart(const Troubles& troubles, Comparison* out) {
  for (const int side : kSides) {
    if (!troubles[side]) continue;
    const bool fault_of_new = side == kNew && troubles[side]->kind != Trouble::Kind::kOutOfTime;
    (fault_of_new ? out->failures : out->not_comparable)
        .push_back(StrFormat("at its start, {} {}", kSideNames[side], troubles[side]->text));
  }
}

// Returns nothing if `out` already tells the outcome.
std::optional<Greetings> Introduce(const Options& options, Pair* pair, Comparison* out) {
  Greetings greetings;
  try {
    greetings = pair->Greet();
  } catch (const Broken& broken) {
    RecordBadStart(broken.troubles, out);
    return std::nullopt;
  }
  for (const int side : kSides) {
    const std::optional<process::Exit>& exit = greetings[side].exit;
    const std::string binary = options.programs[side].binary;
    if (exit && !exit->Ok()) {
      const std::string end = DescribeEnd(*exit, CommandFor(options, side));
      if (side == kBase || exit->signal == 0) {
        throw InputError(StrFormat("{} ({}) {}", kSideNames[side], binary, end));
      }
      RecordBadStart({std::nullopt, Trouble{.text = end}}, out);
      return std::nullopt;
    }
    if (greetings[side].rows.empty()) {
      throw InputError(binary + (options.programs[side].interpreter.empty()
                                     ? " lists no benchmark under --benchmark_list_tests"
                                     : " lists no benchmark; does it end in bench.main()?"));
    }
  }
  return greetings;
}

void CompareBuilds(const Options& options, const Greetings& greetings, Comparison* out) {
  const auto of = [&](int side, const char* key) { return greetings[side].about.Text(key); };
  // With other arguments, one binary on both sides is what the user means.
  const bool same_arguments =
      options.programs[kBase].arguments == options.programs[kNew].arguments &&
      options.programs[kBase].interpreter == options.programs[kNew].interpreter;
  const bool same_binary = SameFile(options.programs[kBase].binary, options.programs[kNew].binary);
  if (same_binary && same_arguments) out->warnings.emplace_back("BASE and NEW are the same binary");
  if ((same_arguments || !same_binary) &&
      SameFile(of(kBase, "librecperf"), of(kNew, "librecperf"))) {
    out->warnings.push_back(StrFormat(
        "both sides load the same librecperf.so ({}), so no change in the library can show",
        of(kBase, "librecperf")));
  }
  if (options.judge_baselines && SameFile(of(kBase, "libtorch"), of(kNew, "libtorch"))) {
    out->warnings.push_back(
        StrFormat("both sides load the same libtorch ({})", of(kBase, "libtorch")));
  }
  const auto differ = [&](const char* key, std::vector<std::string>* lines) {
    if (of(kBase, key).empty() || of(kNew, key).empty() || of(kBase, key) == of(kNew, key)) return;
    lines->push_back(StrFormat("{} is {} in BASE, {} in NEW", key, of(kBase, key), of(kNew, key)));
  };
  differ("build_mode", &out->not_comparable);
  for (const char* key :
       {"libtorch_version", "python_version", "fbgemm_version", "torchrec_version"})
    differ(key, &out->notes);
}

bool CanLockstep(const Options& options, const Greetings& greetings, Comparison* out) {
  std::string without;
  for (const int side : kSides) {
    const Message& about = greetings[side].about;
    if (about.kind == "recperf" && about.Text("version") == kProtocolVersion) continue;
    without = without.empty() ? kSideNames[side] : "Each side";
  }
  if (without.empty()) return true;
  without += " lacks this version of recperf's harness";
  if (options.judge_baselines) throw InputError(without + ", so baselines cannot be judged");
  out->notes.push_back(without + ", so whole runs alternated. They resolve less than lockstep.");
  return false;
}

void Sample(bool lockstep, Sampling* sampling, Comparison* out) {
  while (Clock::now() < sampling->deadline) {
    const std::vector<Entry*> rows = sampling->ledger.NextRows(-SecondsSince(sampling->deadline));
    if (rows.empty()) return;
    try {
      lockstep ? SampleInLockstep(rows, sampling) : SampleWholeRuns(rows, sampling);
    } catch (const Broken& broken) {
      if (Clock::now() < sampling->deadline) RecordBadStart(broken.troubles, out);
      return;
    }
  }
}

enum class Answer { kSlower, kUndecided, kNoSlower };

// Not from the verdict alone, which a worse counter also makes a regression.
Answer AnswerFor(const RowVerdict& row, double threshold) {
  if (!row.interval) return Answer::kUndecided;
  if (row.interval->high <= threshold) return Answer::kNoSlower;
  return row.IsSlower(threshold) ? Answer::kSlower : Answer::kUndecided;
}

std::string Finding(Answer ours, Answer baseline, bool wrapper) {
  const char* our_name = wrapper ? "the wrapped op" : "our side";
  const char* baseline_name = wrapper ? "the plain op" : "the baseline";
  if (ours == Answer::kSlower && baseline == Answer::kSlower) {
    return StrFormat("Both {} and {} are slower", baseline_name, our_name);
  }
  if (ours == Answer::kSlower || baseline == Answer::kSlower) {
    if (baseline == Answer::kSlower) std::swap(our_name, baseline_name);
    return ours == Answer::kUndecided || baseline == Answer::kUndecided
               ? StrFormat("At least {} is slower; {} is undecided", our_name, baseline_name)
               : StrFormat("Only {} is slower", our_name);
  }
  if (ours == Answer::kUndecided || baseline == Answer::kUndecided) return "Undecided";
  return StrFormat("Neither {} nor {} is slower", baseline_name, our_name);
}

// Adds notes that say, for each benchmark whose two sides were judged, whether the plain op (the
// baseline), the wrapped op (ours) or both got slower.
void ExplainUpgrade(verdict::Comparison* comparison) {
  std::map<std::string, std::string> rows_by_finding;
  const std::vector<RowVerdict>& rows = comparison->rows;
  for (size_t i = 1; i < rows.size(); ++i) {
    const std::string name = rows[i].name.substr(0, rows[i].name.rfind('/'));
    if (rows[i].name != name + SideSuffix(name, true)) continue;
    std::string& names = rows_by_finding[Finding(AnswerFor(rows[i - 1], comparison->threshold),
                                                 AnswerFor(rows[i], comparison->threshold),
                                                 name.starts_with("wrappers/"))];
    names += (names.empty() ? "" : ", ") + name;
  }
  for (const auto& [finding, names] : rows_by_finding) {
    comparison->notes.push_back(StrFormat("{}: {}", finding, names));
  }
}

void AddAdvice(Comparison* out) {
  const auto is = [](Verdict verdict) {
    return [verdict](const verdict::RowVerdict& row) { return row.verdict == verdict; };
  };
  if (std::ranges::any_of(out->rows, is(Verdict::kInconclusive))) {
    out->notes.emplace_back(
        "A longer --budget or a narrower --benchmark_filter decides more benchmarks.");
  }
  const bool timed = std::ranges::any_of(out->rows, [](const auto& r) { return r.base_count > 0; });
  if (!timed && verdict::ExitCode(*out) == 0) {
    out->not_comparable.emplace_back("no benchmark was measured on both sides");
  }
}

}  // namespace

Comparison RunAb(const Options& options) {
  for (const Program& program : options.programs) CheckRunnable(program);
  const Clock::time_point start = Clock::now();
  const process::Deadline deadline = process::After(
      options.budget_seconds - std::min(kMostReserveSeconds, options.budget_seconds / 20));
  Comparison out{.base = options.programs[kBase].title,
                 .next = options.programs[kNew].title,
                 .threshold = options.threshold,
                 .method = "Nothing was timed."};
  auto pair =
      std::make_unique<Pair>(options, static_cast<int>(std::random_device()() % 2), deadline);
  const std::optional<Greetings> greetings = Introduce(options, pair.get(), &out);
  if (!greetings) return out;

  Ledger ledger({(*greetings)[kBase].rows, (*greetings)[kNew].rows}, options);
  CompareBuilds(options, *greetings, &out);
  if (!ledger.HasCommonRows()) {
    out.not_comparable.emplace_back("the two sides have no benchmark name in common");
    return out;
  }
  const bool lockstep = CanLockstep(options, *greetings, &out);
  // Another binary's listing may hold log lines, so there only a run shows that a benchmark exists.
  if (lockstep) ledger.SettleAbsent();
  if (!out.not_comparable.empty()) {
    out.rows = ledger.Verdicts();
    std::erase_if(out.rows, [](const auto& row) { return row.verdict == Verdict::kInconclusive; });
    options.rules.Accept(&out);
    return out;
  }

  // Baselines can take as long to set up as our side. The user's flags come later, and so win.
  Options measuring = options;
  for (Program& program : measuring.programs) {
    if (!lockstep || options.judge_baselines) break;
    program.arguments.insert(program.arguments.begin(), "--baselines=off");
  }
  Sampling sampling{measuring, ledger, deadline, SecondsSince(start)};
  const auto records = [](const Greeting& greeting) { return greeting.about.Count("ranges") > 0; };
  const bool can_record = lockstep && std::ranges::all_of(*greetings, records);
  const auto is_script = [](const Program& program) { return !program.interpreter.empty(); };
  if (can_record && std::ranges::all_of(options.programs, is_script)) {
    sampling.greeted = std::move(pair);
    sampling.records_ranges = options.find_causes;
  }
  pair.reset();
  Sample(lockstep, &sampling, &out);
  sampling.greeted.reset();
  const double seconds = SecondsSince(start);
  if (options.find_causes && !ledger.Slowdowns().empty()) {
    if (can_record) {
      FindCauses(measuring, std::max(deadline, process::After(options.budget_seconds / 2)),
                 &ledger);
    } else {
      out.notes.emplace_back("Causes are named only if both sides' harnesses can record ranges.");
    }
  }
  out.rows = ledger.Verdicts();
  if (options.judge_baselines) ExplainUpgrade(&out);
  options.rules.Accept(&out);
  AddAdvice(&out);
  out.method = StrFormat(
      "{} for {:.1f} s of a {:g} s budget, at a threshold of {:g}%; n counts fresh pairs of "
      "processes. A false alarm and a false pass each have a chance of at most {:g}% for the "
      "suite.",
      lockstep ? "Lockstep" : "Whole runs", seconds, options.budget_seconds,
      100 * options.threshold, 100 * kError);
  return out;
}

}  // namespace recperf::lockstep
