"""What tests share: real tools, real builds, and the command line in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INCLUDE = ROOT / "loader/cpugate/include"
STAMP = ["-include", str(INCLUDE / "cpugate/stamp.h"), f"-I{INCLUDE}"]

# The Debian package of each tool.
PACKAGES = {
    "gcc": "gcc",
    "g++": "g++",
    "readelf": "binutils",
    "objdump": "binutils",
    "strip": "binutils",
    "ar": "binutils",
    "cmake": "cmake",
    "ninja": "ninja-build",
    "git": "git",
    "ccache": "ccache",
    "gfortran": "gfortran",
    "objcopy": "binutils",
    "tar": "tar",
    "umoci": "umoci",
    "zstd": "zstd",
    "pzstd": "zstd",
    "dpkg-deb": "dpkg",
    "dpkg-query": "dpkg",
    "patchelf": "patchelf",
    "musl-gcc": "musl-tools",
    "wine": "wine",
    "setpriv": "util-linux",
    "clang-19": "clang-19",
    "clang++-19": "clang-19",
    "clang-cl-19": "clang-tools-19",
    "lld-19": "lld-19",
    "lld-link-19": "lld-19",
    "x86_64-w64-mingw32-gcc": "gcc-mingw-w64-x86-64-win32",
    "x86_64-w64-mingw32-g++": "g++-mingw-w64-x86-64-win32",
}


def lacking(what):
    """Skip; or fail where every tool is meant to be there."""
    if os.environ.get("CPUGATE_TEST_NO_SKIP"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


def package_of(name):
    if name in PACKAGES:
        return PACKAGES[name]
    if name.startswith("qemu-"):
        return "qemu-user"
    if name.startswith("llvm-"):
        return "llvm-19"
    triple, _, program = name.rpartition("-")
    return f"{'g++' if program == 'g++' else 'gcc'}-{triple}"


def tool(name):
    """The path of a program. Without it the test is skipped."""
    return shutil.which(name) or lacking(f"{name}, from Debian's {package_of(name)}")


def run(*command, check=True, env=None, **options):
    """Run a command. `env` is added to the environment."""
    done = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        errors="backslashreplace",
        timeout=options.pop("timeout", 600),
        **options,
    )
    assert not check or done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


class Wrapped(str):
    """A report, in which `in` also finds a phrase across lines.

    Where a line ends depends on the length of the temporary folder's path.
    """

    def __contains__(self, phrase):
        return super().__contains__(phrase) or phrase in " ".join(self.split())


def cli(*arguments, **options):
    """Run `cpugate`. Whatever its exit code, it must print no traceback."""
    done = run(sys.executable, "-m", "cpugate", *arguments, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    done.stdout = Wrapped(done.stdout)
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def python(code, *, cpu=None, **options):
    """Run Python code in a new process, on an emulated x86-64 CPU if one is named."""
    emulator = [tool("qemu-x86_64"), "-cpu", cpu] if cpu else []
    return run(*emulator, sys.executable, "-c", code, **options)


def compile_to(output, code, *flags, cc="gcc", stamp=True, shared=True, suffix=".c"):
    """Compile source text. Flags follow the source, so that they may name libraries."""
    output = Path(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    source = output.with_name(output.name + suffix)
    source.write_text(code)
    command = [tool(cc), "-O2"]
    if shared:
        command.append("-shared")
        if not any("windows" in str(flag) for flag in flags):  # clang refuses it there
            command.append("-fPIC")
    if stamp:
        command += STAMP
    run(*command, source, *flags, "-o", output)
    source.unlink()
    return output


def gcc10():
    """The compiler of manylinux2014."""
    return os.environ.get("CPUGATE_TEST_GCC10") or lacking("GCC 10, named by CPUGATE_TEST_GCC10")


def write_files(folder, files):
    """Write each text of a mapping at its relative path."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def copy_of_checkout(folder):
    """The project's sources, for a build that would litter the checkout."""
    for name in ("loader", "plugins"):
        litter = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
        shutil.copytree(ROOT / name, folder / name, ignore=litter)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def other_python(version):
    """Python "39", "313", or the free-threaded "313t"."""
    variable = f"CPUGATE_TEST_PYTHON{version.upper()}"
    return os.environ.get(variable) or lacking(f"Python {version}, named by {variable}")


def headers_of(python):
    """The compiler's flag for that interpreter's Python.h."""
    done = run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))")
    return "-I" + done.stdout.strip()
