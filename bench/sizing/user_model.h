// The flags that describe a user's own tables and ids, and the model that they give.

#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "bench/harness/family.h"
#include "bench/input/model_file.h"
#include "bench/tbe_rows/model.h"

namespace recperf::bench {

inline constexpr double kHeadlineAlpha = 1.05;

// The first of these flags that was given.
std::optional<std::string> FirstGiven(const Flags& flags, std::initializer_list<const char*> names);

class UserModel {
 public:
  void AddFlags(Flags& flags);

  // "model", "trace" or "custom"; empty if none of the flags was given.
  std::string Kind() const;

  // Reads the user's files. Throws InputError for unusable flags or files.
  ModelSpec Build(const Options& options);

  // What Build has read and assumed, for the console.
  const std::vector<std::string>& lines() const { return lines_; }

 private:
  void RefuseWith(const char* flag, std::initializer_list<const char*> others) const;
  IdKind Ids(std::optional<double> alpha) const;
  IdKind IdsOf(const ModelFile::Feature& feature, const IdKind& usual) const;
  int64_t GivenBatchSize(int64_t otherwise) const;
  Trace ReadLog();
  ModelSpec FromModelFile();
  void ChooseColumns(const ModelFile& file, bool named, ModelSpec& spec);
  void AttachLog(const ModelFile& file, ModelSpec& spec);
  void ApplyFlags(ModelSpec& spec) const;

  const Flags* flags_ = nullptr;
  std::filesystem::path model_;
  std::filesystem::path trace_;
  TraceOptions trace_options_{.max_ids = 50'000'000};
  std::vector<std::string> tables_;
  ModelShape shape_{.tables = 8, .rows = 62'500, .dim = 128, .batch_size = 512, .bag_size = 20};
  double alpha_ = kHeadlineAlpha;
  std::filesystem::path locality_;
  double reuse_ = 0;
  bool mixed_ = false;
  bool weighted_ = false;
  bool stochastic_rounding_ = true;
  std::string pooling_ = "sum";
  std::string precision_ = "float32";
  std::string optimizer_ = "rowwise_adagrad";
  std::vector<std::string> lines_;
};

}  // namespace recperf::bench
