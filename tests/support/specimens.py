"""Small real binaries that many tests need."""

import zipfile
from pathlib import Path

from support.tools import compile_to, python

PLAIN = "int answer(void) { return 42; }\n"
# The compiler turns this loop into the widest vectors that its flags allow.
VECTORS = (
    "void add(int *restrict a, int *restrict b) { for (int i = 0; i < 64; i++) a[i] += b[i]; }\n"
)
AVX2_CONSTRUCTOR = """
    #include <stdio.h>
    __attribute__((constructor)) static void start(void) {
        fputs("constructor ran", stderr);
        __asm__ volatile("vpaddd %ymm0, %ymm0, %ymm0");
    }
"""
LEVELS = ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4")
MAC = ("-fuse-ld=lld", "-nostdlib")
MAPPED = """
def mapped(folder):
    import os
    paths = {line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")}
    return sorted(os.path.basename(path) for path in paths if path.startswith(str(folder)))
"""


def library(path, level="x86-64", *flags, code=PLAIN, **options):
    return compile_to(path, code, f"-march={level}", *flags, **options)


def dylib(path, arch, *flags, code=PLAIN, version="11", **options):
    target = ["-target", f"{arch}-apple-macos{version}"]
    return compile_to(path, code, *target, *MAC, *flags, cc="clang-19", **options)


def dll(path, *flags, code=PLAIN, **options):
    return compile_to(path, code, *flags, cc="x86_64-w64-mingw32-gcc", **options)


def plugin_source(kernels, status="CPUGATE_OK", first=""):
    """`kernels` maps each schema to the body of its C function, which sees `a` and `r`.

    `first` is code for the start of the entry point.
    """
    functions = [
        f"static int k{n}(cpugate_call *call) {{ const cpugate_value *a = call->arguments; "
        f"cpugate_value *r = &call->result; (void)a, (void)r; {body}; return CPUGATE_OK; }}"
        for n, body in enumerate(kernels.values())
    ]
    registrations = [f'CPUGATE_OP(registry, "{schema}", k{n});' for n, schema in enumerate(kernels)]
    entry = [f"CPUGATE_PLUGIN(registry) {{ {first}", *registrations, f"return {status}; }}"]
    return "\n".join(["#include <cpugate/plugin.h>", *functions, *entry, ""])


def plugin(path, value, level="x86-64", *flags, names=("demo::value",), extra="", **options):
    """A plugin whose operators all return `value`."""
    kernels = {f"{name}() -> i32": f"r->i32 = {value}" for name in names}
    return library(path, level, *flags, code=extra + plugin_source(kernels), **options)


def with_plugins(folder, code, env=None, **options):
    """What Python code prints, with `folder` as the source of plugins."""
    prelude = f"import cpugate, os\nfolder = {str(folder)!r}\n{MAPPED}\n"
    return python(prelude + code, env={"CPUGATE_PATH": folder, **(env or {})}, **options)


def failure(folder, expression, **options):
    """The class and the text of the error that an expression raises."""
    code = f"try: {expression}\nexcept cpugate.Error as e: print(type(e).__name__, e)"
    return with_plugins(folder, code, **options).stdout


def wheel(folder, tag, members, name="demo-1.0"):
    """`members` maps names to files or to bytes."""
    path = Path(folder) / f"{name}-py3-none-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{name}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: py3-none-{tag}\n")
        for member, content in members.items():
            archive.writestr(
                member, content if isinstance(content, bytes) else content.read_bytes()
            )
            if not isinstance(content, bytes):
                archive.filelist[-1].external_attr = content.stat().st_mode << 16
    return path


def codes(report):
    """The code of every reason and problem of a report."""
    found = {problem.code for problem in report.problems}
    for file in report.files:
        for verdict in file.verdicts.values():
            found.update(reason.code for reason in verdict.reasons)
    return found
