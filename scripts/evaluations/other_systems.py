"""Usage: python -m scripts.evaluations.other_systems [SYSTEM...]

Takes a project with a module, two libraries and a program through `cpugate wheel` and `auditwheel
repair`, for aarch64 and for musl, and uses it from that system's Python on two emulated CPUs. The
Pythons for musl are built from Debian's source, which takes minutes. Needs the tools of .ci/run,
with CPUGATE_TEST_PYTHONS set and patchelf on PATH.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.measuring import CPUGATE, ROOT, run
from scripts.evaluations.real_projects import apt

WORK = ROOT / ".work/systems"
PYTHONS = Path(os.environ["CPUGATE_TEST_PYTHONS"])
LEVEL = """
#if defined __AVX2__ || defined __ARM_FEATURE_DOTPROD
#define LEVEL 3
#else
#define LEVEL 1
#endif
"""
# Each digit of an answer is the level of one file.
PROJECT = {
    "inner.c": LEVEL
    + "int calls, outside(void); int inner(void) { calls++; return outside() * LEVEL; }",
    "outer.c": LEVEL + "int inner(void); int outer(void) { return 10 * inner() + LEVEL; }",
    "tool.c": LEVEL + "#include <stdio.h>\nint outer(void);"
    'int main(void) { printf("%d", 10 * outer() + LEVEL); }',
    "core.c": LEVEL
    + """#include <Python.h>
