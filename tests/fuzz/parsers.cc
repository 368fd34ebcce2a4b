// Feeds libFuzzer's inputs to the parser that RECPERF_PARSER names. A parser may refuse an input
// with one of our two errors. Any other exception is a fault, and so is a result that breaks its
// contract.

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

#include "bench/input/model_file.h"
#include "bench/input/ratings.h"
#include "bench/input/reuse_histogram_file.h"
#include "bench/input/trace.h"
#include "lib/checkpoint/index.h"
#include "lib/core/checksum.h"
#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"
#include "lib/store/manifest.h"
#include "lib/tbe/checkpoint_text.h"
#include "lib/wrappers/boxes.h"
#include "tools/gate/results/result_file.h"

namespace recperf {
namespace {

void Require(bool holds, const char* contract) {
  if (!holds) throw std::logic_error(contract);
}

void RequirePrintable(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) Require(Printable(note) == note, "notes are printable");
}

std::filesystem::path AsFile(std::string_view bytes) {
  static const std::string kPath = StrFormat("/proc/self/fd/{}", memfd_create("input", 0));
  internal::File(kPath, O_WRONLY | O_TRUNC).Append(std::as_bytes(std::span(bytes)));
  return kPath;
}

void CheckTrace(const bench::Trace& trace) {
  RequirePrintable(trace.notes);
  for (const bench::TraceTable& table : trace.tables) {
    Require(std::ssize(table.offsets) == trace.bags + 1 && table.offsets.front() == 0 &&
                table.offsets.back() == std::ssize(table.ids) &&
                std::ranges::is_sorted(table.offsets),
            "offsets rise from 0 to the number of ids");
    Require(std::ranges::all_of(table.ids,
                                [&](int64_t id) { return id >= 0 && id < table.unique_ids; }),
            "ids are renumbered");
  }
}

void Log(std::string_view bytes) {
  const std::filesystem::path file = AsFile(bytes);
  switch (bytes.size() % 6) {
    case 0:
      return CheckTrace(bench::ReadTrace(file, {.columns = {"2"}, .bag_by = "1", .max_ids = 5}));
    case 1: {
      const bench::Ratings ratings = bench::ReadRatings(file, {});
      RequirePrintable(ratings.notes);
      return Require(ratings.users.size() == ratings.values.size() &&
                         ratings.items.size() == ratings.values.size(),
                     "each rating has a user and an item");
    }
    case 2:
      return CheckTrace(bench::ReadTrace(file, {.format = {",", /*bag_per_line=*/true}}));
    case 3:
      return CheckTrace(
          bench::ReadTrace(file, {.format = {.list_separator = " ", .header_line = 1}}));
    default:
      return CheckTrace(bench::ReadTrace(file, {}));
  }
}

void TorchTrace(std::string_view bytes) { CheckTrace(bench::ReadTrace(AsFile(bytes), {})); }

void Model(std::string_view bytes) {
  const bench::ModelFile model = bench::ReadModelFile(AsFile(bytes));
  RequirePrintable(model.notes);
  Require(!model.tables.empty(), "a model has tables");
  for (const bench::ModelFile::Table& table : model.tables) {
    Require(table.rows > 0 && table.rows <= bench::kMostModelRows && table.dim > 0 &&
                table.dim <= kMaxDim,
            "sizes are within the limits");
  }
}

void Histogram(std::string_view bytes) {
  const bench::ReuseHistogram histogram = bench::ReadReuseHistogram(AsFile(bytes));
  Require(histogram.mean_reuse >= 1 && !histogram.buckets.empty(), "ids are used at least once");
}

void Result(std::string_view bytes) {
  const results::ResultFile file = results::ParseResultFile(bytes, "input");
  Require(!file.rows.empty(), "there are benchmarks");
  for (const results::Row& row : file.rows)
    Require(ValidUtf8(row.name) == row.name, "names are UTF-8");
}

// No mutation would keep a checksum right, so the two formats that have one are given a new one.
void Manifest(std::string_view bytes) {
  const std::string_view lines = bytes.substr(0, bytes.rfind("checksum "));
  const internal::Manifest manifest = internal::ReadManifest(
      AsFile(StrFormat("{}checksum {}\n", lines, internal::Checksum(lines))));
  Require(manifest.commit < INT64_MAX, "the next commit has a number");
  for (const internal::ListedFile& file : manifest.files) {
    const std::filesystem::path name = file.name;
    Require(name.is_relative() && std::ranges::count(name, "..") == 0, "files are in the store");
  }
  const std::string text = ManifestText(manifest);
  Require(ManifestText(internal::ReadManifest(AsFile(text))) == text,
          "it is written as it was read");
}

void CheckpointIndex(std::string_view bytes) {
  std::string text(bytes);
  const bool shallow = std::ranges::count(bytes, '[') + std::ranges::count(bytes, '{') < 200;
  if (auto json = nlohmann::json::parse(shallow ? bytes : "", nullptr, false); json.is_object()) {
    json.erase("xxh64");
    json["xxh64"] = internal::HexChecksum(json.dump());
    text = json.dump();
  }
  for (const auto& [name, tensor] : internal::ParseIndex(text, "input").tensors) {
    std::vector<Box> boxes;
    boxes.reserve(tensor.chunks.size());
    for (const internal::ChunkRecord& chunk : tensor.chunks) boxes.push_back(chunk.box);
    internal::TilingFault(boxes, tensor.size);
  }
}

void TbeMetadata(std::string_view bytes) {
  static const TbeConfig kConfig = Validated({.tables = {{100, 4}}});
  const internal::Progress progress =
      internal::ProgressOfCheckpoint(std::string(bytes), kConfig, true);
  Require(progress.steps >= 0, "steps are not negative");
  for (const auto& [table, log] : progress.ages)
    Require(table == 0 && log.begin >= 0 && log.begin <= log.end, "ages are a range of a table's");
}

void QuantizedMetadata(std::string_view bytes) {
  const std::string text = QuantizedText(internal::ReadQuantizedText(std::string(bytes)));
  Require(QuantizedText(internal::ReadQuantizedText(text)) == text, "it is written as it was read");
}

}  // namespace
}  // namespace recperf

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace recperf;
  static const std::map<std::string, void (*)(std::string_view)> kParsers = {
      {"log", Log},
      {"torch_trace", TorchTrace},
      {"model", Model},
      {"histogram", Histogram},
      {"result", Result},
      {"manifest", Manifest},
      {"index", CheckpointIndex},
      {"metadata", TbeMetadata},
      {"quantized", QuantizedMetadata}};
  static const char* const kName = std::getenv("RECPERF_PARSER");
  try {
    kParsers.at(kName != nullptr ? kName : "")({data, size});
  } catch (const InputError&) {
    // A refusal.
  } catch (const IoError&) {
    // The same, of a damaged store.
  }
  return 0;
}
