// Looks two bags up in a table on SSD, which it keeps in the folder that its argument names.

#include <ATen/ops/tensor.h>
#include <recperf/keyed_tbe.h>
#include <recperf/ssd_tbe.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: lookup FOLDER\n";
    return 2;
  }
  recperf::SsdTbe tbe({.tables = {{.rows = 1000, .dim = 8}}},
                      {.store = {.directory = argv[1]}, .cache_rows = 100});
  const at::Tensor ids = at::tensor({7, 8, 9}, at::kLong);
  const recperf::KeyedJaggedTensor batch({"item"}, ids, /*lengths=*/at::tensor({1, 2}));
  const at::Tensor pooled = recperf::KeyedTbe(tbe, {"item"}).Forward(batch)["item"];
  std::cout << "pooled into " << pooled.sizes() << '\n';
  return pooled.sum(0).allclose(tbe.Weights(0, ids).sum(0), 0, 1e-6) ? 0 : 1;
}
