"""What a scan is asked for, and which files it leaves out. Pure."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from cpugate.cpu.target import Target
from cpugate.formats.names import is_named_like_a_wheel
from cpugate.packages.package import Package


@dataclass(frozen=True)
class ScanRequest:
    paths: tuple[str, ...]
    targets: tuple[Target, ...]
    ignore: tuple[str, ...] = ()  # globs
    left_out: frozenset[str] = frozenset()  # whole paths
    require_stamp: bool = False
    audited: bool = True
    strict: bool = False
    root: str = ""  # a folder that stands for /, and holds `paths`
    requirements: tuple[str, ...] = ()  # files that list packages, whose wheels are fetched
    python: tuple[int, ...] = ()  # the version that those wheels are for; by default, ours
    is_free_threaded: bool = False  # of that Python, if it is given
    # Wheels that were fetched: by each one's own name, where it lies.
    wheels: Mapping[str, str] = field(default_factory=dict)
    # By path, the files of an environment, with their packages. Most of them are no binaries.
    installed: Mapping[str, Package | None] = field(default_factory=dict)
    is_environment: bool = False  # it asks about packages, which may all be pure Python

    @property
    def wheels_python(self) -> tuple[tuple[int, ...], bool]:
        """The version of the Python that wheels are fetched for, and if it is free-threaded."""
        if self.python:
            return self.python, self.is_free_threaded
        return sys.version_info[:3], "t" in getattr(sys, "abiflags", "")

    def keeps(self, path: str) -> bool:
        """Whether it is not left out, and no glob of `ignore` matches.

        A glob with a slash matches any run of whole names in the path. One without matches a
        single name: the file's, a wheel's, or that of a folder below a path that the user named.
        """
        if path in self.left_out:
            return False
        if not self.ignore:
            return True
        names = os.path.abspath(path).split(os.sep)
        single_names = [*self._below_what_was_named(names), *filter(is_named_like_a_wheel, names)]
        whole_path = "/" + "/".join(names) + "/"
        globs = (glob.replace(os.sep, "/") for glob in self.ignore)
        return not any(_matches(glob, whole_path, single_names) for glob in globs)

    def _below_what_was_named(self, names: list[str]) -> list[str]:
        for depth in range(1, len(names)):
            folder = os.path.normpath(os.sep.join([*names[:depth], ""]))
            if folder in self._named_paths:
                return names[depth:]
        return names[-1:]

    @cached_property
    def _named_paths(self) -> frozenset[str]:
        named = filter(None, (*self.paths, *self.requirements, self.root))
        return frozenset(map(os.path.abspath, named))


def _matches(glob: str, whole_path: str, single_names: Sequence[str]) -> bool:
    if "/" not in glob:
        return any(fnmatchcase(name, glob) for name in single_names)
    # `**/` may also stand for no folder at all.
    for form in (glob.removeprefix("./"), glob.replace("**/", "")):
        form = form.strip("/")
        if "/" in form and fnmatchcase(whole_path, f"*/{form}/*"):
            return True
        if "/" not in form and _matches(form, whole_path, single_names):
            return True
    return False
