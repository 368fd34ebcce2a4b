"""Turns the pinned conda environment into a C++ toolchain and a set of libraries."""

def _openmp_runtime(ctx, torch):
    # A second OpenMP runtime would mean a second thread pool, so use the one libtorch loads. GNU's
    # name comes first because it means the right one everywhere: conda points it at LLVM's.
    files = {f.basename: str(f) for f in ctx.path(torch + "/lib").readdir()}
    for stem in ["libgomp", "libomp.so"]:
        for name in sorted(files):
            if name.startswith(stem) and ".so" in name:
                return files[name]
    return "-lgomp"

def _pinned_env(ctx, name):
    """Returns the folder of the environment in pins/NAME.txt, creating it first if need be."""
    script = ctx.path(Label(":env.sh"))
    ctx.watch(script.dirname.get_child("pins", name + ".txt"))
    result = ctx.execute(
        ["bash", "-c", 'source "$0" && recperf_check_system && recperf_env "$1"', script, name],
        timeout = 3600,
    )
    if result.return_code != 0:
        fail(result.stderr)
    prefix = result.stdout.strip()
    ctx.watch(prefix + "/.complete")
    return prefix

def _recperf_env_impl(ctx):
    prefix = str(ctx.path(ctx.getenv("RECPERF_PREFIX") or _pinned_env(ctx, "build")).realpath)
    torch = ctx.getenv("LIBTORCH_ROOT") or prefix
    if not torch.startswith("/") or not ctx.path(torch + "/lib/libtorch_cpu.so").exists:
        fail("LIBTORCH_ROOT=%s is not the absolute path of a libtorch or pip's torch folder." % torch)
    torch = str(ctx.path(torch).realpath)

    # Bazel does not track files outside the workspace. The stamp is on every command line, so a
    # changed package rebuilds everything.
    packages = sorted([f.basename for f in ctx.path(prefix + "/conda-meta").readdir(watch = "yes")])
    version = ctx.path(torch + "/include/torch/csrc/api/include/torch/version.h")
    moved_version = ctx.path(torch + "/include/torch/headeronly/version.h")
    versions = [ctx.read(f, watch = "yes") for f in [version, moved_version] if f.exists]
    stamp = lambda parts: "%x" % (hash(" ".join(parts)) & 0xffffffff)

    known = ctx.execute([prefix + "/bin/nvcc", "--list-gpu-code"]).stdout.splitlines()

    gcc = ctx.path(prefix + "/lib/gcc/x86_64-conda-linux-gnu").readdir()[0]
    values = {
        "GCC_DIR": str(gcc),
        "GPUS": ["80", "90"] + [gpu for gpu in ["100", "120"] if "sm_" + gpu in known],
        "HAS_TORCH_CUDA": ctx.path(torch + "/lib/libtorch_cuda.so").exists,
        "OPENMP": _openmp_runtime(ctx, torch),
        "PREFIX": prefix,
        "PREFIX_STAMP": stamp(packages),
        "STAMP": stamp(packages + versions),
        "TORCH": torch,
    }
    ctx.file("env.bzl", "".join(["%s = %r\n" % item for item in values.items()]))
    ctx.file("empty.c", "")
    ctx.symlink(ctx.attr._refusal, "refusal.bzl")
    ctx.symlink(ctx.attr._build_file, "BUILD.bazel")

_recperf_env = repository_rule(
    implementation = _recperf_env_impl,
    attrs = {
        "_build_file": attr.label(default = Label(":env.BUILD")),
        "_refusal": attr.label(default = Label(":refusal.bzl")),
    },
)

def _recperf_tool_impl(ctx):
    program = ctx.attr.program
    ctx.file(program, '#!/bin/sh\nexec %s/bin/%s "$@"\n' % (_pinned_env(ctx, ctx.attr.pins), program))
    ctx.file("BUILD.bazel", 'exports_files(["%s"])\n' % program)

# A program that only //:dist or //:wheel needs. Bazel fetches it only then.
_recperf_tool = repository_rule(
    implementation = _recperf_tool_impl,
    attrs = {"pins": attr.string(), "program": attr.string()},
)

def _declare_repositories(_module_ctx = None):
    _recperf_env(name = "recperf_env")
    _recperf_tool(name = "recperf_patchelf", pins = "dist", program = "patchelf")
    _recperf_tool(name = "recperf_wheel", pins = "wheel", program = "wheel")

# For MODULE.bazel.
repositories = module_extension(implementation = _declare_repositories)

# buildifier: disable=unnamed-macro
def recperf_setup():
    """Declares @recperf_env and registers its toolchain. Call it once, from WORKSPACE."""
    _declare_repositories()
    native.register_toolchains("@recperf_env//:toolchain")
