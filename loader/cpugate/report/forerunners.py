"""Which file of an earlier report each file stands for, though its name has changed. Pure."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from cpugate.formats.names import split_suffix
from cpugate.gate.family import family_name

_HASH = re.compile(r"-[0-9a-f]{8}(?:[0-9a-f]{8})*\b|^[0-9a-f]{20}(?=__)")  # auditwheel's, mypyc's
_VERSION = re.compile(r"[-._]v?\d+(?:\.\d+)+\w*|\.\d+\b")
_MAJOR_VERSION = re.compile(r"\.(\d+)\b")
# How many of the folders above two files must agree, from the surest match on.
_FOLDERS_IN_COMMON = (6, 2, 1, 0)


def forerunners(now: Mapping[str, str], earlier: Mapping[str, str]) -> dict[str, str]:
    """Both give each path's package. An earlier file stands for only one, its closest match."""
    found = {path: path for path in now if path in earlier}
    for folders in _FOLDERS_IN_COMMON:
        for folder_key in (_less_versions, _less_wheel_tags):
            for name_key in _NAME_KEYS:
                _pair(found, now, earlier, _path_key(name_key, folder_key, folders))
    return found


def _pair(
    found: dict[str, str],
    now: Mapping[str, str],
    earlier: Mapping[str, str],
    key: Callable[[str], object],
) -> None:
    """Add to `found` the files that are still unpaired, and have equal keys."""
    waiting: dict[object, list[str]] = {}
    for path in sorted(earlier.keys() - found.values()):
        waiting.setdefault(key(path), []).append(path)
    for path in sorted(now.keys() - found.keys()):
        candidates = waiting.get(key(path), [])
        for candidate in candidates:
            packages = {now[path], earlier[candidate]} - {""}
            if len(packages) <= 1:
                found[path] = candidate
                candidates.remove(candidate)
                break


def _path_key(
    name_key: Callable[[str], object], folder_key: Callable[[str], str], folders: int
) -> Callable[[str], object]:
    def key(path: str) -> object:
        name, *above = reversed(path.replace("\\", "/").split("/"))
        return name_key(name), *map(folder_key, above[:folders])

    return key


def _less_versions(name: str) -> str:
    return _VERSION.sub("", _HASH.sub("", name))


def _less_wheel_tags(folder: str) -> str:
    return _less_versions(folder.split("-")[0] if folder.endswith(".whl") else folder)


def _stem(name: str) -> str:
    """Less its suffix, which has a Python's tag, and less any version or hash."""
    return _less_versions(split_suffix(name)[0])


def _stem_and_major_version(name: str) -> tuple[str, ...]:
    return _stem(name), *_MAJOR_VERSION.findall(name)[:1]


def _stem_less_label(name: str) -> str:
    return _stem(family_name(name))


# What two names of one file have in common, from the most to the least.
_NAME_KEYS = (str, _stem_and_major_version, _stem, _stem_less_label)
