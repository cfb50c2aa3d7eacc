"""A clean copy of a project's source. Nothing of the project itself is changed."""

from __future__ import annotations

import os
import shutil
import subprocess
import tarfile
import zipfile
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from cpugate._files import cause
from cpugate.errors import ConfigError

_TOOL_FOLDERS = (".git", ".hg", ".tox", ".nox", ".eggs", "__pycache__", "_skbuild", ".mesonpy-*")
_SETUPTOOLS_FOLDERS = ("lib", "lib.*", "temp.*", "bdist.*")  # within build/
# A folder with one of these is a cache, an environment or a build folder.
_MARKS_OF_TOOL_FOLDERS = (
    "CACHEDIR.TAG",
    "pyvenv.cfg",
    "CMakeCache.txt",
    "meson-private",
    "conda-meta",
)
# A folder with one of these is source, even if somebody has built in it.
_MARKS_OF_SOURCE_FOLDERS = ("CMakeLists.txt", "meson.build")
_COMPILED_FILES = (
    *("*.o", "*.lo", "*.obj", "*.a", "*.la", "*.lib"),
    *("*.so", "*.so.[0-9]*", "*.dylib", "*.dll", "*.pyd"),
)
_PROJECT_FILES = ("pyproject.toml", "setup.py")


@dataclass(frozen=True)
class Source:
    """Its paths are relative to the copy."""

    subfolder: Path  # of the project
    # Each is either left by an earlier build, which ours would take for up to date, or a prebuilt
    # file that the project needs. Only building tells which.
    untracked_binaries: frozenset[Path] = frozenset()


def copy_source(source: str, copy: Path) -> Source:
    """Fill the new folder `copy`."""
    if not os.path.exists(source):
        raise ConfigError(f"{source}: no such folder or sdist")
    if not os.path.isdir(source):
        return Source(_unpack_sdist(source, copy))
    project = Path(source).resolve()
    if not _is_project(project):
        raise ConfigError(f"{source} is no Python project: it has no pyproject.toml or setup.py")

    # A project in a larger repository may use its other files, and its history for a version.
    top, tracked = _repository_of(project)
    copier = _Copier(top, copy, tracked)
    copier.copy_folder(project)
    for path in sorted(tracked):
        if not path.is_relative_to(project) and os.path.lexists(path):
            copier.copy_file(path)
    if tracked:
        _copy_history(top, copy, copy.with_name("history"))
    return Source(project.relative_to(top), frozenset(copier.untracked_binaries))


def _repository_of(project: Path) -> tuple[Path, set[Path]]:
    """The top of the project's git repository and the files that it tracks.

    A project that belongs to no repository is its own top, and has no tracked files.
    """
    top = Path(_git(project, "rev-parse", "--show-toplevel").strip() or project)
    names = _git_list(top, "ls-files", "-z", "--recurse-submodules")
    tracked = {top / name for name in names}
    if top == project or any(project / name in tracked for name in _PROJECT_FILES):
        return top, tracked
    return project, set()


class _Copier:
    def __init__(self, top: Path, copy: Path, tracked: set[Path]) -> None:
        self.untracked_binaries: set[Path] = set()
        self._top = top
        self._copy = copy
        self._tracked = set(tracked)  # and the folders that hold them
        for path in tracked:
            self._tracked.update(path.parents)

    def copy_folder(self, folder: Path) -> None:
        self._destination(folder).mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if path not in self._tracked and self._is_tool_folder(path):
                continue
            if path.is_dir() and not path.is_symlink():
                self.copy_folder(path)
                continue
            self.copy_file(path)
            if path not in self._tracked and _matches(path, _COMPILED_FILES):
                self.untracked_binaries.add(path.relative_to(self._top))

    def copy_file(self, path: Path) -> None:
        """A link that leads out of the copy is followed, so that no build writes through it."""
        destination = self._destination(path)
        destination.parent.mkdir(parents=True, exist_ok=True)
        real = Path(os.path.realpath(path))
        if path.is_symlink() and real.is_relative_to(self._top):
            destination.symlink_to(os.path.relpath(real, path.parent))
        elif real.is_dir() and not self._top.is_relative_to(real):
            shutil.copytree(real, destination, ignore=shutil.ignore_patterns(*_TOOL_FOLDERS))
        elif real.is_file():
            shutil.copy2(real, destination)

    def _destination(self, path: Path) -> Path:
        return self._copy / path.relative_to(self._top)

    def _is_tool_folder(self, path: Path) -> bool:
        # Our own scratch folder may lie within the project.
        if path == self._copy.parent or _matches(path, _TOOL_FOLDERS):
            return True
        if not path.is_dir() or self._is_in_a_package(path):
            return False
        is_in_build = path.parent.name == "build" and _is_project(path.parent.parent)
        if is_in_build and _matches(path, _SETUPTOOLS_FOLDERS):
            return True
        return _holds(path, _MARKS_OF_TOOL_FOLDERS) and not _holds(path, _MARKS_OF_SOURCE_FOLDERS)

    def _is_in_a_package(self, path: Path) -> bool:
        """Then it may be the package's data, whatever it looks like."""
        for folder in path.parents:
            if folder == self._top or _is_project(folder):
                return False
            if (folder / "__init__.py").exists():
                return True
        return False


def _matches(path: Path, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)


def _holds(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / name).exists() for name in names)


def _copy_history(top: Path, copy: Path, clone: Path) -> None:
    """Give `copy` a .git of its own, since even `git describe` writes to a repository.

    It shares the original's objects. `clone` is a free path to make it in.
    """
    _git(top, "clone", "--quiet", "--shared", "--no-checkout", "--", str(top), str(clone))
    if not (clone / ".git").is_dir():
        return
    (clone / ".git").rename(copy / ".git")
    index = top / _git(top, "rev-parse", "--git-path", "index").strip()
    shutil.copy(index, copy / ".git")
    # With a history, `git submodule update` finds a submodule up to date and fetches nothing.
    for name in _git_list(top, "submodule", "--quiet", "foreach", 'printf "%s\\0" "$sm_path"'):
        if (copy / name).is_dir():
            _copy_history(top / name, copy / name, clone)


def _git(folder: Path, *arguments: str) -> str:
    """What git prints; nothing if it fails or is not installed."""
    if not shutil.which("git"):
        return ""
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True)
    return "" if done.returncode else os.fsdecode(done.stdout)


def _git_list(folder: Path, *arguments: str) -> list[str]:
    """The names that git prints, each followed by NUL."""
    return [name for name in _git(folder, *arguments).split("\0") if name]


def _unpack_sdist(path: str, copy: Path) -> Path:
    if path.lower().endswith(".whl"):
        raise ConfigError(f"{path} is built already; name the project's folder or its sdist")
    copy.mkdir()
    _extract(path, copy)
    for folder in (copy, *sorted(copy.iterdir())):
        if _is_project(folder):
            return folder.relative_to(copy)
    raise ConfigError(f"{path} is no sdist: it has no pyproject.toml or setup.py")


def _extract(path: str, folder: Path) -> None:
    failure = f"{path} can't be unpacked as an sdist"
    try:
        if zipfile.is_zipfile(path):
            shutil.unpack_archive(path, folder, "zip")
        else:
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
    except tarfile.ReadError:
        raise ConfigError(f"{failure}: it is no tar or zip archive") from None
    except Exception as error:  # the decompressors have errors of their own
        raise ConfigError(f"{failure}: {cause(error)}") from None


def _is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _PROJECT_FILES)
