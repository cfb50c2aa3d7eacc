"""What an sdist or a project's folder says that it requires. It is not built."""

from __future__ import annotations

import importlib.metadata
import re
import tarfile
import tomllib
import zipfile
import zlib
from collections.abc import Mapping
from lzma import LZMAError
from pathlib import Path
from typing import Any, NoReturn

from packaging.markers import Marker
from packaging.requirements import Requirement

from cpugate.packages import records

_MAX_BYTES = 16 << 20
# Below an sdist's top folder. setuptools puts its record beside the packages.
_DESCRIPTIONS = re.compile(
    r"(?:\./)?[^/]+/(?:(?:src/|lib/)?[^/]+(?=\.egg-info/))?"
    r"(pyproject\.toml|PKG-INFO|\.egg-info/PKG-INFO|\.egg-info/requires\.txt)"
)
# Before these, PKG-INFO could be silent on requirements that a build would find.
_SILENT_METADATA = ("1.0", "1.1", "1.2", "2.0", "2.1")
_DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError)


def requirements_of(source: Path) -> list[Requirement] | None:
    """None if only a build would tell."""
    try:
        if source.is_dir():
            return _of_project(_project_in(source))
        texts = _descriptions_in(source)
        project = tomllib.loads(texts.get("pyproject.toml", "")).get("project", {})
        declared = _of_project(project)
        return _of_record(texts) if declared is None else declared
    except (*_DAMAGE, RuntimeError, ValueError, TypeError, AttributeError):
        return None


def project_name(folder: Path) -> str:
    """Empty if only a build would tell."""
    try:
        return Requirement(_project_in(folder)["name"]).name
    except (OSError, ValueError, LookupError, TypeError):
        return ""


def _project_in(folder: Path) -> Any:
    text = (folder / "pyproject.toml").read_text(encoding="utf-8-sig")
    return tomllib.loads(text).get("project", {})


def _of_project(project: Mapping[str, Any]) -> list[Requirement] | None:
    if not project or {"dependencies", "optional-dependencies"} & set(project.get("dynamic", ())):
        return None
    requirements = list(map(Requirement, project.get("dependencies", ())))
    for extra, lines in project.get("optional-dependencies", {}).items():
        for requirement in map(Requirement, lines):
            own_marker = f"({requirement.marker}) and " if requirement.marker else ""
            requirement.marker = Marker(f"{own_marker}extra == '{extra}'")
            requirements.append(requirement)
    return requirements


def _of_record(texts: Mapping[str, str]) -> list[Requirement] | None:
    """As the build of the sdist found them."""
    if "PKG-INFO" not in texts:
        return None
    record = _Record(texts)
    if lines := record.requires:
        return list(map(Requirement, lines))
    dynamic = map(str.lower, record.metadata.get_all("Dynamic", []))
    may_be_silent = record.metadata["Metadata-Version"] in _SILENT_METADATA
    may_be_silent = may_be_silent or "requires-dist" in dynamic
    # setuptools writes no requires.txt if there are none.
    return None if may_be_silent and ".egg-info/PKG-INFO" not in texts else []


class _Record(importlib.metadata.Distribution):
    """The standard library knows setuptools' requires.txt."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def read_text(self, filename: str) -> str | None:
        return self._texts.get(filename) or self._texts.get(f".egg-info/{filename}")

    def locate_file(self, path: object) -> NoReturn:
        raise NotImplementedError


def _descriptions_in(sdist: Path) -> dict[str, str]:
    texts = {}
    if zipfile.is_zipfile(sdist):
        with zipfile.ZipFile(sdist) as zipped:
            for match in filter(None, map(_DESCRIPTIONS.fullmatch, zipped.namelist())):
                with zipped.open(match[0]) as file:
                    texts[match[1]] = records.decoded(file.read(_MAX_BYTES))
        return texts
    with tarfile.open(sdist) as tarred:
        for member in tarred:
            found = _DESCRIPTIONS.fullmatch(member.name)
            if found and member.isreg() and (stream := tarred.extractfile(member)):
                texts[found[1]] = records.decoded(stream.read(_MAX_BYTES))
    return texts
