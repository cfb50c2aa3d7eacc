"""The packages of any Python's environment, and which of them owns a file. No Python is run.

Editable installs are found by PyPA's "Direct URL". `records` parses each file.
"""

from __future__ import annotations

import glob
import os
import urllib.parse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cpugate.containers.records import (
    Requires,
    conda_files,
    decoded,
    json_metadata,
    json_object,
    python_metadata,
    recorded_files,
)

# Below a prefix: POSIX, Debian's own and its /usr/local, and Windows.
_SITE_PATTERNS = (
    "lib*/p*/site-packages",
    "lib/python3*/dist-packages",
    "local/lib/python3*/dist-packages",
    "Lib/site-packages",
)


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    installer: str  # "pip", "uv", "conda"; empty if it left no name
    root: Path  # what its list of files is relative to
    listed: tuple[str, ...]
    project: Path | None = None  # the source folder of an editable install
    requires: Requires = ()

    def files(self) -> list[Path]:
        """What its installer recorded. An editable install's own files are under `project`."""
        return [Path(os.path.normpath(self.root / name)) for name in self.listed]

    def lists(self, path: Path) -> bool:
        named = (name for name in self.listed if name.endswith(path.name))
        return any((self.root / name).resolve() == path for name in named)


def owner_of(file: str | Path, sites: Iterable[Path] = ()) -> Package | None:
    """The package that installed `file`.

    Its records are looked for in the folders above it. Those of an editable install are elsewhere,
    and are found only in `sites`.
    """
    path = Path(file).resolve()
    nearby = [site for folder in path.parents for site in (folder, *sites_under(folder))]
    editables = []
    for site in dict.fromkeys([*nearby, *sites]):
        for package in python_packages(site):
            # conda's own record has the name to ask conda for.
            if package.lists(path):
                return (package.installer == "conda" and _conda_owner(path)) or package
            # A virtual environment often lies within the project.
            if package.project in path.parents and not _within_another(path, package):
                editables.append(package)
    innermost = max(editables, key=lambda package: len(str(package.project)), default=None)
    return _conda_owner(path) or innermost


def sites_of(python: str | Path) -> list[Path]:
    """The folders of packages that this interpreter uses, by its prefix and its pyvenv.cfg."""
    # A virtual environment's interpreter is a link, which must not be followed.
    folder = Path(os.path.abspath(python)).parent
    for prefix in (folder.parent, folder):
        if settings := read_text(prefix / "pyvenv.cfg"):
            pairs = (line.partition("=")[::2] for line in settings.splitlines())
            values = {key.strip().lower(): value.strip() for key, value in pairs}
            shares = values.get("include-system-site-packages", "").lower() == "true"
            base = _base_sites(Path(values.get("home", ""), "python")) if shares else []
            return sites_under(prefix) + base
    return _base_sites(Path(python))


def is_prefix(folder: str | Path) -> bool:
    """Whether this is the top of a virtual environment, or of one of conda's."""
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))


def sites_under(prefix: Path) -> list[Path]:
    found = (prefix / name for each in _SITE_PATTERNS for name in glob.glob(each, root_dir=prefix))
    return list(dict.fromkeys(path.resolve() for path in sorted(found)))


def python_packages(site: Path) -> Iterator[Package]:
    """Those with a `.dist-info` or an `.egg-info` in this folder, or linked by an `.egg-link`."""
    for name in sorted(glob.glob("*.*-*", root_dir=site)):
        if name.endswith(".dist-info"):
            yield from _from_dist_info(site / name)
        elif name.endswith(".egg-info"):
            yield from _from_egg_info(site / name, None)
        elif name.endswith(".egg-link"):
            project = (site / read_text(site / name).partition("\n")[0].strip()).resolve()
            for info in glob.glob("*.egg-info", root_dir=project):
                yield from _from_egg_info(project / info, project)


def conda_packages(prefix: Path) -> Iterator[Package]:
    for name in sorted(glob.glob("conda-meta/*.json", root_dir=prefix)):
        record = json_object(read_text(prefix / name))
        if "files" in record and (about := json_metadata(record)):
            files = conda_files(record)
            yield Package(about.name, about.version, "conda", prefix, files, None, about.requires)


def _base_sites(python: Path) -> list[Path]:
    folder = python.resolve().parent
    user = Path(os.path.expanduser("~/.local"))
    sites = sites_under(user) + sites_under(folder.parent) + sites_under(folder)
    # One prefix may hold several versions: /usr/lib/python3.9, /usr/lib/python3.11.
    own = python.resolve().name
    return [s for s in sites if "." not in own or "." not in s.parent.name or s.parent.name == own]


def _conda_owner(path: Path) -> Package | None:
    packages = (package for prefix in path.parents for package in conda_packages(prefix))
    return next((package for package in packages if package.lists(path)), None)


def _within_another(path: Path, editable: Package) -> bool:
    between = (folder for folder in path.parents if editable.project in folder.parents)
    return any(os.path.exists(folder / "pyvenv.cfg") for folder in between)


def _from_dist_info(info: Path) -> Iterator[Package]:
    origin, project = json_object(read_text(info / "direct_url.json")), None
    if isinstance(origin.get("dir_info"), dict) and origin["dir_info"].get("editable"):
        from urllib.request import url2pathname  # it brings in a whole HTTP client

        url = urllib.parse.urlsplit(str(origin.get("url", "")))
        project = Path(url2pathname(url.path)).resolve()
    if about := python_metadata(read_text(info / "METADATA")):
        name, version, requires = about
        installer = read_text(info / "INSTALLER").strip()
        listed = recorded_files(read_text(info / "RECORD")) or _unrecorded(info, name)
        yield Package(name, version, installer, info.parent, listed, project, requires)


def _from_egg_info(info: Path, project: Path | None) -> Iterator[Package]:
    listed = tuple(read_text(info / "installed-files.txt").splitlines())
    if about := python_metadata(read_text(info if info.is_file() else info / "PKG-INFO")):
        name, version, requires = about
        root, files = (
            (info, listed) if listed or project else (info.parent, _unrecorded(info, name))
        )
        yield Package(name, version, "", root, files, project, requires)


def _unrecorded(info: Path, name: str) -> tuple[str, ...]:
    """Distributions leave out the list of files, so the package's modules stand in for it."""
    modules = read_text(info / "top_level.txt").split() or [name.replace("-", "_"), name.lower()]
    return tuple(
        file for each in dict.fromkeys(modules) for file in module_files(info.parent, each)
    )


def module_files(site: Path, module: str) -> list[str]:
    """The files of a top-level module or package, relative to `site`."""
    patterns = (f"{glob.escape(module)}.*{end}" for end in ("py", "so", "pyd"))
    found = [name for each in patterns for name in glob.glob(each, root_dir=site)]
    for folder, _, names in os.walk(site / module) if module.isidentifier() else ():
        found += [Path(folder, name).relative_to(site).as_posix() for name in names]
    return found


def read_text(path: str | Path) -> str:
    """Empty if the file is not there, as most records may not be."""
    try:
        return decoded(Path(path).read_bytes()) if os.path.isfile(path) else ""
    except OSError:
        return ""
