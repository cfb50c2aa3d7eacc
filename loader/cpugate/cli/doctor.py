from __future__ import annotations

import os
import shutil
import site
import sys
from pathlib import Path

import click

from cpugate.cli.rendering.diagnosis import print_diagnosis
from cpugate.cli.rendering.output import json_option, print_json
from cpugate.cli.scan_options import scan_with_progress, target_option
from cpugate.containers.environment import files_of, read_environment
from cpugate.containers.installed import sites_of, sites_under
from cpugate.containers.owners import Owner
from cpugate.errors import ConfigError
from cpugate.scanning.scan import ScanRequest, gather_targets


@click.command()
@click.argument("names", nargs=-1, metavar="[PACKAGE]...")
@click.option("--python", metavar="P", help="Judge this interpreter's environment, or this folder.")
@target_option
@click.option("--verbose", "-v", is_flag=True, help="Show the files and instructions.")
@json_option
def command(
    names: tuple[str, ...],
    python: str | None,
    targets: tuple[str, ...],
    verbose: bool,
    as_json: bool,
) -> None:
    """Name the installed packages that can't run on a CPU. None is imported.

    Exits 0 if all can run, 1 if some can't, 2 if that can't be told.
    """
    machines = gather_targets(targets)
    environment = read_environment(*_locate(python))
    named = [package for name in names for package in environment.named(name)]
    packages = environment.with_dependencies(named) if names else list(environment.packages)
    request = ScanRequest(
        # A file that no package lists can be imported too.
        () if names else tuple(map(str, environment.sites)),
        machines,
        listed=tuple((f, Owner(p.name, p.version)) for p in packages for f in files_of(p)),
        is_environment=True,
    )
    report = scan_with_progress(request)
    if as_json:
        print_json(report.to_json())
    else:
        print_diagnosis(report, environment, packages, verbose)
    raise SystemExit(report.exit_code)


def _locate(python: str | None) -> tuple[list[Path], Path]:
    """The folders of an environment's packages, and its own folder."""
    python = python or _active_python()
    if python is None:
        user = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
        folders = map(Path, (*user, *site.getsitepackages()))
        return [each.resolve() for each in folders if each.is_dir()], Path(sys.prefix)
    if os.path.isdir(python):
        prefix = Path(python).resolve()
        is_venv = (prefix / "pyvenv.cfg").exists()
        sites = sites_of(prefix / "bin/python") if is_venv else sites_under(prefix)
    elif program := shutil.which(python):
        sites, folder = sites_of(program), Path(os.path.abspath(program)).parent.resolve()
        prefix = folder.parent if folder.name in ("bin", "Scripts") else folder
    else:
        raise ConfigError(f"{python}: no such interpreter or folder")
    if not (sites or (prefix / "conda-meta").is_dir()):
        raise ConfigError(f"{python}: it has no site-packages folder")
    return sites, prefix


def _active_python() -> str | None:
    """pipx and uvx run cpugate in an environment of its own, which is not the one that is meant."""
    marks = ("pipx_metadata.json", "uv-receipt.toml", "../../CACHEDIR.TAG")
    if any(os.path.exists(os.path.join(sys.prefix, mark)) for mark in marks):
        return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or "python3"
    return None
