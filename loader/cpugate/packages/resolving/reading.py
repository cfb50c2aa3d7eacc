"""Tell by its name what kind of file lists the packages, and read it."""

from __future__ import annotations

import os
import tomllib
from typing import Any

from packaging.requirements import Requirement

from cpugate._files import read_settings
from cpugate.errors import ConfigError, FileError
from cpugate.packages.resolving import poetry, uv
from cpugate.packages.resolving.locks import Lock, lock_in
from cpugate.packages.resolving.requirement_files import MAX_BYTES, RequirementFiles
from cpugate.packages.resolving.settings import Settings
from cpugate.packages.resolving.wanted import Wanted

_EXPORT = "export a requirements.txt with `{}`, and name that"
_INSTALL_NPM = "run `npm ci`, and then `cpugate check node_modules`"
_CREATE_CONDA = (
    "conda's packages are not fetched. Create the environment with "
    "`conda env create -p ./env -f FILE`, and run `cpugate check ./env`"
)
# By the end of a file's name.
_ADVICE = {
    "pdm.lock": _EXPORT.format("pdm export"),
    "pipfile": _EXPORT.format("pipenv requirements"),
    "pipfile.lock": _EXPORT.format("pipenv requirements"),
    "setup.py": _EXPORT.format("pip freeze"),
    "setup.cfg": _EXPORT.format("pip freeze"),
    "package.json": _INSTALL_NPM,
    "package-lock.json": _INSTALL_NPM,
    "pnpm-lock.yaml": "run `pnpm install`, and then `cpugate check node_modules`",
    "yarn.lock": "run `yarn install`, and then `cpugate check node_modules`",
    "pixi.lock": "run `pixi install`, and then `cpugate check .pixi/envs`",
    ".yml": _CREATE_CONDA,
    ".yaml": _CREATE_CONDA,
}
# The keys of [tool.NAME] by which a tool would take other releases than pip does.
_RESOLVER_KEYS = {
    "uv": {
        *("sources", "index", "index-url", "extra-index-url", "find-links", "workspace"),
        *("constraint-dependencies", "override-dependencies", "exclude-dependencies"),
        *("exclude-newer", "prerelease", "resolution", "no-binary", "no-binary-package"),
    },
    "poetry": {"dependencies", "source"},
}


def read_packages(path: str, settings: Settings, scratch: str) -> Lock | Wanted:
    """The options in a requirements file go into `settings`."""
    name = os.path.basename(path).lower()
    for ending, advice in _ADVICE.items():
        if name.endswith(ending):
            raise ConfigError(f"{path}: {advice}")
    if name.endswith("uv.lock"):
        return _uv_lock(path, scratch)
    if name.endswith("poetry.lock"):
        return _poetry_lock(path)
    files = RequirementFiles(settings)
    if name.endswith(".toml"):
        document = toml_document(path)
        if "lock-version" in document or name.startswith("pylock."):
            return lock_in(document, path)
        if lock_path := _lock_of_project(document, path):
            return read_packages(lock_path, settings, scratch)
        _add_project(document, path, files.wanted)
    else:
        files.read(path)
    if not files.wanted.requirements:
        raise ConfigError(f"{path}: it names no package")
    for constraints in settings.constraint_files:
        files.read(constraints, are_constraints=True)
    return files.wanted


def toml_document(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_settings(path, MAX_BYTES).decode("utf-8-sig"))
    except FileError as error:
        raise ConfigError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not a valid {os.path.basename(path)}: {error}") from None


def _uv_lock(path: str, scratch: str) -> Lock:
    original = toml_document(path)
    if os.path.basename(path) != "uv.lock":
        raise ConfigError(f"{path}: uv reads a lock only under the name uv.lock")
    document = tomllib.loads(uv.exported_lock(path, scratch))
    if environments := original.get("supported-markers"):  # which the export leaves out
        document.setdefault("environments", environments)
    return lock_in(document, path)


def _poetry_lock(path: str) -> Lock:
    try:
        return lock_in(poetry.as_pylock(toml_document(path)), path)
    except (LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path}: not a valid poetry.lock: {error!r}") from None


def _lock_of_project(document: dict[str, Any], path: str) -> str:
    """The lock that decides in place of a pyproject.toml; empty if it can be resolved as it is."""
    for tool, keys in _RESOLVER_KEYS.items():
        table = _table(_table(document, "tool"), tool)
        if used := sorted(keys & table.keys()):
            lock_path = os.path.join(os.path.dirname(path), f"{tool}.lock")
            if not os.path.exists(lock_path):
                why = f"only {tool} can resolve its tool.{tool}.{used[0]}"
                raise ConfigError(f"{path}: {why}; run `{tool} lock` first")
            return lock_path
    return ""


def _add_project(document: dict[str, Any], path: str, wanted: Wanted) -> None:
    project = _table(document, "project")
    try:
        if not project or "dependencies" in project.get("dynamic", ()):
            why = "only a build would tell its dependencies, as [project] does not list them"
            raise ConfigError(f"{path}: {why}; name its lock file, or a requirements.txt")
        lines = project.get("dependencies", [])
        if not isinstance(lines, list):
            raise TypeError("`dependencies` must be a list")
        wanted.requirements += map(Requirement, lines)
    except ConfigError:
        raise
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{path}: not a valid pyproject.toml: {error}") from None
    wanted.requires_python = str(project.get("requires-python", ""))


def _table(document: dict[str, Any], key: str) -> dict[str, Any]:
    table = document.get(key)
    return table if isinstance(table, dict) else {}
