#include "bench/input/tbe_data_config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "bench/input/record_file.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using Json = nlohmann::ordered_json;

// A value and its name for messages. FBGEMM writes null for one that is absent.
class Field {
 public:
  Field(const Json& value, std::string name) : value_(&value), name_(std::move(name)) {}

  bool given() const { return !value_->is_null(); }

  Field operator[](const char* key) const {
    static const Json kNull;
    if (given() && !value_->is_object()) Refuse("is not an object");
    return {value_->contains(key) ? value_->at(key) : kNull,
            name_.empty() ? key : name_ + "." + key};
  }

  size_t size() const {
    if (given() && !value_->is_array()) Refuse("is not a list");
    return value_->size();
  }
  // REQUIRES: index < size().
  Field At(size_t index) const { return {value_->at(index), StrFormat("{}[{}]", name_, index)}; }

  double Number(double least, double most) const {
    const double number = value_->is_number() ? value_->get<double>() : NAN;
    if (!(number >= least && number <= most))
      Refuse(StrFormat("is not a number from {} to {}", least, most));
    return number;
  }

  int64_t Count(int64_t least, int64_t most) const {
    const double number = Number(static_cast<double>(least), static_cast<double>(most));
    if (number != std::floor(number)) Refuse("is not a whole number");
    return std::llround(number);
  }

  bool IsTrue() const {
    if (given() && !value_->is_boolean()) Refuse("is neither true nor false");
    return *value_ == true;
  }

  [[noreturn]] void Refuse(const std::string& why) const {
    throw InputError(given() ? StrFormat("{} {} {}", name_, Quoted(value_->dump()), why)
                             : name_ + " is missing");
  }

 private:
  const Json* value_;
  std::string name_;
};

class Reader {
 public:
  explicit Reader(const Json& root) : root_(root, "") {
    const Field map = root_["feature_table_map"];
    const int64_t count = root_["T"].Count(1, kMostRecords);
    if (map.size() > kMostRecords) map.Refuse("is too long");
    table_of_.resize(map.given() ? map.size() : count);
    std::iota(table_of_.begin(), table_of_.end(), 0);
    for (size_t f = 0; f < map.size(); ++f) table_of_[f] = map.At(f).Count(0, kMostRecords - 1);
    if (table_of_.empty()) map.Refuse("is empty");
    model_.tables.resize(std::ranges::max(table_of_) + 1);
  }

  ModelFile Read() {
    const Field batch = root_["batch_params"]["B"];
    if (batch.given()) model_.batch_size = batch.Count(1, kMostBatchSize);
    model_.weighted = root_["weighted"].IsTrue();
    model_.mixes_dims =
        root_["mixed_dim"].IsTrue() && !root_["Ds"].given() && !root_["embedding_specs"].given();
    for (size_t f = 0; f < table_of_.size(); ++f) AddFeature(f);
    for (size_t t = 0; t < model_.tables.size(); ++t) {
      if (model_.tables[t].features.empty())
        throw InputError(StrFormat("feature_table_map has no feature for table {}", t));
    }
    AddNotes();
    return model_;
  }

 private:
  // The reporter's lists have an entry for each feature. People also write one for each table.
  Field Of(size_t feature, const Field& list, const Field& otherwise) const {
    if (!list.given()) return otherwise;
    if (list.size() == table_of_.size()) return list.At(feature);
    if (list.size() == model_.tables.size()) return list.At(table_of_[feature]);
    list.Refuse(StrFormat("has {} entries for {} features", list.size(), table_of_.size()));
  }

  static ZipfLaw LawOf(const Field& params) {
    constexpr size_t kMostHeavyHitters = 4096;
    ZipfLaw law{.alpha = params["zipf_s"].Number(1e-9, 1e3),
                .offset = params["zipf_q"].Number(1e-30, 1e18)};
    const Field heavy = params["heavy_hitters"];
    if (heavy.size() > kMostHeavyHitters) heavy.Refuse("has over 4096 entries");
    for (size_t i = 0; i < heavy.size(); ++i) law.heavy_hitters.push_back(heavy.At(i).Number(0, 1));
    // They were float32, so all of a tiny table's add up to a little over or under 1.
    if (std::reduce(law.heavy_hitters.begin(), law.heavy_hitters.end()) > 1.001)
      heavy.Refuse("add up to more than 1");
    return law;
  }

  void SetShape(size_t f, ModelFile::Table& table) const {
    Field rows = Of(f, root_["Es"], root_["E"]);
    Field dim = Of(f, root_["Ds"], root_["D"]);
    if (const Field specs = root_["embedding_specs"]; specs.given()) {
      if (specs.size() != model_.tables.size()) specs.Refuse("lacks an entry for each table");
      const Field spec = specs.At(table_of_[f]);
      if (spec.size() < 2) spec.Refuse("is not [rows, dimension]");
      rows = spec.At(0);
      dim = spec.At(1);
    }
    const auto set = [&](const Field& field, int64_t most, int64_t& value) {
      if (value > 0 && value != field.Count(1, most))
        field.Refuse("differs from that of another feature of its table");
      value = field.Count(1, most);
    };
    set(rows, kMostModelRows, table.rows);
    set(dim, kMaxDim, table.dim);
  }

  void AddFeature(size_t f) {
    ModelFile::Table& table = model_.tables[table_of_[f]];
    SetShape(f, table);
    table.name = StrFormat("table_{}", table_of_[f]);
    ModelFile::Feature& feature = table.features.emplace_back();
    const Field pooling = root_["pooling_params"];
    if (const Field bag = Of(f, pooling["Ls"], pooling["L"]); bag.given())
      feature.bag_size = bag.Number(0, kMostBagSize);
    const Field batches = root_["batch_params"];
    if (feature.bag_size && model_.batch_size) {
      const int64_t bags = Of(f, batches["Bs"], batches["B"]).Count(0, 16 * kMostBatchSize);
      batches_differ_ |= bags != *model_.batch_size;
      *feature.bag_size *= static_cast<double>(bags) / static_cast<double>(*model_.batch_size);
    }
    const Field law = Of(f, root_["indices_params_list"], root_["indices_params"]);
    if (law.given()) feature.law = LawOf(law);
  }

  void AddNotes() {
    std::vector<std::string>& notes = model_.notes;
    notes.emplace_back(
        "it is FBGEMM's TBEDataConfig, which names no optimizer or precision; see --optimizer and "
        "--weights-precision");
    if (model_.mixes_dims)
      notes.emplace_back("mixed_dim without Ds: drew dimensions as --mixed does");
    if (batches_differ_ || root_["batch_params"]["sigma_B"].given() ||
        root_["pooling_params"]["sigma_L"].given()) {
      notes.emplace_back("each feature keeps its ids per step, but in B bags of even length");
    }
  }

  const Field root_;
  std::vector<int64_t> table_of_;  // by feature
  ModelFile model_;
  bool batches_differ_ = false;
};

}  // namespace

bool IsTbeDataConfig(const Json& root) {
  return root.is_object() && root.contains("T") && (root.contains("E") || root.contains("Es"));
}

ModelFile ReadTbeDataConfig(const Json& root) { return Reader(root).Read(); }

}  // namespace recperf::bench
