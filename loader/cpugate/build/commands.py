"""The command lines that make one shared library. Nothing is run here."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from cpugate.build.compiler import Compiler
from cpugate.build.sources import CXX

_SUFFIXES = {"windows": ".dll", "cygwin": ".dll", "macos": ".dylib", "ios": ".dylib"}
_CXX_DRIVERS = {"gcc": "g++", "clang": "clang++", "cc": "c++"}


@dataclass(frozen=True)
class Recipe:
    """What all builds of one library share."""

    compiler: Compiler
    cxx: tuple[str, ...]
    sources: tuple[str, ...]
    c_flags: tuple[str, ...]
    cxx_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    flags: tuple[str, ...]  # from the command line: for every step


def library_suffix(compiler: Compiler) -> str:
    return _SUFFIXES.get(compiler.os, ".so")


def cxx_beside(command: Sequence[str]) -> tuple[str, ...]:
    """The C++ driver of a C compiler: `ccache clang-19` gives `ccache clang++-19`."""
    pattern = re.compile(r"(?<![^-/\\])(gcc|clang|cc)(?=(-[0-9.]+|-win32|-posix)?(\.exe)?$)")
    return tuple(
        word if word.startswith("-") else pattern.sub(lambda found: _CXX_DRIVERS[found[1]], word)
        for word in command
    )


def cc_beside(command: Sequence[str]) -> list[str]:
    """The C driver of a C++ compiler."""
    drivers = {cxx: cc for cc, cxx in _CXX_DRIVERS.items()}
    pattern = re.compile(r"(?<![^-/\\])(g|clang|c)\+\+")
    return [pattern.sub(lambda found: drivers[found[0]], word) for word in command]


def commands(recipe: Recipe, ours: Sequence[str], output: str) -> list[list[str]]:
    """The commands that build `output`. They may leave temporary files in its folder."""
    if recipe.compiler.msvc_syntax:
        return [_msvc_command(recipe, ours, output)]
    compiler = recipe.compiler
    common = ["-O3", *["-fPIC"] * (library_suffix(compiler) != ".dll")]
    c_command = [*compiler.command, *common, *recipe.c_flags]
    rest = [*recipe.flags, *recipe.link_flags, *ours, *_link_flags(recipe, output), "-o", output]
    if not _has_cxx(recipe):
        return [[*c_command, *recipe.sources, *rest]]
    # A C++ driver would compile C as C++, so C files become objects first.
    steps, inputs = [], []
    c_only = [flag for flag in recipe.flags if _suits_a_c_object(flag)]
    for index, source in enumerate(recipe.sources):
        inputs.append(source if source.endswith(CXX) else f"{output}.{index}.o")
        if inputs[-1] != source:
            steps.append([*c_command, *c_only, *ours, "-c", source, "-o", inputs[-1]])
    cxx_command = [*recipe.cxx, *common, "-std=gnu++17", *recipe.cxx_flags]
    return [*steps, [*cxx_command, *inputs, *rest]]


def _has_cxx(recipe: Recipe) -> bool:
    return any(source.endswith(CXX) for source in recipe.sources)


def _suits_a_c_object(flag: str) -> bool:
    is_library = flag.endswith((".a", ".o", ".so", ".dylib", ".lib")) and flag[0] != "-"
    return not (is_library or flag.startswith(("-l", "-L", "-Wl,", "-std=c++", "-std=gnu++")))


def _link_flags(recipe: Recipe, output: str) -> list[str]:
    compiler = recipe.compiler
    if library_suffix(compiler) == ".dylib":
        return ["-shared", "-install_name", f"@rpath/{os.path.basename(output)}"]
    if compiler.is_mingw:  # users of a wheel have none of the toolchain's DLLs
        return ["-shared", "-static-libgcc", *["-static-libstdc++"] * _has_cxx(recipe)]
    has_libm = compiler.os != "windows" and "-nostdlib" not in recipe.flags + recipe.link_flags
    return ["-shared", *["-lm"] * has_libm]


def _msvc_command(recipe: Recipe, ours: Sequence[str], output: str) -> list[str]:
    split = recipe.flags.index("/link") if "/link" in recipe.flags else len(recipe.flags)
    language = ["/std:c++17", "/EHsc", *recipe.cxx_flags] if _has_cxx(recipe) else recipe.c_flags
    return [
        *recipe.compiler.command,
        *("/nologo", "/O2", "/MD", "/LD"),
        *language,
        *recipe.flags[:split],
        *ours,
        *(f"/T{'p' if source.endswith(CXX) else 'c'}{source}" for source in recipe.sources),
        f"/Fo{os.path.dirname(output)}{os.sep}",
        f"/Fe{output}",
        "/link",
        *recipe.flags[split + 1 :],
        *recipe.link_flags,
    ]
