"""A GCC precompiled header. It cuts the compile time of a file that uses ATen from 14 s to 3 s."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load(":compile_flags.bzl", "compile_command")

def _precompiled_header_impl(ctx):
    # GCC looks for NAME.gch beside NAME, so both go to the output tree.
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    compiled = ctx.actions.declare_file(ctx.label.name + ".h.gch")
    ctx.actions.write(header, "".join(["#include <%s>\n" % name for name in ctx.attr.headers]))
    compiler, flags = compile_command(ctx, ctx.attr.copts)
    ctx.actions.run(
        executable = compiler,
        arguments = flags + ["-x", "c++-header", header.path, "-o", compiled.path],
        inputs = [header],
        outputs = [compiled],
        mnemonic = "CppPrecompile",
        progress_message = "Precompiling %{label}",
        use_default_shell_env = True,
    )
    context = cc_common.create_compilation_context(headers = depset([header, compiled]))
    return [DefaultInfo(files = depset([header])), CcInfo(compilation_context = context)]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(),
        "headers": attr.string_list(mandatory = True),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
