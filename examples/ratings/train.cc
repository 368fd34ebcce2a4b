// Factorises a ratings log with its embeddings on SSD: trains, checkpoints, reopens and goes on.
// A dense TBE trains beside it, and must give the same loss to the last bit.
//
//   tools/bazel run //examples/ratings:train -- ratings.csv

#include <ATen/ATen.h>

#include <format>
#include <iostream>
#include <vector>

#include "bench/input/ratings.h"
#include "lib/core/error.h"
#include "lib/support/flags.h"
#include "lib/support/scratch_folder.h"
#include "lib/tbe/dense_tbe.h"
#include "lib/tbe/keyed_tbe.h"
#include "lib/tbe/ssd_tbe.h"

namespace recperf {
namespace {

constexpr int64_t kDim = 16;  // a bias, then the factors
constexpr int64_t kBatchSize = 1024;

struct Batch {
  KeyedJaggedTensor ids;
  at::Tensor ratings;
};

// Shuffled, with the ratings centred on 0. Each bag holds one id.
std::vector<Batch> MakeBatches(const bench::Ratings& log) {
  const at::Tensor ids = at::stack({at::tensor(log.users), at::tensor(log.items)});
  const at::Tensor ratings = at::tensor(log.values).sub(at::tensor(log.values).mean());
  at::manual_seed(1);
  std::vector<Batch> batches;
  for (const at::Tensor& lines : at::randperm(ratings.numel()).split(kBatchSize)) {
    const at::Tensor values = ids.index_select(1, lines).flatten();
    batches.push_back({KeyedJaggedTensor({"user", "item"}, values, at::ones_like(values)),
                       ratings.index_select(0, lines)});
  }
  return batches;
}

// Returns the mean squared error.
double TrainOneEpoch(Tbe& tbe, const std::vector<Batch>& batches) {
  KeyedTbe embeddings(tbe, {"user", "item"});
  double error = 0;
  int64_t count = 0;
  embeddings.Prefetch(batches[0].ids);
  for (size_t i = 0; i < batches.size(); ++i) {
    if (i + 1 < batches.size()) embeddings.Prefetch(batches[i + 1].ids);
    const KeyedTensor pooled = embeddings.Lookup(batches[i].ids);
    const at::Tensor user = pooled["user"];
    const at::Tensor item = pooled["item"];
    const at::Tensor biases = user.select(1, 0) + item.select(1, 0);
    const at::Tensor predicted = biases + (user * item).slice(1, 1).sum(1);
    const at::Tensor loss = (predicted - batches[i].ratings).square().sum();
    loss.backward();  // also updates the rows
    error += loss.item<double>();
    count += predicted.numel();
  }
  return error / static_cast<double>(count);
}

int Main(int argc, char** argv) {
  std::filesystem::path file;
  std::filesystem::path ssd_dir = std::filesystem::temp_directory_path();
  std::vector<std::string> columns;
  int64_t epochs = 3;
  Flags flags("train", "Trains on a ratings log, with the embeddings on SSD.");
  flags.Add("file", &file, "The log").Required();
  flags.Add("--columns", &columns, "USER,ITEM,RATING, by name or number").CommaSeparated();
  flags.Add("--epochs", &epochs, "Before the checkpoint, and again after it").InRange(1, 10000);
  flags.Add("--ssd-dir", &ssd_dir, "Where the store is kept during the run");
  flags.SetExample("ratings.csv");
  if (const auto exit_code = flags.Parse(argc, argv)) return *exit_code;

  const bench::Ratings log = bench::ReadRatings(file, columns);
  for (const std::string& note : log.notes) std::cerr << "note: " << note << '\n';
  std::cout << std::format("{} ratings by {} users of {} items\n", log.values.size(),
                           log.unique_users, log.unique_items);
  const std::vector<Batch> batches = MakeBatches(log);

  const TbeConfig config{
      .tables = {{.rows = log.unique_users, .dim = kDim}, {.rows = log.unique_items, .dim = kDim}},
      .optimizer = {.learning_rate = 0.05F}};
  const ScratchFolder folder(ssd_dir);
  const SsdConfig ssd{.store = {.directory = folder.path() / "store"},
                      .cache_rows = (log.unique_users + log.unique_items) / 10 + 1,
                      .enable_optimizer_offloading = true};
  DenseTbe dense(config);
  int64_t epoch = 0;
  for (const char* action : {"created", "reopened"}) {
    SsdTbe tbe(config, ssd);
    std::cout << std::format("{} the store at step {}\n", action, tbe.steps());
    for (int64_t i = 0; i < epochs; ++i) {
      const double loss = TrainOneEpoch(tbe, batches);
      const double dense_loss = TrainOneEpoch(dense, batches);
      std::cout << std::format("epoch {}  loss {:.6f}  dense {:.6f}\n", ++epoch, loss, dense_loss);
      if (loss != dense_loss) throw std::runtime_error("the two losses differ");
    }
    tbe.Checkpoint();
  }
  return 0;
}

}  // namespace
}  // namespace recperf

int main(int argc, char** argv) {
  try {
    return recperf::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "train: " << error.what() << '\n';
    return dynamic_cast<const recperf::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
