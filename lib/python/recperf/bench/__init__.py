"""The benchmark harness for Python. It imports neither torch nor librecperf.so.

    from recperf import bench

    @bench.benchmark("mine/step")
    def step():
        model = build()  # the set-up, which runs once
        return bench.Sides(ours=lambda: model(batch))

    bench.main()

See docs/own-benchmarks.md.
"""

from recperf.bench.program import benchmark, main
from recperf.bench.ranges import Range
from recperf.bench.sides import Side, Sides, SkipError

range = Range

__all__ = ["Side", "Sides", "SkipError", "benchmark", "main", "range"]
