"""The command line that Bazel's C++ rules would use, for rules that run a compiler themselves."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("@recperf_env//:env.bzl", "GCC_DIR", "PREFIX")

_GCC_ONLY = ("-fno-canonical-system-headers", "-include", "-Winvalid-pch")

def compile_command(ctx, copts):
    """Returns the compiler's path and its flags, without input or output.

    Args:
      ctx: context of a rule or aspect that has the `cpp` fragment and the C++ toolchain.
      copts: the target's own options.

    Returns:
      (compiler, flags)
    """
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + copts,
        use_pic = True,
    )
    action = {"action_name": ACTION_NAMES.cpp_compile, "feature_configuration": features}
    return (
        cc_common.get_tool_for_action(**action),
        cc_common.get_memory_inefficient_command_line(variables = variables, **action),
    )

def clang_flags(ctx, copts = None):
    """Those flags as clang takes them, with GCC's standard library.

    Args:
      ctx: as above.
      copts: by default those of the target that an aspect is visiting.

    Returns:
      The flags.
    """
    _, flags = compile_command(ctx, getattr(ctx.rule.attr, "copts", []) if copts == None else copts)
    return [f for f in flags if not f.startswith(_GCC_ONLY)] + [
        "--gcc-install-dir=" + GCC_DIR,
        "--sysroot=" + PREFIX + "/x86_64-conda-linux-gnu/sysroot",
    ]

def header_flags(ctx, targets):
    """What a source file needs to include the headers of these targets.

    Args:
      ctx: context of a rule or aspect.
      targets: those that are not C++ are left out.

    Returns:
      (headers, flags)
    """
    contexts = [t[CcInfo].compilation_context for t in targets if CcInfo in t]
    headers = [f for c in contexts for f in c.headers.to_list() if f.extension != "gch"]
    defines = [d for c in contexts for d in c.defines.to_list() + c.local_defines.to_list()]
    flags = ["-D" + d for d in defines] + ["-iquote.", "-iquote" + ctx.bin_dir.path]
    return headers, flags + ["-isystem" + f for c in contexts for f in c.system_includes.to_list()]
