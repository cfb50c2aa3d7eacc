"""Where an interpreter keeps its packages. It is not run."""

from __future__ import annotations

import os
import re
import shutil
import site
import sys
from pathlib import Path
from typing import NamedTuple

from cpugate._text import parse_version
from cpugate.errors import ConfigError
from cpugate.packages.installed import is_prefix, is_site, read_text, sites_under

# What pipx, `uv tool` and uvx leave beside the environment that they make for a tool.
_TOOL_MARKS = ("pipx_metadata.json", "uv-receipt.toml", "../../CACHEDIR.TAG")


class Location(NamedTuple):
    sites: list[Path]  # the folders of packages, in the order of `sys.path`
    prefix: Path  # the environment's own folder, which holds conda's records if it has any


def locate(python: str | None) -> Location:
    """`python` is an interpreter or an environment's folder. None is the one that a user means."""
    python = python or _active_python()
    if python is None:
        return _own_location()
    if os.path.isdir(python):
        prefix = Path(python).resolve()
        has_python = (prefix / "pyvenv.cfg").exists() or (prefix / "bin/python").exists()
        sites = sites_of(prefix / "bin/python") if has_python else sites_under(prefix)
    elif program := shutil.which(python):
        sites = sites_of(program)
        folder = Path(os.path.abspath(program)).parent.resolve()
        prefix = folder.parent if folder.name in ("bin", "Scripts") else folder
    else:
        raise ConfigError(f"{python}: no such interpreter or folder")
    if not (sites or (prefix / "conda-meta").is_dir()):
        raise ConfigError(f"{python}: it has no site-packages folder")
    return Location(sites, prefix)


def interpreter_of(python: str | None, location: Location) -> str:
    """The program to run, for the argument that gave `location`."""
    if python and not os.path.isdir(python):
        candidates = [python]
    elif location.prefix == Path(sys.prefix):
        candidates = [sys.executable]
    else:
        candidates = [str(location.prefix / "bin" / name) for name in ("python", "python3")]
    for candidate in candidates:
        if program := shutil.which(candidate):
            return os.path.abspath(program)
    raise ConfigError(f"{location.prefix} has no interpreter to run; name one with --python")


def is_active(location: Location) -> bool:
    """Whether a plain `pip` installs into it."""
    program = shutil.which("pip")
    return bool(program and Path(program).parent.parent.resolve() == location.prefix.resolve())


def python_of(location: Location) -> tuple[tuple[int, ...], bool]:
    """The version of its Python, and whether that is free-threaded."""
    names = [folder.parent.name for folder in location.sites]
    is_free_threaded = any(name.endswith("t") for name in names)
    if location.prefix == Path(sys.prefix):
        return sys.version_info[:3], is_free_threaded
    settings = _venv_settings(location.prefix)
    names.insert(0, "python" + (settings.get("version") or settings.get("version_info", "")))
    names += [
        path.name.replace("-", "", 1) for path in location.prefix.glob("conda-meta/python-3*")
    ]
    for name in names:
        if version := re.match(r"python(3\.\d+(\.\d+)?)", name):
            return parse_version(version[1]), is_free_threaded
    raise ConfigError(f"{location.prefix}: the version of its CPython can't be told")


def is_environment(folder: str) -> bool:
    """Whether packages are installed in this folder, or could be. It may hold no binary."""
    return is_site(Path(os.path.abspath(folder))) or is_prefix(Path(folder))


def python_path() -> list[Path]:
    """The folders of PYTHONPATH, which come before every site."""
    text = os.environ.get("PYTHONPATH", "")
    folders = [Path(name).resolve() for name in text.split(os.pathsep)] if text else []
    return [folder for folder in folders if folder.is_dir()]


def sites_of(python: str | Path) -> list[Path]:
    """The folders of packages that this interpreter uses, by its prefix and its pyvenv.cfg."""
    # A virtual environment's interpreter is a link, which must not be followed.
    folder = Path(os.path.abspath(python)).parent
    for prefix in (folder.parent, folder):
        settings = _venv_settings(prefix)
        if not settings:
            continue
        sites = sites_under(prefix)
        if settings.get("include-system-site-packages", "").lower() == "true":
            sites += _base_sites(Path(settings.get("home", ""), "python"))
        return sites
    return _base_sites(Path(python))


def _venv_settings(prefix: Path) -> dict[str, str]:
    settings = {}
    for line in read_text(prefix / "pyvenv.cfg").splitlines():
        key, _, value = line.partition("=")
        settings[key.strip().lower()] = value.strip()
    return settings


def _base_sites(python: Path) -> list[Path]:
    program = python.resolve()
    sites = _user_sites() + sites_under(program.parent.parent)
    sites += sites_under(program.parent)
    return [folder for folder in sites if _is_for(program.name, folder)]


def _user_sites() -> list[Path]:
    if os.environ.get("PYTHONNOUSERSITE"):
        return []
    return sites_under(Path(os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local")))


def _is_for(program_name: str, folder: Path) -> bool:
    """One prefix may hold several versions: /usr/lib/python3.9, /usr/lib/python3.11."""
    version_folder = folder.parent.name
    return "." not in program_name or "." not in version_folder or version_folder == program_name


def _own_location() -> Location:
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders = [site.getusersitepackages(), *folders]
    sites = [Path(folder).resolve() for folder in folders if os.path.isdir(folder)]
    return Location(sites, Path(sys.prefix))


def _active_python() -> str | None:
    """pipx and uvx run cpugate in an environment of its own, which is not the one that is meant."""
    if any(os.path.exists(os.path.join(sys.prefix, mark)) for mark in _TOOL_MARKS):
        return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or "python3"
    return None
