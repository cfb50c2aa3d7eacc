"""A clean copy of a project's source. Nothing of the project itself is changed."""

from __future__ import annotations

import os
import shutil
import subprocess
import tarfile
import zipfile
from fnmatch import fnmatch
from pathlib import Path

from cpugate._files import cause
from cpugate.errors import ConfigError

# What earlier builds and tools leave. A build would take old objects for up to date.
_BUILD_PRODUCTS = (
    *(".git", ".hg", ".tox", ".nox", ".eggs", "__pycache__", "_skbuild", ".mesonpy-*"),
    *("*.o", "*.cpython-*.so", "*.abi3.so", "*.pyd"),
)
_IN_BUILD = ("lib", "lib.*", "temp.*", "bdist.*")  # setuptools' folders in build/
_MARKS_OF_TOOL_FOLDERS = (
    "CACHEDIR.TAG",
    "pyvenv.cfg",
    "CMakeCache.txt",
    "meson-private",
    "conda-meta",
)
_COMPILED = (".a", ".so", ".dylib", ".lib", ".obj", ".dll")
_PROJECT_FILES = ("pyproject.toml", "setup.py")


def copy_source(source: str, copy: Path, out: str) -> Path:
    """Fill the new folder `copy`. Returns the project's folder, relative to it."""
    if not os.path.exists(source):
        raise ConfigError(f"{source}: no such folder or sdist")
    if not os.path.isdir(source):
        return _unpack_sdist(source, copy)
    project = Path(source).resolve()
    if not _is_project(project):
        raise ConfigError(f"{source} is no Python project: it has no pyproject.toml or setup.py")
    # A project in a larger repository may use its other files, and its history for a version.
    top = Path(_git(project, "rev-parse", "--show-toplevel").strip() or project)
    listed = _git(top, "ls-files", "-z", "--recurse-submodules").split("\0")
    tracked = {top / name for name in listed if name}
    if not any(project / name in tracked for name in _PROJECT_FILES) and top != project:
        top, tracked = project, set()
    copier = _Copier(top, copy, tracked, {Path(out).resolve(), copy.parent.resolve()} - {project})
    copier.copy_folder(project)
    for path in sorted(tracked):
        if not path.is_relative_to(project) and os.path.lexists(path):
            copier.copy_file(path)
    if tracked:
        _borrow_history(top, copy, copy.with_name("history"))
    return project.relative_to(top)


class _Copier:
    def __init__(self, top: Path, copy: Path, tracked: set[Path], skipped: set[Path]) -> None:
        self._top, self._copy, self._skipped = top, copy, skipped
        self._is_in_git = bool(tracked)
        self._tracked = tracked | {folder for path in tracked for folder in path.parents}

    def copy_folder(self, folder: Path) -> None:
        (self._copy / folder.relative_to(self._top)).mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if path not in self._tracked and self._is_build_product(path):
                continue
            if path.is_dir() and not path.is_symlink():
                self.copy_folder(path)
            else:
                self.copy_file(path)

    def copy_file(self, path: Path) -> None:
        """A link that leads out of the copy is followed, so that no build writes through it."""
        destination = self._copy / path.relative_to(self._top)
        destination.parent.mkdir(parents=True, exist_ok=True)
        real = Path(os.path.realpath(path))
        if path.is_symlink() and real.is_relative_to(self._top):
            destination.symlink_to(os.path.relpath(real, path.parent))
        elif real.is_dir() and not self._top.is_relative_to(real):
            shutil.copytree(real, destination, ignore=shutil.ignore_patterns(*_BUILD_PRODUCTS))
        elif real.is_file():
            shutil.copy2(real, destination)

    def _is_build_product(self, path: Path) -> bool:
        patterns = _BUILD_PRODUCTS + (_IN_BUILD if path.parent.name == "build" else ())
        if path in self._skipped or any(fnmatch(path.name, each) for each in patterns):
            return True
        if self._is_in_git and path.suffix in _COMPILED:
            return bool(_git(path.parent, "check-ignore", "--", path.name))
        has_mark = any((path / mark).exists() for mark in _MARKS_OF_TOOL_FOLDERS)
        return has_mark and not any((path / n).exists() for n in ("CMakeLists.txt", "meson.build"))


def _borrow_history(top: Path, copy: Path, clone: Path) -> None:
    """A clone that shares the objects, since even `git describe` writes to a repository."""
    _git(top, "clone", "--quiet", "--shared", "--no-checkout", "--", str(top), str(clone))
    if (clone / ".git").is_dir():
        (clone / ".git").rename(copy / ".git")
        shutil.copy(top / _git(top, "rev-parse", "--git-path", "index").strip(), copy / ".git")
        # With a history, `git submodule update` finds a submodule up to date and fetches nothing.
        listed = _git(top, "submodule", "--quiet", "foreach", 'printf "%s\\0" "$sm_path"')
        for name in filter(None, listed.split("\0")):
            if (copy / name).is_dir():
                _borrow_history(top / name, copy / name, clone)


def _git(folder: Path, *arguments: str) -> str:
    """What git prints; nothing if it fails or is not installed."""
    if not shutil.which("git"):
        return ""
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True)
    return "" if done.returncode else os.fsdecode(done.stdout)


def _unpack_sdist(path: str, copy: Path) -> Path:
    if path.lower().endswith(".whl"):
        raise ConfigError(f"{path} is built already; name the project's folder or its sdist")
    try:
        if zipfile.is_zipfile(path):
            shutil.unpack_archive(path, copy, "zip")
        else:
            with tarfile.open(path) as archive:
                archive.extractall(copy, filter="data")
    except Exception as error:  # the decompressors have errors of their own
        why = (
            "it is no tar or zip archive" if isinstance(error, tarfile.ReadError) else cause(error)
        )
        raise ConfigError(f"{path} can't be unpacked as an sdist: {why}") from None
    for folder in (copy, *sorted(copy.iterdir())) if copy.is_dir() else ():
        if _is_project(folder):
            return folder.relative_to(copy)
    raise ConfigError(f"{path} is no sdist: it has no pyproject.toml or setup.py")


def _is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _PROJECT_FILES)
