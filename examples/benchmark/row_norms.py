"""A benchmark in Python: tools/python examples/benchmark/row_norms.py"""

import torch

from recperf import bench


@bench.benchmark("mine/row_norms/typical")
def row_norms() -> bench.Sides:
    table = torch.randn(4096, 128)

    def vector_norm() -> torch.Tensor:
        return torch.linalg.vector_norm(table, dim=1)

    def square_sum_sqrt() -> torch.Tensor:
        return table.square().sum(1).sqrt()

    return bench.Sides(
        ours=vector_norm,
        baseline=square_sum_sqrt,
        check=lambda: torch.allclose(vector_norm(), square_sum_sqrt()),
        bytes=table.nbytes,
    )


bench.main()
