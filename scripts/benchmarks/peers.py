"""Compile C++ for the bindings that cpugate is compared with."""

import importlib
import sys
import sysconfig
from pathlib import Path

import nanobind
import tvm_ffi
from tvm_ffi import libinfo

from scripts.benchmarks.measuring import run


def compiled(folder: Path, name: str, source: str, *flags: str | Path) -> str:
    (folder / f"{name}.cpp").write_text(source)
    common = ["-std=c++17", "-O2", "-DNDEBUG", "-shared", "-fPIC"]
    common.append(f"-I{sysconfig.get_path('include')}")
    run(["g++", *common, folder / f"{name}.cpp", *flags, "-o", folder / f"{name}.so"])
    return str(folder / f"{name}.so")


def by_nanobind(folder: Path, source: str, *more: str) -> object:
    """`source` defines the module `by_nanobind`."""
    root = Path(nanobind.include_dir()).parent
    flags = [f"-I{root}/include", f"-I{root}/ext/robin_map/include", "-fvisibility=hidden"]
    compiled(folder, "by_nanobind", source, *flags, *more, root / "src/nb_combined.cpp")
    sys.path.insert(0, str(folder))
    return importlib.import_module("by_nanobind")


def by_tvm_ffi(folder: Path, source: str, *more: str) -> object:
    includes = f"-I{libinfo.find_include_path()}", f"-I{libinfo.find_dlpack_include_path()}"
    path = compiled(folder, "by_tvm", source, *includes, *more, libinfo.find_libtvm_ffi())
    return tvm_ffi.load_module(path)