int outer(void);
int own(void) { return 10 * outer() + LEVEL; }
static PyObject *level(PyObject *module, PyObject *none) { return PyLong_FromLong(own()); }
static PyMethodDef functions[] = {{"level", level, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", NULL, 0, functions};
PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }""",
    "pkg/__init__.py": "",
    "setup.py": """import os
from setuptools import Extension, setup

cc = "$CC $LDFLAGS -O2 -fPIC -Lpkg -Wl,-rpath-link,pkg,-rpath,'$ORIGIN'"
assert not os.system(f"{cc} -shared inner.c -loutside -o pkg/libinner.so")
assert not os.system(f"{cc} -shared outer.c -linner -o pkg/libouter.so")
assert not os.system(f"{cc} tool.c -louter -o pkg/tool")
linking = ["-Lpkg", "-louter", "-Wl,-rpath,$ORIGIN"]
core = Extension("pkg._core", ["core.c"], extra_link_args=linking, py_limited_api=True)
setup(name="demo", version="1", packages=["pkg"], package_data={"": ["*"]}, ext_modules=[core])
""",
}
USE = """import ctypes, pkg._core as core
inner, outer, own = map(ctypes.CDLL, ("pkg/libinner.so", "pkg/libouter.so", core.__file__))
print(core.level(), own.own(), outer.outer(), ctypes.c_int.in_dll(inner, "calls").value)
"""


@dataclass(frozen=True)
class System:
    arch: str
    libc: str
    cc: str | Path
    root: str | Path  # of its loader and its C library
    targets: tuple[str, str]


X86 = ("x86-64", "x86-64-v3")
ARM = ("armv8a", "armv8.2a-dotprod")
SYSTEMS = {
    "aarch64": System("aarch64", "gnu", "aarch64-linux-gnu-gcc", "/usr/aarch64-linux-gnu", ARM),
    "x86_64-musl": System("x86_64", "musl", "musl-gcc", "/", X86),
    "aarch64-musl": System(
        "aarch64", "musl", PYTHONS / "aarch64-musl/gcc", PYTHONS / "aarch64-musl", ARM
    ),
}


def debian_source(package: str) -> Path:
    folder = WORK / package
    if not folder.exists():
        apt(folder, "deb-src {} bookworm main", "source", "--download-only", package)
        (archive,) = folder.glob("*.orig.tar.?z")
        run(["tar", "xf", archive, "-C", folder, "--strip-components=1"])
    return folder


def configure(package: str, system: System, *options: str) -> Path:
    """Returns the folder to run make in."""
    folder = WORK / f"{package}-{system.arch}"
    folder.mkdir(exist_ok=True)
    platforms = ["--build=x86_64-pc-linux-gnu", f"--host={system.arch}-linux-musl"]
    flags = [
        f"CC={system.cc}",
        "CFLAGS=-O0 -g0 -fPIC -w",
        "AR=ar",
        f"READELF={shutil.which('readelf')}",
    ]
    command = [debian_source(package) / "configure", "--quiet", *platforms, *flags, *options]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder


def musl_python(system: System) -> tuple[Path, list[Path]]:
    """A Python with ctypes built in, and the folders of its headers."""
    folder = WORK / f"python3.11-{system.arch}"
    if not (folder / "python").exists():
        without = "--disable-shared", "--disable-docs", "--disable-exec-static-tramp"
        ffi = configure("libffi", system, "--disable-multi-os-directory", *without)
        run(["make", "-s", "-C", ffi])
        devices = "ac_cv_file__dev_ptmx=no", "ac_cv_file__dev_ptc=no"
        configure(
            "python3.11",
            system,
            f"--with-build-python={sys.executable}",
            "--disable-ipv6",
            *devices,
        )
        units = " ".join(
            f"_ctypes/{unit}.c"
            for unit in ("_ctypes", "callbacks", "callproc", "stgdict", "cfield")
        )
        modules = f"_struct _struct.c\n_ctypes {units} -I{ffi}/include {ffi}/.libs/libffi.a\n"
        (folder / "Modules/Setup.local").write_text(modules)
        run(["make", "-s", "-C", folder, "Makefile"])
        run(["make", "-s", "-C", folder, "python"])
        # It finds the library in its source by itself, once this names a folder of modules.
        (folder / "pybuilddir.txt").write_text("Modules")
    return folder / "python", [folder, debian_source("python3.11") / "Include"]


def repaired_wheel(system: System, headers: list[Path], folder: Path) -> Path:
    for name, text in PROJECT.items():
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "source" / name).write_text(text)
    # auditwheel must bundle this one, and so rewrite the files that link it.
    (folder / "outside.c").write_text("int outside(void) { return 1; }")
    run([system.cc, "-shared", folder / "outside.c", "-o", folder / "liboutside.so"])
    is_musl = system.libc == "musl"
    targets = [f"--target={target}" for target in system.targets]
    run(
        [*CPUGATE, "wheel", folder / "source", "--out", folder / "raw", "--no-isolation", *targets],
        CC=system.cc,
        CPPFLAGS=" ".join(f"-I{path}" for path in headers),
        LDFLAGS=f"-L{folder} -Wl,-rpath-link,{folder}",
        _PYTHON_HOST_PLATFORM=f"{'musllinux_1_2' if is_musl else 'linux'}-{system.arch}",
    )
    libraries = f"{folder}:{system.root}/lib:{system.root}/usr/lib/{system.arch}-linux-musl"
    repair = [sys.executable, "-m", "auditwheel", "repair", "--ldpaths", libraries]
    run([*repair, "--wheel-dir", folder / "repaired", *folder.glob("raw/*.whl")])
    (folder / "liboutside.so").unlink()
    return next(folder.glob("repaired/*.whl"))


def evaluate(name: str, system: System) -> None:
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    python, headers = PYTHONS / "aarch64/bin/python3.11", [PYTHONS / "aarch64/include/python3.11"]
    if system.libc == "musl":
        python, headers = musl_python(system)
    wheel = repaired_wheel(system, headers, folder)
    run([*CPUGATE, "check", wheel, *(f"--target={target}" for target in system.targets)])
    shutil.unpack_archive(wheel, folder / "site", "zip")
    os.chdir(folder / "site")
    for program in Path("pkg").glob("tool*"):
        program.chmod(0o755)
    for target, level in zip(system.targets, "13", strict=True):
        emulated = [*CPUGATE, "run", "--emulate", "--target", target, "--"]
        answers = run([*emulated, python, "-S", "-c", USE], QEMU_LD_PREFIX=system.root).split()
        answers.append(run([*emulated, "pkg/tool"], QEMU_LD_PREFIX=system.root))
        assert answers == [3 * level, 3 * level, 2 * level, "3", 3 * level], answers
    print(f"{wheel.name}: the module, ctypes and the program get each of {system.targets}")


if __name__ == "__main__":
    for name in sys.argv[1:] or SYSTEMS:
        evaluate(name, SYSTEMS[name])
