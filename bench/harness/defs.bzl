"""The rule for a benchmark binary."""

load("//tools/toolchain:defs.bzl", "recperf_binary")

def recperf_benchmark(name, deps = [], **kwargs):
    """A binary that runs the benchmark families in its `srcs` and `deps`, on librecperf.so."""
    recperf_binary(
        name = name,
        deps = deps + [Label(":main"), Label(":row")],
        dynamic_deps = [Label("//lib:recperf")],
        **kwargs
    )
