"""The best build of a plain library."""

from __future__ import annotations

import os

from cpugate.errors import IncompatibleError, unknown_name
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate.family import plain_name
from cpugate.loading.builds import for_dlopen, library_names
from cpugate.loading.family import FamilyBuilds, members

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes


def find_library(
    name: str, directory: str | os.PathLike[str], *, allow_unstamped: bool = False
) -> str:
    """Find the best build of a library that this CPU can run, without opening it.

    Args:
        name: The name of any of its builds. The label, `lib` and the suffix may be left out.
        directory: The folder that holds the builds.
        allow_unstamped: If no stamped build runs here, accept one that has no stamp.

    Returns:
        The build's absolute path.

    Raises:
        IncompatibleError: The folder has no such library, or none of its builds runs here.
        ConfigError: CPUGATE_MAX or CPUGATE_DISABLE is wrong.
    """
    return _existing_builds(name, directory, allow_unstamped).open_best(lambda path: path)


def load_library(
    name: str,
    directory: str | os.PathLike[str],
    *,
    allow_unstamped: bool = False,
    mode: int | None = None,
) -> ctypes.CDLL:
    """Open the best build of a library that this CPU can run. If it won't open, try the next.

    Args:
        name: The name of any of its builds. The label, `lib` and the suffix may be left out.
        directory: The folder that holds the builds.
        allow_unstamped: If no stamped build runs here, accept one that has no stamp.
        mode: The flags for `dlopen`, as in `ctypes.CDLL`.

    Returns:
        The open library.

    Raises:
        IncompatibleError: The folder has no such library, or none of its builds loads here.
        ConfigError: CPUGATE_MAX or CPUGATE_DISABLE is wrong.
    """
    import ctypes

    flags = ctypes.DEFAULT_MODE if mode is None else mode
    builds = _existing_builds(name, directory, allow_unstamped)
    return builds.open_best(lambda path: ctypes.CDLL(for_dlopen(path), flags))


def library_builds(name: str, folder: str, allow_unstamped: bool = False) -> FamilyBuilds:
    # A library and its Python binding often share a name: `libfoo.so` and `foo.abi3.so`.
    wants_module = is_named_like_a_module(name) or is_named_like_a_module(name + ".so")
    paths = members(name, folder)
    same_kind = [path for path in paths if is_named_like_a_module(path) == wants_module]
    return FamilyBuilds(name, same_kind or paths, allow_unstamped)


def _existing_builds(
    name: str, directory: str | os.PathLike[str], allow_unstamped: bool
) -> FamilyBuilds:
    folder = os.path.abspath(os.fsdecode(directory))
    builds = library_builds(os.fspath(name), folder, allow_unstamped)
    if not builds.verdicts:
        unknown = unknown_name("library", builds.name, set(map(plain_name, library_names(folder))))
        raise IncompatibleError(f"no build in {folder}: {unknown}")
    return builds
