"""What programs outside this workspace may use.

The short include paths, the archive's headers, Bazel's visibility and the table in docs/install.md
all follow from this file.
"""

# Each header is also <recperf/NAME.h>. With it: the target to depend on, and what it holds.
LIBRARY_HEADERS = {
    "lib/checkpoint/checkpoint.h": ("//lib/checkpoint", "saving and loading [checkpoints](wrappers.md)"),
    "lib/core/error.h": ("//lib/core:error", "`InputError` and `IoError`"),
    "lib/core/nvtx.h": ("//lib/core:nvtx", "[ranges](profiling.md) for a profiler"),
    "lib/core/version.h": ("//lib/core:version", "recperf's version"),
    "lib/gather/distributed.h": ("//lib/gather:distributed", "the gather ops across processes"),
    "lib/gather/gather.h": ("//lib/gather", "[`all_to_one`, merge, sum and permute](gather.md)"),
    "lib/gather/gather_plan.h": ("//lib/gather", "reusable plans for the gather ops"),
    "lib/store/row_store.h": ("//lib/store", "rows on disk, without libtorch"),
    "lib/tbe/config.h": ("//lib/tbe:config", "a TBE's settings"),
    "lib/tbe/dense_tbe.h": ("//lib/tbe", "the TBE in memory"),
    "lib/tbe/keyed_tbe.h": ("//lib/tbe:keyed_tbe", "lookup by feature name"),
    "lib/tbe/names.h": ("//lib/tbe:config", "the names of the settings' choices"),
    "lib/tbe/quantized_tbe.h": ("//lib/tbe", "[quantised tables](serving.md)"),
    "lib/tbe/ssd_tbe.h": ("//lib/tbe", "the TBE on SSD"),
    "lib/tbe/tbe.h": ("//lib/tbe", "what [the two TBEs](tbe.md) share"),
    "lib/wrappers/backend_tensor.h": ("//lib/wrappers", "views of tables on SSD"),
    "lib/wrappers/box.h": ("//lib/wrappers", "a shard's place in a tensor"),
    "lib/wrappers/key_layout.h": ("//lib/wrappers", "keys and their lengths"),
    "lib/wrappers/keyed_jagged_tensor.h": ("//lib/wrappers", "`KeyedJaggedTensor`"),
    "lib/wrappers/keyed_tensor.h": ("//lib/wrappers", "[`KeyedTensor`](wrappers.md)"),
    "lib/wrappers/local_shards_wrapper.h": ("//lib/wrappers", "`LocalShardsWrapper`"),
    "lib/wrappers/regroup.h": ("//lib/wrappers", "regrouping keyed tensors"),
    "lib/wrappers/sharded_tensor.h": ("//lib/wrappers", "`ShardedTensor`"),
    "lib/wrappers/sharding_plan.h": ("//lib/wrappers", "sharding plans"),
}

# The same for a benchmark of one's own. They need Bazel, so the archive lacks them.
HARNESS_HEADERS = {
    "bench/harness/family.h": ("//bench/harness:row", "[a family of benchmarks](own-benchmarks.md)"),
    "bench/harness/gpu_row.h": ("//bench/harness:gpu_row", "timing on a GPU"),
    "bench/harness/row.h": ("//bench/harness:row", "one benchmark"),
    "bench/harness/setting_text.h": ("//bench/harness:setting_text", "a workload's settings, for result files"),
    "bench/harness/tuned_baseline.h": ("//bench/harness:tuned_baseline", "picking the fastest baseline"),
    "lib/support/flags.h": ("//bench/harness:row", "a family's flags"),
}

# The rest keeps programs working that were written against a release. Add nothing new to it.

RELEASED_TARGETS = [
    "//bench/harness:libtorch",
    "//bench/harness:machine",
    "//bench/harness:main",
    "//bench/harness:memory_ceilings",
    "//bench/harness:pairing",
    "//bench/harness:raw_disk",
    "//bench/harness:table",
    "//bench/harness:usage",
    "//lib/core:huge_pages",
    "//lib/wrappers:checkpoint",
]

# A released archive had them, and no public header includes them.
RELEASED_HEADERS = [
    "lib/tbe/row_source.h",
    "lib/wrappers/checkpoint.h",
]

MOVED_TARGETS = {
    "//bench/harness:scratch": "//lib/support:scratch_folder",
    "//lib/core:cuda_stream": "//lib/launch:cuda_stream",
    "//lib/core:runtime_info": "//lib/launch:runtime_info",
    "//lib/core:spread": "//lib/launch:spread",
    "//lib/gather:carve": "//lib/copy:carve",
    "//lib/gather:copy_plan": "//lib/copy:copy_plan",
    "//lib/gather:copy_planner": "//lib/copy:copy_planner",
    "//lib/gather:schedule": "//lib/copy:schedule",
}

MOVED_HEADERS = {
    "bench/harness/scratch.h": "lib/support/scratch_folder.h",
    "lib/core/cuda_stream.h": "lib/launch/cuda_stream.h",
    "lib/core/runtime_info.h": "lib/launch/runtime_info.h",
    "lib/core/spread.h": "lib/launch/spread.h",
    "lib/gather/carve.h": "lib/copy/carve.h",
    "lib/gather/copy_plan.h": "lib/copy/copy_plan.h",
    "lib/gather/copy_planner.h": "lib/copy/copy_planner.h",
    "lib/gather/schedule.h": "lib/copy/schedule.h",
    "lib/gather/transfer.h": "lib/copy/transfer.h",
    "tools/common/flags.h": "lib/support/flags.h",
}

# Of a moved header: the names that it had in recperf::bench.
MOVED_NAMES = {"bench/harness/scratch.h": ["ScopedPath", "ScratchFolder"]}
