#include <ATen/ops/cat.h>
#include <ATen/ops/randn.h>
#include <recperf/gather.h>

#include <iostream>
#include <vector>

int main() {
  const std::vector<at::Tensor> pooled = {at::randn({4, 8}), at::randn({4, 16})};
  const at::Tensor merged = recperf::MergePooledEmbeddings(pooled, 4, at::kCPU);
  std::cout << "merged into " << merged.sizes() << '\n';
  return merged.equal(at::cat(pooled, 1)) ? 0 : 1;
}
