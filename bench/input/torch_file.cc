// The zip format has FOLDER/data.pkl, then each storage as FOLDER/data/KEY, among small entries.
// The legacy format has five pickles (a magic number, a version, the byte order, the data, and the
// storages' keys), then each storage as its number of elements and their bytes.

#include "bench/input/torch_file.h"

#include <algorithm>

#include "bench/input/log_text.h"
#include "bench/input/pickle.h"
#include "bench/input/zip_entry.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using Kind = PickleValue::Kind;

constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr char kBigEndian[] = "it was saved on a big-endian machine";

void RequireWhole(bool condition) {
  if (!condition) throw InputError("it is damaged: a tensor's description makes no sense");
}

const PickleValue& Item(const PickleValue& value, size_t index, Kind kind) {
  RequireWhole(index < value.items.size() && value.items[index]->kind == kind);
  return *value.items[index];
}

int64_t Count(const PickleValue& value, size_t index) {
  const int64_t count = Item(value, index, Kind::kInteger).integer;
  RequireWhole(count >= 0 && count < int64_t{1} << 56);
  return count;
}

// `value` is _rebuild_tensor_v2(storage, first, shape, strides, ...), and its storage is
// ("storage", type, key, device, elements).
SavedTensor TensorOf(const PickleValue& value, int64_t& storage_bytes) {
  if (value.kind != Kind::kCall || !value.text.starts_with("torch._utils._rebuild_tensor")) {
    throw InputError("it holds other things than tensors; a trace is (indices, offsets, lengths)");
  }
  const PickleValue& storage = Item(Item(value, 0, Kind::kPersistent), 0, Kind::kSequence);
  const std::string& type = Item(storage, 1, Kind::kName).text;
  SavedTensor tensor{.element_bytes = type.ends_with(".LongStorage")  ? 8
                                      : type.ends_with(".IntStorage") ? 4
                                                                      : 0,
                     .storage = Item(storage, 2, Kind::kText).text,
                     .first = Count(value, 1)};
  if (tensor.element_bytes == 0) {
    throw InputError(
        StrFormat("it holds a tensor in a {}; a trace has int32 or int64", Quoted(type)));
  }
  const PickleValue& shape = Item(value, 2, Kind::kSequence);
  bool contiguous = true;
  for (size_t d = shape.items.size(); d-- > 0;) {
    const int64_t size = Count(shape, d);
    contiguous &= size == 1 || Count(Item(value, 3, Kind::kSequence), d) == tensor.elements;
    RequireWhole(!__builtin_mul_overflow(tensor.elements, size, &tensor.elements));
    tensor.shape.push_back(size);
  }
  std::ranges::reverse(tensor.shape);
  if (tensor.elements > 0 && !contiguous) {
    throw InputError("it holds a tensor that is not contiguous; save tensor.contiguous()");
  }
  RequireWhole(tensor.elements <= Count(storage, 4) - tensor.first);
  storage_bytes = Count(storage, 4) * tensor.element_bytes;
  return tensor;
}

}  // namespace

bool TorchFile::Recognizes(std::string_view start) {
  if (start.starts_with("PK\3\4")) return start.find("/data.pkl") != std::string_view::npos;
  return start.starts_with('\x80') && start.substr(0, 32).find(kLegacyMagic) != start.npos;
}

TorchFile::TorchFile(ByteStream& stream) : stream_(stream), zip_(ZipEntry::IsNext(stream)) {
  if (!zip_) {
    const Pickle magic(stream);
    const Pickle version(stream);
    const Pickle system(stream);
    const auto& items = system.root().items;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      if (items[i]->text == "little_endian" && items[i + 1]->integer == 0) {
        throw InputError(kBigEndian);
      }
    }
    ReadTensors();
    return;
  }
  while (ZipEntry::IsNext(stream)) {
    ZipEntry entry(stream);
    const bool found = entry.name().ends_with("/data.pkl");
    if (found) ReadTensors();
    entry.Finish();
    if (found) return;
  }
  throw InputError("it is cut off or damaged: its zip archive has no data.pkl");
}

void TorchFile::ReadTensors() {
  const Pickle pickle(stream_);
  const auto add = [this](const PickleValue& value, const std::string& name) {
    constexpr size_t kMostTensors = 64;
    if (tensors_.size() == kMostTensors) throw InputError("it holds too many tensors for a trace");
    int64_t bytes = 0;
    tensors_.push_back(TensorOf(value, bytes));
    tensors_.back().name = name;
    RequireWhole(storages_.try_emplace(tensors_.back().storage, bytes).first->second.bytes ==
                 bytes);
  };
  const PickleValue& root = pickle.root();
  if (root.kind == Kind::kDict) {
    for (size_t i = 0; i + 1 < root.items.size(); i += 2) {
      add(*root.items[i + 1], root.items[i]->text);
    }
  } else if (root.kind == Kind::kSequence) {
    for (const PickleValue* item : root.items) add(*item, "");
  } else {
    add(root, "");
  }
}

void TorchFile::Scan(const std::function<void(const std::string&)>& visit) {
  zip_ ? ScanZip(visit) : ScanLegacy(visit);
  for (const auto& [key, storage] : storages_) {
    if (storage.position < 0) throw InputError("it is damaged: the data of a tensor is missing");
  }
}

void TorchFile::PassStorage(const std::string& key,
                            const std::function<void(const std::string&)>& visit) {
  Storage& storage = storages_.at(key);
  RequireWhole(storage.position < 0);
  storage.position = stream_.position();
  visit(key);
  stream_.MoveTo(storage.position + storage.bytes);
}

void TorchFile::ScanZip(const std::function<void(const std::string&)>& visit) {
  while (ZipEntry::IsNext(stream_)) {
    ZipEntry entry(stream_);
    const std::string_view name = entry.name();
    const std::string key(name.substr(name.rfind('/') + 1));
    if (name.ends_with("/data/" + key) && storages_.contains(key)) PassStorage(key, visit);
    if (key == "byteorder" && stream_.Peek(3) == "big") throw InputError(kBigEndian);
    entry.Finish();
  }
  ZipEntry::FinishArchive(stream_);
}

void TorchFile::ScanLegacy(const std::function<void(const std::string&)>& visit) {
  const Pickle keys(stream_);
  for (const PickleValue* key : keys.root().items) {
    RequireWhole(storages_.contains(key->text));
    stream_.Take(sizeof(int64_t));
    PassStorage(key->text, visit);
  }
  // gzip compares its checksum at the end.
  if (!stream_.Peek(1).empty()) throw InputError("it is damaged: bytes follow its last tensor");
}

void TorchFile::MoveTo(const SavedTensor& tensor, int64_t element) {
  stream_.MoveTo(storages_.at(tensor.storage).position +
                 (tensor.first + element) * tensor.element_bytes);
}

}  // namespace recperf::bench
