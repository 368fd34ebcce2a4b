"""Turns the lists of public.bzl into targets."""

load(
    ":public.bzl",
    "HARNESS_HEADERS",
    "LIBRARY_HEADERS",
    "MOVED_HEADERS",
    "MOVED_NAMES",
    "MOVED_TARGETS",
    "RELEASED_TARGETS",
)

_HEADERS = LIBRARY_HEADERS | HARNESS_HEADERS
_PUBLIC = [Label(target) for target in [t for t, _ in _HEADERS.values()] + RELEASED_TARGETS]

def _short_path(header):
    return "recperf/" + header.split("/")[-1]

def is_public(name):
    """Whether other workspaces may depend on the target of that name in this package."""
    return native.package_relative_label(name) in _PUBLIC

def _text_files_impl(ctx):
    files = []
    for path, text in ctx.attr.texts.items():
        files.append(ctx.actions.declare_file(path))
        ctx.actions.write(files[-1], text)
    return [DefaultInfo(files = depset(files))]

_text_files = rule(implementation = _text_files_impl, attrs = {"texts": attr.string_dict()})

def forwarding_headers(name):
    """A library of the short and the older paths of headers, each of which includes the real one.

    Args:
      name: the library's.
    """
    paths = {_short_path(header): header for header in _HEADERS}
    if len(paths) != len(_HEADERS):
        fail("two public headers have the same name")
    texts = {path: '#include "%s"\n' % header for path, header in (paths | MOVED_HEADERS).items()}
    for path, names in MOVED_NAMES.items():
        texts[path] += "".join(["namespace recperf::bench { using recperf::%s; }\n" % n for n in names])
    _text_files(name = name + "_files", texts = texts)
    native.cc_library(name = name, hdrs = [name + "_files"], includes = ["."], linkstatic = True)

def header_table(name):
    """The manual's table of public headers, as NAME.md.

    Args:
      name: the target's.
    """
    lines = ["| `#include` | Target in `@recperf` | Holds |", "|---|---|---|"]
    for header, (target, holds) in LIBRARY_HEADERS.items() + HARNESS_HEADERS.items():
        where = "" if header in LIBRARY_HEADERS else " (Bazel only)"
        lines.append("| `<%s>` | `%s` | %s%s |" % (_short_path(header), target, holds, where))
    _text_files(name = name, texts = {name + ".md": "\n".join(lines) + "\n"})

# buildifier: disable=unnamed-macro
def moved_libraries():
    """Keeps the labels that this package had in a release."""
    for old, new in MOVED_TARGETS.items():
        if Label(old).package == native.package_name():
            native.cc_library(
                name = Label(old).name,
                deps = [Label(new), Label(":headers")],
                linkstatic = True,
                visibility = ["//visibility:public"],
            )
