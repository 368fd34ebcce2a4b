#include "lib/checkpoint/index.h"

#include <nlohmann/json.hpp>

#include "lib/core/checksum.h"
#include "lib/core/error.h"
#include "lib/core/file.h"
#include "lib/core/text.h"

namespace recperf::internal {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "recperf-checkpoint";
constexpr int64_t kVersion = 1;
constexpr int kMaxNesting = 16;
constexpr std::string_view kDataPrefix = "recperf-";
constexpr std::string_view kDataSuffix = ".safetensors";

Json ToJson(const TensorRecord& tensor) {
  Json json = {{"dtype", tensor.dtype}, {"size", tensor.size}, {"chunks", Json::array()}};
  if (tensor.may_grow) json["may_grow"] = true;
  if (tensor.listed) json["listed"] = true;
  if (tensor.keys) {
    json["keys"] = tensor.keys->keys;
    json["length_per_key"] = tensor.keys->lengths;
    json["key_dim"] = tensor.keys->key_dim;
  }
  for (const ChunkRecord& chunk : tensor.chunks) {
    json["chunks"].push_back({{"offset", chunk.box.offset},
                              {"size", chunk.box.size},
                              {"file", chunk.file},
                              {"key", chunk.key},
                              {"data_at", chunk.data_at},
                              {"checksums_at", chunk.checksums_at}});
  }
  return json;
}

// nlohmann would round a fraction and wrap a huge number.
int64_t Integer(const Json& json) {
  if (!json.is_number_integer() ||
      (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    throw InputError(Quoted(json.dump()) + " is not a 64-bit integer");
  }
  return json.get<int64_t>();
}

const Json::array_t& List(const Json& object, const char* field, size_t limit = SIZE_MAX) {
  const auto& list = object.at(field).get_ref<const Json::array_t&>();
  if (list.size() > limit) {
    throw InputError(StrFormat("'{}' has {} entries; the limit is {}", field, list.size(), limit));
  }
  return list;
}

std::vector<int64_t> Integers(const Json& object, const char* field, size_t limit = kMaxDims) {
  std::vector<int64_t> numbers;
  for (const Json& entry : List(object, field, limit)) numbers.push_back(Integer(entry));
  return numbers;
}

TensorRecord TensorFrom(const Json& json) {
  TensorRecord tensor{.dtype = json.at("dtype").get<std::string>(),
                      .size = Integers(json, "size"),
                      .may_grow = json.value("may_grow", false),
                      .listed = json.value("listed", false)};
  if (json.contains("keys")) {
    tensor.keys = {json.at("keys").get<std::vector<std::string>>(),
                   Integers(json, "length_per_key", SIZE_MAX), Integer(json.at("key_dim"))};
  }
  for (const Json& chunk : List(json, "chunks", kMaxChunksPerTensor)) {
    tensor.chunks.push_back({.box = {Integers(chunk, "offset"), Integers(chunk, "size")},
                             .file = Integer(chunk.at("file")),
                             .key = chunk.at("key").get<std::string>(),
                             .data_at = Integer(chunk.at("data_at")),
                             .checksums_at = Integer(chunk.at("checksums_at"))});
  }
  return tensor;
}

// Before parsing, because writing a value out again recurses.
void CheckNesting(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxNesting) {
      throw InputError(StrFormat("it is nested more than {} levels deep", kMaxNesting));
    }
  }
}

Index IndexFrom(std::string_view text) {
  CheckNesting(text);
  Json json = Json::parse(text);
  if (!json.is_object() || json["format"] != kFormat) {
    throw InputError("it is not the index of a recperf checkpoint");
  }
  if (const int64_t version = Integer(json.at("version")); version != kVersion) {
    throw InputError(
        StrFormat("it has version {}, and this release reads version {}", version, kVersion));
  }
  // Over the canonical text, so that reformatting the file does no harm.
  const auto checksum = json.at("xxh64").get<std::string>();
  json.erase("xxh64");
  if (checksum != HexChecksum(json.dump())) {
    throw InputError("it is damaged or was edited: its checksum does not match");
  }

  Index index{.id = json.at("id").get<std::string>(), .step = Integer(json.at("step"))};
  for (const Json& file : List(json, "files")) {
    index.files.push_back({file.at("name").get<std::string>(), Integer(file.at("bytes")),
                           Integer(file.at("header_bytes")),
                           file.at("header_xxh64").get<std::string>()});
    if (!IsDataFileName(index.files.back().name)) {
      throw InputError(Quoted(index.files.back().name) + " is not the name of a data file");
    }
  }
  for (const auto& [name, tensor] : json.at("tensors").get_ref<const Json::object_t&>()) {
    index.tensors.emplace(name, TensorFrom(tensor));
  }
  return index;
}

}  // namespace

std::string SerializeIndex(const Index& index) {
  Json json = {{"format", kFormat},  {"version", kVersion},    {"id", index.id},
               {"step", index.step}, {"files", Json::array()}, {"tensors", Json::object()}};
  for (const FileRecord& file : index.files) {
    json["files"].push_back({{"name", file.name},
                             {"bytes", file.bytes},
                             {"header_bytes", file.header_bytes},
                             {"header_xxh64", file.header_checksum}});
  }
  for (const auto& [name, tensor] : index.tensors) {
    if (tensor.chunks.size() > kMaxChunksPerTensor || tensor.size.size() > kMaxDims) {
      throw InputError(StrFormat("tensor {} is beyond the limits of {} shards and {} dimensions",
                                 Quoted(name), kMaxChunksPerTensor, kMaxDims));
    }
    json["tensors"][name] = ToJson(tensor);
  }
  std::string text;
  try {
    json["xxh64"] = HexChecksum(json.dump());
    text = json.dump() + "\n";
  } catch (const Json::type_error& error) {
    throw InputError(StrFormat("names and keys must be UTF-8: {}", error.what()));
  }
  if (std::ssize(text) > kMaxIndexBytes) {
    throw InputError(
        StrFormat("the index would have {} bytes; the limit is {}", text.size(), kMaxIndexBytes));
  }
  return text;
}

Index ParseIndex(std::string_view text, std::string_view source) {
  try {
    return IndexFrom(text);
  } catch (const Json::exception& error) {
    throw InputError(StrFormat("cannot use {}: it is damaged: {}", source, Quoted(error.what())));
  } catch (const InputError& error) {
    throw InputError(StrFormat("cannot use {}: {}", source, error.what()));
  }
}

Index ReadIndex(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kIndexName;
  const std::optional<std::string> text = ReadFileIfAny(path, kMaxIndexBytes);
  if (!text) {
    throw InputError(StrFormat("{} is not a folder with a finished checkpoint: it has no {}",
                               QuotedPath(folder), kIndexName));
  }
  return ParseIndex(*text, QuotedPath(path));
}

std::string DataFileName(std::string_view id, int64_t rank) {
  return StrFormat("{}{}-{:05}{}", kDataPrefix, id, rank, kDataSuffix);
}

bool IsDataFileName(std::string_view name) {
  if (!name.starts_with(kDataPrefix) || !name.ends_with(kDataSuffix)) return false;
  name.remove_prefix(kDataPrefix.size());
  name.remove_suffix(kDataSuffix.size());
  return name.size() <= 64 && name.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
}

}  // namespace recperf::internal
