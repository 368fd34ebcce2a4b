"""The C++ and CUDA rules of this workspace. Pass `torch = True` for code that includes ATen."""

load("@recperf_env//:env.bzl", "GPUS", "PREFIX", "PREFIX_STAMP")
load("//include:defs.bzl", "is_public")

COPTS = [
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    "-Werror",
    # Calls inside librecperf.so may then be inlined, as they would be in a static build.
    "-fno-semantic-interposition",
]

# The precompiled headers need -fPIC, and another workspace may lack our --force_pic.
PIC_COPTS = ["-fPIC"] if Label(":defs.bzl").repo_name else []

# Without -fopenmp, at::parallel_for is silently serial.
TORCH_COPTS = ["-fopenmp"] + PIC_COPTS

# Unoptimised, and with GoogleTest precompiled too, a test compiles several times as fast.
TEST_COPTS = ["-O0"]
TORCH_TEST_COPTS = TORCH_COPTS + TEST_COPTS

# For .cu files that tests give to the host compiler. They read bytes through whichever type is widest.
ON_HOST_COPTS = ["-O1", "-fno-strict-aliasing"]

def _with_defaults(torch = False, copts = [], deps = [], **kwargs):
    here = native.package_relative_label(":all")
    in_tests = here.package.split("/")[0] == "tests" and here.repo_name == Label(":all").repo_name
    if torch:
        pch = Label(":torch_test_pch" if in_tests else ":torch_pch")
        deps = deps + [Label("@recperf_env//:torch")]
        own = TORCH_TEST_COPTS if in_tests else TORCH_COPTS
    else:
        pch = Label(":test_pch" if in_tests else ":standard_pch")
        own = PIC_COPTS + (TEST_COPTS if in_tests else [])

    # A precompiled header serves only the options that it was made with.
    if torch or not copts:
        copts = own + ["-include$(execpath %s)" % pch, "-Winvalid-pch"] + copts
    return dict(kwargs, copts = COPTS + copts, deps = deps + [pch])

def recperf_library(name, **kwargs):
    """A C++ library.

    Args:
      name: other workspaces see it only if //include:public.bzl has it.
      **kwargs: `torch`, and those of cc_library.
    """
    if is_public(name):
        kwargs["visibility"] = ["//visibility:public"]
        kwargs["deps"] = kwargs.get("deps", []) + [Label("//include:headers")]
    native.cc_library(name = name, linkstatic = True, **_with_defaults(**kwargs))

def recperf_simd_library(name, deps = [], **kwargs):
    """NAME.cc, which Highway includes once per SIMD target, and NAME.h."""
    recperf_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        textual_hdrs = [name + ".cc"] + kwargs.pop("textual_hdrs", []),
        # Results must not depend on where the compiler chooses to fuse.
        copts = ["-ffp-contract=off"],
        # These targets add nothing that the kernels use; AVX3, AVX2, SSE4 and SSE2 remain.
        local_defines = [
            "HWY_DISABLED_TARGETS='(HWY_AVX10_2|HWY_AVX3_SPR|HWY_AVX3_ZEN4|HWY_AVX3_DL|HWY_SSSE3)'",
        ],
        deps = deps + [Label("@recperf_env//:highway")],
        **kwargs
    )

def recperf_binary(name, **kwargs):
    native.cc_binary(name = name, **_with_defaults(**kwargs))

def recperf_test(name, srcs = None, size = "small", deps = [], **kwargs):
    """A GoogleTest and RapidCheck test; `srcs` defaults to NAME.cc."""
    native.cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        size = size,
        env = dict(kwargs.pop("env", {}), RC_PARAMS = "seed=1"),
        **_with_defaults(
            deps = deps + [Label("@recperf_env//:gtest_main"), Label("@recperf_env//:rapidcheck")],
            **kwargs
        )
    )

def recperf_gpu_test(name, **kwargs):
    """A test for real GPUs. List it in //:dist too, so that GPU hosts without Bazel can run it."""
    recperf_test(
        name = name,
        # The result depends on the machine's GPUs, so it is never taken from a cache.
        tags = ["external"],
        visibility = [Label("//:__pkg__")],
        **kwargs
    )

# bench/cuda/Makefile has the same options.
_NVCC = " ".join([
    PREFIX + "/bin/nvcc -ccbin " + PREFIX + "/bin/x86_64-conda-linux-gnu-g++",
    "-std=c++20 -O2 -DNDEBUG -DRECPERF_ENV=" + PREFIX_STAMP,
    # Results must not depend on where the compiler chooses to fuse.
    "-fmad=false",
    "-Werror all-warnings -Xptxas -warn-spills -Xcompiler -fPIC,-Wall,-Wextra,-Werror",
    "-Xfatbin -compress-all -gencode arch=compute_90,code=compute_90",
] + ["-gencode arch=compute_%s,code=sm_%s" % (gpu, gpu) for gpu in GPUS])

def _cuda_objects_impl(ctx):
    headers = [f for f in ctx.attr.headers[CcInfo].compilation_context.headers.to_list() if f.is_source]
    nvcc = _NVCC.replace(" -Xptxas -warn-spills", "") if ctx.attr.may_spill else _NVCC
    outputs = []
    for source in ctx.files.sources:
        output = ctx.actions.declare_file(source.basename + ".pic.o")
        ctx.actions.run_shell(
            command = "%s -I. -I./%s -c %s -o %s" %
                      (nvcc, ctx.label.workspace_root, source.path, output.path),
            inputs = [source] + [f for f in headers if f.extension != "cu"],
            outputs = [output],
            mnemonic = "CudaCompile",
            progress_message = "Compiling %s with nvcc" % source.short_path,
            use_default_shell_env = True,
        )
        outputs.append(output)
    return [DefaultInfo(files = depset(outputs))]

_cuda_objects = rule(
    implementation = _cuda_objects_impl,
    attrs = {
        "headers": attr.label(providers = [CcInfo]),
        "may_spill": attr.bool(),
        "sources": attr.label_list(allow_files = [".cu"]),
    },
)

# No option of a build reaches nvcc, so the sanitizers' builds can share its slow work.
_built_once = rule(
    implementation = lambda ctx: [DefaultInfo(files = depset(ctx.files.target))],
    attrs = {"target": attr.label(cfg = "exec")},
)

def recperf_cuda_library(name, srcs, hdrs, deps = [], may_spill = False, **kwargs):
    """Compiles .cu files with nvcc. Keep ATen out of them: that costs 16 s more for each.

    Args:
      name: NAME_source lets a host compiler include the files, and NAME_objects is nvcc's output.
      srcs: the .cu files.
      hdrs: as in cc_library.
      deps: as in cc_library.
      may_spill: without it, a kernel that spills registers on any GPU is an error.
      **kwargs: as in cc_library.
    """
    native.cc_library(name = name + "_source", hdrs = hdrs, textual_hdrs = srcs, deps = deps)
    _cuda_objects(name = name + "_nvcc", sources = srcs, headers = name + "_source", may_spill = may_spill, tags = ["manual"])
    _built_once(name = name + "_objects", target = name + "_nvcc")
    native.cc_library(
        name = name,
        srcs = [name + "_objects"],
        hdrs = hdrs,
        deps = deps + [Label("@recperf_env//:cudart")],
        linkstatic = True,
        **kwargs
    )
