"""The rule that packs recperf for machines without Bazel. See docs/install.md."""

load("@recperf_env//:env.bzl", "PREFIX", "TORCH")
load("//include:public.bzl", "LIBRARY_HEADERS", "RELEASED_HEADERS")

_HeadersInfo = provider("The source headers below a target.", fields = ["files"])

def _headers_impl(_target, ctx):
    headers = [dep[CcInfo].compilation_context.headers for dep in ctx.rule.attr.deps]
    return [_HeadersInfo(files = depset(transitive = headers))]

# cc_shared_library does not pass on the headers of its libraries.
_headers = aspect(implementation = _headers_impl)

def _only(target, suffix):
    return [f for f in target.files.to_list() if f.basename.endswith(suffix)][0]

def _archive_impl(ctx):
    output = ctx.actions.declare_file(ctx.attr.file_name)
    entries = [
        ("library", _only(ctx.attr.library, ".so"), ""),
        ("compat", _only(ctx.attr._compat, ".a"), ""),
    ]
    entries += [("file", t.files.to_list()[0], path) for t, path in ctx.attr.files.items()]
    for script in ctx.files.python:
        entries.append(("file", script, "libexec/python/" + script.path.removeprefix(ctx.label.workspace_root + "/")))
    for plugin, path in ctx.attr.plugins.items():
        entries.append(("plugin", _only(plugin, ".so"), path))
    for program in ctx.attr.programs:
        entries.append(("program", program.files_to_run.executable, program.label.name))
    for test in ctx.attr.gpu_tests:
        prefix = test.label.package.split("/")[-1] + "_"
        name = prefix + test.label.name.removeprefix(prefix)
        entries.append(("test", test.files_to_run.executable, name))

    arguments = [output.path]
    for kind, source, name in entries:
        arguments += [kind, source.path, name]
    for header in LIBRARY_HEADERS:
        arguments += ["public_header", "", header]
    for header in RELEASED_HEADERS:
        arguments += ["header", "", header]
    owned = [ctx.attr.library[_HeadersInfo].files]
    owned += [target[CcInfo].compilation_context.headers for target in ctx.attr.header_libraries]
    headers = [f for f in depset(transitive = owned).to_list() if f.is_source]
    ctx.actions.run(
        executable = ctx.executable._pack,
        arguments = arguments,
        inputs = [source for _, source, _ in entries] + headers + ctx.files._parts,
        tools = [ctx.file._patchelf],
        outputs = [output],
        env = {
            "CUDA": ctx.var.get("recperf_cuda", "0"),
            "PATCHELF": ctx.file._patchelf.path,
            "PREFIX": PREFIX,
            "TORCH": TORCH,
            "WORKSPACE": ctx.label.workspace_root or ".",
        },
        use_default_shell_env = True,
        mnemonic = "RecperfArchive",
        progress_message = "Packing %{output}",
    )
    return [DefaultInfo(files = depset([output]))]

recperf_archive = rule(
    implementation = _archive_impl,
    attrs = {
        "file_name": attr.string(default = "recperf.tar.gz"),
        "files": attr.label_keyed_string_dict(allow_files = True, doc = "Each with its path."),
        "gpu_tests": attr.label_list(doc = "//tests/lib/X:Y, or :X_Y, becomes bin/recperf-X_Y."),
        "header_libraries": attr.label_list(doc = "With headers that `library` does not use."),
        "library": attr.label(aspects = [_headers]),
        "plugins": attr.label_keyed_string_dict(doc = "Other shared libraries, each with its path."),
        "programs": attr.label_list(doc = "Each gets a launcher, bin/recperf-NAME."),
        "python": attr.label_list(allow_files = True, doc = "They keep their paths, below libexec/python."),
        "_compat": attr.label(default = ":cxx_compat"),
        "_pack": attr.label(
            default = ":pack.sh",
            allow_single_file = True,
            executable = True,
            cfg = "exec",
        ),
        "_parts": attr.label(default = ":parts"),
        "_patchelf": attr.label(default = "@recperf_patchelf//:patchelf", allow_single_file = True),
    },
)
