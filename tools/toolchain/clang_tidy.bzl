"""An aspect that runs clang-tidy on each source file, so that results are cached like objects."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load("@recperf_env//:env.bzl", "PREFIX")
load(":compile_flags.bzl", "clang_flags", "header_flags")

_PrecompiledInfo = provider("A header that clang has precompiled.", fields = ["file"])

def _cuda_flags(ctx):
    return [
        "-xcuda",
        "--cuda-host-only",
        "--cuda-path=" + PREFIX + "/targets/x86_64-linux",
        "-Wno-unknown-cuda-version",
        "-nocudalib",
        "-nocudainc",
        # clang's builtin headers, without those that wrap the standard library for devices.
        "-nobuiltininc",
        "-isystem" + ctx.attr.clang_tidy.removesuffix("bin/clang-tidy") + "lib/clang/22/include",
        "-include" + ctx.file._cuda_header.path,
    ]

# Parsing headers is most of clang-tidy's time, so clang precompiles them as GCC does.
def _precompile(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".clang.pch")
    ctx.actions.run(
        executable = ctx.attr.clang_tidy.removesuffix("-tidy"),
        arguments = ["--no-default-config", "-xc++-header", "/dev/null", "-o", output.path] +
                    ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"] +
                    ["-include" + name for name in ctx.rule.attr.headers] + clang_flags(ctx),
        outputs = [output],
        mnemonic = "ClangPrecompile",
        use_default_shell_env = True,
    )
    return [_PrecompiledInfo(file = output)]

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind == "precompiled_header":
        return _precompile(ctx)
    files = getattr(ctx.rule.files, "srcs", [])
    sources = [f for f in files if f.is_source and f.extension == "cc"]
    sources += [f for f in getattr(ctx.rule.files, "textual_hdrs", []) if f.extension == "cu"]
    if not sources:
        return []
    owners = [target] + getattr(ctx.rule.attr, "deps", [])
    headers, flags = header_flags(ctx, owners)
    flags = clang_flags(ctx) + flags
    for owner in owners:
        if _PrecompiledInfo in owner:
            headers.append(owner[_PrecompiledInfo].file)

            # A target's own options may differ from the header's, in ways that no check looks at.
            flags += ["-include-pch", headers[-1].path, "-Xclang", "-fno-validate-pch"]
    stamps = []
    for source in sources:
        cuda = source.extension == "cu"
        stamp = ctx.actions.declare_file("%s.tidy/%s.ok" % (ctx.label.name, source.basename))
        ctx.actions.run_shell(
            command = 'out=$("$@" 2>&1) && touch %s || { echo "$out"; exit 1; }' % stamp.path,
            arguments = [ctx.attr.clang_tidy, "--quiet", "--config-file=" + ctx.file._config.path] +
                        [source.path, "--"] + flags +
                        (_cuda_flags(ctx) if cuda else []),
            inputs = depset(files + headers + [ctx.file._config] + ([ctx.file._cuda_header] if cuda else [])),
            outputs = [stamp],
            mnemonic = "ClangTidy",
            progress_message = "clang-tidy " + source.short_path,
            use_default_shell_env = True,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attr_aspects = ["deps"],
    attrs = {
        "clang_tidy": attr.string(doc = "Path of the program; set by --aspects_parameters."),
        "_config": attr.label(default = Label("//:.clang-tidy"), allow_single_file = True),
        "_cuda_header": attr.label(
            default = Label(":cuda_for_clang_tidy.h"),
            allow_single_file = True,
        ),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
