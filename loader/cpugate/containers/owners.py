"""Which package each binary belongs to, on disk or in a tree."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cpugate.containers.installed import (
    conda_packages,
    is_prefix,
    python_packages,
    read_text,
    sites_under,
)
from cpugate.containers.records import (
    conda_files,
    json_metadata,
    json_object,
    python_metadata,
    recorded_files,
)
from cpugate.containers.tree import TEXT, Tree


class Owner(NamedTuple):
    name: str
    version: str


def owners_on_disk(paths: Iterable[str]) -> dict[str, Owner]:
    """By the records in the folders above the files."""
    wanted = {os.path.abspath(path): path for path in paths}
    owners: dict[str, Owner] = {}
    # The outer folders come last, so conda's name wins, which is the one to ask conda for.
    for folder in sorted(
        {parent for path in wanted for parent in Path(path).parents}, reverse=True
    ):
        is_venv = os.path.exists(folder / "pyvenv.cfg")  # its programs are not below its packages
        sites = [folder, *(sites_under(folder) if is_venv else ())]
        for package in (
            *(p for site in sites for p in python_packages(site)),
            *conda_packages(folder),
        ):
            owned = (os.path.normpath(os.path.join(package.root, name)) for name in package.listed)
            owner = Owner(package.name, package.version)
            owners |= {wanted[path]: owner for path in owned if path in wanted}
    for whole, path in wanted.items():
        if path not in owners and (npm := _npm_owner(Path(whole).as_posix(), read_text)):
            owners[path] = npm
    return owners


def is_environment(path: str) -> bool:
    """Whether packages are installed in this folder, or could be. It may hold no binary."""
    is_site = os.path.basename(os.path.abspath(path)) in ("site-packages", "dist-packages")
    return is_site or is_prefix(path)


def owners_in(tree: Tree, names: Iterable[str]) -> dict[str, Owner]:
    listed = {tree.resolve(name): owner for owner, files in _records(tree) for name in files}
    whole = _archives_own(tree)
    found = {name: listed.get(name) or _npm_owner(name, tree.text) or whole for name in names}
    return {name: owner for name, owner in found.items() if owner}


def _records(tree: Tree) -> Iterator[tuple[Owner, Iterable[str]]]:
    """dpkg's, pip's and conda's. The later win, as they name what the user installed."""
    versions = dict(map(_from_control, tree.text("var/lib/dpkg/status").split("\n\n")))
    texts = [name for name, _ in tree.of_kind(TEXT)]
    for name in texts:
        if name.startswith("var/lib/dpkg/info/"):
            package = posixpath.basename(name).removesuffix(".list").partition(":")[0]
            yield Owner(package, versions.get(package, "")), tree.text(name).splitlines()
    for name in texts:
        info, _, file = name.rpartition("/")
        if file == "RECORD" and (about := python_metadata(tree.text(f"{info}/METADATA"))):
            files = (f"{info}/../{each}" for each in recorded_files(tree.text(name)))
            yield Owner(about.name, about.version), files
    for name in texts:
        record = json_object(tree.text(name)) if "conda-meta/" in name else {}
        if about := json_metadata(record):
            files = (f"{name}/../../{each}" for each in conda_files(record))
            yield Owner(about.name, about.version), files


def _archives_own(tree: Tree) -> Owner | None:
    """Of a .deb, a conda package, or npm's tgz."""
    if control := tree.text("DEBIAN/control"):
        return _from_control(control)
    return _from_json(tree.text("info/index.json") or tree.text("package/package.json"))


def _npm_owner(path: str, read: Callable[[str], str]) -> Owner | None:
    match = re.match(r"(?:.*/)?node_modules/(?:@[^/]+/)?[^/]+/", path)
    return _from_json(read(match[0] + "package.json")) if match else None


def _from_control(text: str) -> Owner:
    """One paragraph of deb-control(5)."""
    fields = dict(re.findall(r"^(Package|Version): *(.*?)\s*$", text, re.MULTILINE))
    return Owner(fields.get("Package", ""), fields.get("Version", ""))


def _from_json(text: str) -> Owner | None:
    about = json_metadata(json_object(text))
    return Owner(about.name, about.version) if about else None
