#include "lib/store/manifest.h"

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <utility>

#include "lib/core/checksum.h"
#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"

namespace recperf::internal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kVersion = 3;

const char* KindName(StoreKind kind) { return kind == StoreKind::kDirect ? "direct" : "rocksdb"; }

class Parser {
 public:
  explicit Parser(const fs::path& path) : path_(path), text_(ReadWholeFile(path)), in_(text_) {}

  template <class Value>
  Value Line(const std::string& key) {
    std::string found;
    Value value{};
    Require(in_ >> found >> value && found == key && in_.get() == '\n', key);
    return value;
  }

  int64_t Count(const std::string& key) {
    const auto value = Line<int64_t>(key);
    Require(value >= 0 && value < INT64_MAX, key);
    return value;
  }

  RowSizes::value_type SizeLine() {
    int64_t table = 0;
    int64_t bytes = 0;
    Require(in_ >> table >> bytes && in_.get() == '\n' && std::in_range<uint32_t>(table) &&
                bytes >= 1 && bytes <= kMostRowBytes,
            "sizes");
    return {table, bytes};
  }

  ListedFile FileLine() {
    ListedFile file;
    Require(in_ >> file.name >> file.bytes >> file.checksum && in_.get() == '\n', "files");
    // Opening a store links each of these into its working copy.
    const fs::path name = file.name;
    Require(name.is_relative() && std::ranges::count(name, "..") == 0, "files");
    return file;
  }

  void ChecksumLine() {
    const uint64_t actual = Checksum(std::string_view(text_).substr(0, in_.tellg()));
    if (Line<uint64_t>("checksum") != actual) {
      throw IoError(StrFormat("{} is damaged: its checksum is wrong", path_.string()));
    }
  }

 private:
  void Require(bool readable, const std::string& key) const {
    if (readable) return;
    throw IoError(StrFormat("{} is damaged: its '{}' line is unreadable", path_.string(), key));
  }

  const fs::path path_;
  const std::string text_;
  std::istringstream in_;
};

}  // namespace

std::string ManifestText(const Manifest& manifest) {
  const bool fits_version_2 =
      manifest.sizes.empty() && std::ranges::none_of(manifest.files, [](const ListedFile& file) {
        return fs::path(file.name).filename() == kDeadRowsFile;
      });
  std::string text = StrFormat(
      "recperf-store {}\nkind {}\nweight_bytes {}\nstate_bytes {}\nshards {}\ncommit {}\n",
      fits_version_2 ? 2 : kVersion, KindName(manifest.kind), manifest.format.weight_bytes,
      manifest.format.state_bytes, manifest.shards, manifest.commit);
  if (!fits_version_2) text += StrFormat("sizes {}\n", manifest.sizes.size());
  for (const auto& [table, bytes] : manifest.sizes) text += StrFormat("{} {}\n", table, bytes);
  text += StrFormat("files {}\n", manifest.files.size());
  for (const ListedFile& file : manifest.files) {
    text += StrFormat("{} {} {}\n", file.name, file.bytes, file.checksum);
  }
  return StrFormat("{}checksum {}\n", text, Checksum(text));
}

Manifest ReadManifest(const fs::path& path) {
  Parser parser(path);
  const int64_t version = parser.Count("recperf-store");
  if (version < 1 || version > kVersion) {
    throw InputError(
        StrFormat("the store in {} has format version {}; this recperf reads versions 1 to {}",
                  path.parent_path().string(), version, kVersion));
  }
  Manifest manifest;
  if (version > 1 && parser.Line<std::string>("kind") == KindName(StoreKind::kDirect)) {
    manifest.kind = StoreKind::kDirect;
  }
  manifest.format.weight_bytes = parser.Count("weight_bytes");
  manifest.format.state_bytes = parser.Count("state_bytes");
  manifest.shards = parser.Count("shards");
  manifest.commit = parser.Count("commit");
  if (version == 1) return manifest;
  for (int64_t left = version > 2 ? parser.Count("sizes") : 0; left > 0; --left) {
    manifest.sizes.insert(parser.SizeLine());
  }
  for (int64_t left = parser.Count("files"); left > 0; --left) {
    manifest.files.push_back(parser.FileLine());
  }
  parser.ChecksumLine();
  return manifest;
}

void RequireSameLayout(const Manifest& stored, const Manifest& wanted, const fs::path& folder) {
  const auto require = [&](const char* key, const auto& has, const auto& asked) {
    if (has == asked) return;
    throw InputError(StrFormat("the store in {} has {} {}, but is being opened with {}",
                               folder.string(), key, has, asked));
  };
  require("kind", std::string(KindName(stored.kind)), KindName(wanted.kind));
  require("weight_bytes", stored.format.weight_bytes, wanted.format.weight_bytes);
  require("state_bytes", stored.format.state_bytes, wanted.format.state_bytes);
  require("shards", stored.shards, wanted.shards);
}

}  // namespace recperf::internal
