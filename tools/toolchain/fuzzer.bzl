"""Builds a libFuzzer program. GCC cannot instrument for it, so clang compiles it and all it uses."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load("@recperf_env//:env.bzl", "PREFIX")
load(":compile_flags.bzl", "clang_flags", "header_flags")

_DRIVER = ["--driver-mode=g++", "--no-default-config"]
_CHECKS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]

_ObjectsInfo = provider("What clang made of a library and its dependencies.", fields = ["files"])

def _clang(ctx):
    return ctx.var.get("recperf_clang", "clang (use tools/fuzz)")

def _instrument_impl(target, ctx):
    objects = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension != "cc":
            continue
        headers, flags = header_flags(ctx, [target])
        objects.append(ctx.actions.declare_file("%s.fuzz/%s.o" % (ctx.label.name, source.basename)))
        ctx.actions.run(
            executable = _clang(ctx),
            arguments = _DRIVER + clang_flags(ctx) + flags + _CHECKS +
                        ["-O1", "-g1", "-w", "-UNDEBUG", "-D_GLIBCXX_ASSERTIONS"] +
                        ["-c", source.path, "-o", objects[-1].path],
            inputs = headers + [source],
            outputs = objects[-1:],
            mnemonic = "FuzzCompile",
            use_default_shell_env = True,
        )
    below = [dep[_ObjectsInfo].files for dep in getattr(ctx.rule.attr, "deps", [])]
    return [_ObjectsInfo(files = depset(objects, transitive = below))]

_instrument = aspect(
    implementation = _instrument_impl,
    attr_aspects = ["deps"],
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def _fuzzer_impl(ctx):
    program = ctx.actions.declare_file(ctx.label.name)
    objects = ctx.attr.library[_ObjectsInfo].files.to_list()
    linked = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    ctx.actions.run(
        executable = _clang(ctx),
        arguments = _DRIVER + ["-o", program.path] + clang_flags(ctx, copts = []) +
                    _CHECKS + ["-w", "--ld-path=%s/bin/x86_64-conda-linux-gnu-ld" % PREFIX] +
                    ["-L%s/lib" % PREFIX, "-Wl,-rpath,%s/lib" % PREFIX] + [f.path for f in objects] +
                    [flag for input in linked for flag in input.user_link_flags],
        inputs = objects,
        outputs = [program],
        mnemonic = "FuzzLink",
        use_default_shell_env = True,
    )
    return [DefaultInfo(executable = program)]

fuzzer = rule(
    implementation = _fuzzer_impl,
    attrs = {
        "library": attr.label(aspects = [_instrument], doc = "It defines LLVMFuzzerTestOneInput."),
    },
    executable = True,
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
