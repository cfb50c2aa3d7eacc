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
_C_DRIVERS = {cxx: cc for cc, cxx in _CXX_DRIVERS.items()}
# A driver's name starts a word, or follows a folder or a prefix such as `aarch64-linux-gnu-`.
_NAME_START = r"(?<![^-/\\])"
_NAME_END = r"(?=(-[0-9.]+|-win32|-posix)?(\.exe)?$)"
_C_DRIVER = re.compile(_NAME_START + "(gcc|clang|cc)" + _NAME_END)
_CXX_DRIVER = re.compile(_NAME_START + r"(g|clang|c)\+\+")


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

    @property
    def has_cxx(self) -> bool:
        return any(source.endswith(CXX) for source in self.sources)


def library_suffix(compiler: Compiler) -> str:
    return _SUFFIXES.get(compiler.os, ".so")


def cxx_beside(command: Sequence[str]) -> tuple[str, ...]:
    """The C++ driver of a C compiler: `ccache clang-19` gives `ccache clang++-19`."""
    words = []
    for word in command:
        if not word.startswith("-"):
            word = _C_DRIVER.sub(lambda driver: _CXX_DRIVERS[driver[0]], word)
        words.append(word)
    return tuple(words)


def cc_beside(command: Sequence[str]) -> list[str]:
    """The C driver of a C++ compiler."""
    return [_CXX_DRIVER.sub(lambda driver: _C_DRIVERS[driver[0]], word) for word in command]


def commands(recipe: Recipe, target_flags: Sequence[str], output: str) -> list[list[str]]:
    """The commands that build `output`. They may leave temporary files in its folder."""
    if recipe.compiler.msvc_syntax:
        return [_msvc_command(recipe, target_flags, output)]
    common = ["-O3"]
    if library_suffix(recipe.compiler) != ".dll":
        common.append("-fPIC")
    c_command = [*recipe.compiler.command, *common, *recipe.c_flags]
    linking = [*recipe.flags, *recipe.link_flags, *target_flags]
    linking += [*_library_flags(recipe, output), "-o", output]
    if not recipe.has_cxx:
        return [[*c_command, *recipe.sources, *linking]]

    # A C++ driver would compile C as C++, so C files become objects first.
    steps = []
    inputs = []
    c_flags = [flag for flag in recipe.flags if _suits_a_c_object(flag)]
    for index, source in enumerate(recipe.sources):
        if source.endswith(CXX):
            inputs.append(source)
        else:
            object_file = f"{output}.{index}.o"
            steps.append([*c_command, *c_flags, *target_flags, "-c", source, "-o", object_file])
            inputs.append(object_file)
    steps.append([*recipe.cxx, *common, "-std=gnu++17", *recipe.cxx_flags, *inputs, *linking])
    return steps


def _suits_a_c_object(flag: str) -> bool:
    if flag.startswith("-"):
        return not flag.startswith(("-l", "-L", "-Wl,", "-std=c++", "-std=gnu++"))
    return not flag.endswith((".a", ".o", ".so", ".dylib", ".lib"))


def _library_flags(recipe: Recipe, output: str) -> list[str]:
    """The flags that make the output a shared library."""
    compiler = recipe.compiler
    flags = ["-shared"]
    if library_suffix(compiler) == ".dylib":
        flags += ["-install_name", f"@rpath/{os.path.basename(output)}"]
    elif compiler.is_mingw:  # users of a wheel have none of the toolchain's DLLs
        flags.append("-static-libgcc")
        if recipe.has_cxx:
            flags.append("-static-libstdc++")
    elif compiler.os != "windows" and "-nostdlib" not in recipe.flags + recipe.link_flags:
        flags.append("-lm")
    return flags


def _msvc_command(recipe: Recipe, target_flags: Sequence[str], output: str) -> list[str]:
    # What follows /link is for the linker, so our flags must go in before it.
    link_at = recipe.flags.index("/link") if "/link" in recipe.flags else len(recipe.flags)
    command = [*recipe.compiler.command, "/nologo", "/O2", "/MD", "/LD"]
    if recipe.has_cxx:
        command += ["/std:c++17", "/EHsc", *recipe.cxx_flags]
    else:
        command += recipe.c_flags
    command += recipe.flags[:link_at]
    command += target_flags
    for source in recipe.sources:
        command.append(f"/Tp{source}" if source.endswith(CXX) else f"/Tc{source}")
    command += [f"/Fo{os.path.dirname(output)}{os.sep}", f"/Fe{output}"]
    command += ["/link", *recipe.flags[link_at + 1 :], *recipe.link_flags]
    return command
