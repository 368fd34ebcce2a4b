#include "bench/harness/result_draft.h"

#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <string_view>

#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"
#include "lib/support/user_files.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

// Google Benchmark flushes its JSON after each benchmark, and indents it in a fixed way. Returns
// nothing if `draft` has no whole entry.
std::optional<std::string> ClosedAsPartial(std::string draft) {
  constexpr std::string_view kContext = "{\n  \"context\": {\n";
  constexpr std::string_view kEndOfEntry = "\n    }";
  const size_t last = draft.rfind(kEndOfEntry);
  if (!draft.starts_with(kContext) || last == std::string::npos) return std::nullopt;
  draft.resize(last + kEndOfEntry.size());
  return draft.insert(kContext.size(), "    \"partial\": \"true\",\n") + "\n  ]\n}\n";
}

fs::path FreeName(const fs::path& target) {
  fs::path name = target;
  for (int n = 1; fs::exists(name); ++n) {
    name.replace_filename(StrFormat("{}.partial{}{}", target.stem().string(),
                                    n > 1 ? StrFormat("-{}", n) : "", target.extension().string()));
  }
  return name;
}

}  // namespace

ResultDraft::ResultDraft(const fs::path& target) : target_(target) {
  if (fs::is_directory(target)) throw InputError(target.string() + " is a folder, not a file name");
  if (IsStream(target)) return;
  target_ = fs::weakly_canonical(target);
  const fs::path draft = StrFormat("{}.{}.partial", target_.string(), getpid());
  draft_.emplace(draft, [this] { Salvage(); });
  if (!std::ofstream(draft)) {
    throw InputError(StrFormat("cannot write {}: {}", target.string(), std::strerror(errno)));
  }
}

bool ResultDraft::KeepFinished() {
  if (!draft_) return false;
  const std::scoped_lock lock(mutex_);
  const auto text = ClosedAsPartial(internal::ReadFileIfAny(path(), INT64_MAX).value_or(""));
  if (!text) return false;
  if (kept_.empty()) kept_ = FreeName(target_);
  WriteFile(kept_, *text);
  return true;
}

void ResultDraft::Salvage() noexcept {
  try {
    if (KeepFinished())
      std::cerr << "\ninterrupted; the finished benchmarks are in " << kept_.string() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "\ninterrupted; the finished benchmarks are lost: " << error.what() << '\n';
  }
}

void ResultDraft::Finish() {
  if (!draft_) return;
  // Google Benchmark ignores write errors, and its files all end with a line break.
  std::ifstream written(path());
  if (written.seekg(-1, std::ios::end).get() != '\n' || fs::space(path()).available == 0) {
    throw IoError("could not write all of " + target_.string() + "; is the disk full?");
  }
  const std::scoped_lock lock(mutex_);
  internal::PublishFile(path(), target_, internal::Durability::kVisible);
  if (!kept_.empty() && kept_ != target_) fs::remove(kept_);
}

}  // namespace recperf::bench
