#include "tools/gate/ab/bisect.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <optional>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "tools/gate/ab/ab.h"
#include "tools/gate/verdict/row_rules.h"

namespace recperf::lockstep {
namespace {

using verdict::Comparison;
using verdict::RowVerdict;
using verdict::Verdict;

std::string Percent(double fraction) { return StrFormat("{:+.1f}%", 100 * fraction); }

class Search {
 public:
  Search(Options options, const Repository& repository, std::vector<Commit> commits,
         const BuildCommit& build)
      : options_(std::move(options)),
        repository_(repository),
        commits_(std::move(commits)),
        build_(build),
        bad_(commits_.size() - 1),
        unusable_(commits_.size()) {}

  Comparison Run() {
    options_.find_causes = false;
    Comparison whole = Compare(0, bad_);
    whole.bisection.emplace();
    if (!Focus(whole)) {
      whole.notes.emplace_back(
          "Bisection: BAD is not clearly slower than GOOD, so any change is too small to place.");
      return whole;
    }
    while (const std::optional<size_t> middle = Middle()) Try(*middle);
    options_.find_causes = true;
    Comparison step = Compare(good_, bad_);
    Conclude(&step);
    return step;
  }

 private:
  Comparison Compare(size_t base, size_t next) {
    for (const auto& [side, index] : {std::pair(kBase, base), std::pair(kNew, next)}) {
      if (built_[side] == index) continue;
      built_[side].reset();
      options_.programs[side] = build_(commits_[index], side);
      built_[side] = index;
    }
    return RunAb(options_);
  }

  // Follows the benchmark that slowed most, or else one with a worse counter.
  bool Focus(const Comparison& whole) {
    const RowVerdict* worst = nullptr;
    for (const RowVerdict& row : whole.rows) {
      if (row.verdict == Verdict::kRegression && (worst == nullptr || row.change > worst->change))
        worst = &row;
    }
    if (worst == nullptr) return false;
    name_ = worst->name;
    total_ = worst->change.value_or(0);
    by_time_ = worst->IsSlower(options_.threshold);
    // A change that barely passes the threshold would leave each step undecided.
    if (by_time_) options_.threshold = std::min(options_.threshold, std::sqrt(1 + total_) - 1);
    const std::string listed = options_.judge_baselines ? name_.substr(0, name_.rfind('/')) : name_;
    options_.rules.filter = verdict::FilterForName(listed);
    std::cerr << StrFormat("ab: following {} ({}) through {} commits\n", Printable(name_),
                           Percent(total_), commits_.size() - 1);
    return true;
  }

  // The usable commit that is nearest to halfway.
  std::optional<size_t> Middle() const {
    std::optional<size_t> best;
    const auto distance = [this](size_t i) { return std::max(i - good_, bad_ - i); };
    for (size_t i = good_ + 1; i < bad_; ++i) {
      if (!unusable_[i] && (!best || distance(i) < distance(*best))) best = i;
    }
    return best;
  }

  const RowVerdict* Followed(const Comparison& comparison) const {
    const auto row = std::ranges::find(comparison.rows, name_, &RowVerdict::name);
    return row != comparison.rows.end() && row->change ? &*row : nullptr;
  }

  bool HasWorseCounter(const RowVerdict& row) const {
    return !by_time_ && std::ranges::any_of(row.counters, &verdict::CounterChange::worse);
  }

  void Try(size_t index) {
    std::string outcome;
    try {
      const Comparison comparison = Compare(0, index);
      const RowVerdict* row = Followed(comparison);
      if (row == nullptr) throw InputError("the benchmark gave no time");
      // An undecided step goes by its estimate. The last comparison shows if that was wrong.
      const bool slower = by_time_ ? *row->change > options_.threshold : HasWorseCounter(*row);
      (slower ? bad_ : good_) = index;
      outcome = Percent(*row->change) + (slower ? ", bad" : ", good");
    } catch (const InputError& error) {
      unusable_[index] = true;
      outcome = StrFormat("passed over: {}", error.what());
    }
    steps_.push_back(StrFormat("{} against GOOD: {}", commits_[index].Title(), outcome));
    std::cerr << "ab: " << Printable(steps_.back()) << '\n';
  }

  void Conclude(Comparison* step) const {
    verdict::Bisection& found = step->bisection.emplace();
    step->notes.insert(step->notes.end(), steps_.begin(), steps_.end());
    const RowVerdict* row = Followed(*step);
    const Commit& last = commits_[bad_];
    const bool placed =
        row != nullptr && (by_time_ ? row->IsSlower(options_.threshold) : HasWorseCounter(*row));
    if (!placed) {
      found.placed = false;
      step->notes.push_back(StrFormat(
          "Bisection: the change is too gradual or too small to place. {} is {} from GOOD to BAD, "
          "and passes {} near {}, whose own change is {}. A larger step may come after it.",
          name_, Percent(total_), Percent(options_.threshold), last.Title(),
          row != nullptr ? Percent(*row->change) : "unknown"));
      return;
    }
    for (size_t i = good_ + 1; i <= bad_; ++i) found.commits.push_back(commits_[i].hash);
    std::string note = "Bisection: the first slower commit is " + last.Title();
    if (bad_ > good_ + 1)
      note +=
          StrFormat(", or one of the {} before it that could not be measured", bad_ - good_ - 1);
    if (by_time_)
      note += StrFormat(". It makes {} of the {} from GOOD to BAD", Percent(*row->change),
                        Percent(total_));
    if (repository_.IsMerge(last)) note += ". It is a merge, whose branch you can bisect in turn";
    step->notes.push_back(note + ".");
  }

  Options options_;
  const Repository& repository_;
  const std::vector<Commit> commits_;  // from GOOD to BAD
  const BuildCommit& build_;
  std::array<std::optional<size_t>, 2> built_;
  size_t good_ = 0;
  size_t bad_;
  std::vector<bool> unusable_;

  std::string name_;
  double total_ = 0;
  bool by_time_ = true;
  std::vector<std::string> steps_;
};

}  // namespace

Comparison Bisect(const Options& options, const Repository& repository, const Commit& good,
                  const Commit& bad, const BuildCommit& build) {
  std::vector<Commit> commits = repository.Between(good, bad);
  commits.insert(commits.begin(), good);
  return Search(options, repository, std::move(commits), build).Run();
}

}  // namespace recperf::lockstep
