"""Where the headers and CMake's files are, and the flags that stamp a translation unit."""

import os

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def get_include() -> str:
    """Find cpugate's C headers.

    Returns:
        The folder that holds `cpugate/stamp.h`, `cpugate/plugin.h` and `cpugate/plugin.hpp`.
    """
    return os.path.join(_PACKAGE_FOLDER, "include")


def cmake_folder() -> str:
    return os.path.join(_PACKAGE_FOLDER, "cmake")


def stamp_source() -> str:
    """A C file that holds only a stamp, for code in languages that can't include the header."""
    return os.path.join(get_include(), "cpugate", "stamp.c")


def stamp_flags(msvc_syntax: bool = False) -> list[str]:
    # Each is one word, since build systems drop a repeated `-include`.
    header = os.path.join(get_include(), "cpugate", "stamp.h")
    return [f"-I{get_include()}", f"/FI{header}" if msvc_syntax else f"-include{header}"]
