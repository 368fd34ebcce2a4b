#include <ATen/ATen.h>
#include <recperf/family.h>

namespace recperf::bench {

class RowNorms : public Family {
  void AddRows(const Options& /*options*/, RowList& rows) override {
    const auto set_up = [] {
      const at::Tensor table = at::randn({4096, 128});
      const auto ours = [=] { return at::linalg_vector_norm(table, 2, 1); };
      const auto baseline = [=] { return table.square().sum(1).sqrt(); };
      const auto check = [=] { Require(at::allclose(ours(), baseline()), "the norms differ"); };
      return MakeRow({.baseline = "square, sum and sqrt", .bytes = table.numel() * 4}, check, ours,
                     baseline);
    };
    rows.push_back({"mine/row_norms/typical", set_up});
  }
};

const RegisterFamily<RowNorms> kRegistered;

}  // namespace recperf::bench
