"""The best build of a plain library."""

from __future__ import annotations

import os

from cpugate.errors import IncompatibleError, unknown_name
from cpugate.gate.family import plain_name
from cpugate.runtime.builds import Builds, library_names, members

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes


def find_library(
    name: str, directory: str | os.PathLike[str], *, allow_unstamped: bool = False
) -> str:
    """The path of the best build of `name` in `directory` that this CPU can run."""
    return _builds(name, directory, allow_unstamped).open_best(lambda path: path)


def load_library(
    name: str,
    directory: str | os.PathLike[str],
    *,
    allow_unstamped: bool = False,
    mode: int | None = None,
) -> ctypes.CDLL:
    """Open the best build of `name` in `directory`. `mode` is that of `ctypes.CDLL`."""
    import ctypes

    flags = ctypes.DEFAULT_MODE if mode is None else mode
    return _builds(name, directory, allow_unstamped).open_best(
        lambda path: ctypes.CDLL(path, flags)
    )


def _builds(name: str, directory: str | os.PathLike[str], allow_unstamped: bool) -> Builds:
    folder = os.path.abspath(os.fsdecode(directory))
    name = os.fspath(name)
    paths = members(name, folder)
    # A library's Python binding often has its name.
    if ".cpython-" not in name:
        paths = [path for path in paths if ".cpython-" not in os.path.basename(path)] or paths
    if not paths:
        known = set(map(plain_name, library_names(folder)))
        raise IncompatibleError(f"no build in {folder}: {unknown_name('library', name, known)}")
    return Builds(name, paths, allow_unstamped)
