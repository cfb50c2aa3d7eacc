"""The two jobs that uv does for us. It is given no network, and no package's file."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from uv import find_uv_bin

from cpugate.errors import ConfigError

_NO_SOLUTION_EXIT_CODE = 1

# By a package's name and then a version, the requirements of that release.
Graph = Mapping[str, Mapping[str, Sequence[str]]]


class ConflictError(Exception):
    """No choice of releases meets all bounds. The text is uv's explanation."""


def solve(
    requirements: Sequence[str],
    constraints: Sequence[str],
    graph: Graph,
    with_prereleases: Sequence[str],
    scratch: str,
) -> dict[str, str]:
    """A version for each package that is needed.

    uv is not left to read the index itself. Where it may not build, it passes over a release that
    has only an sdist; and it knows the wheels of few platforms. So each release is shown to it as
    a pure wheel, whose metadata it has from a setting, and which therefore need not exist.
    """
    links = []
    settings = []
    for name, releases in graph.items():
        settings.append(f"[[dependency-metadata]]\nname = {json.dumps(name)}")  # for the rest
        for version, requires in releases.items():
            file_name = quote(f"{name.replace('-', '_')}-{version}-py3-none-any.whl")
            links.append(f'<a href="{file_name}"></a>')
            if requires:
                settings.append(f"[[dependency-metadata]]\nname = {json.dumps(name)}")
                settings.append(f"version = {json.dumps(version)}")
                settings.append(f"requires-dist = {json.dumps(requires)}")
    files = {"wanted.in": requirements, "bounds.in": constraints}
    files |= {"links.html": links, "uv.toml": settings}
    folder = tempfile.mkdtemp(dir=scratch)
    for file_name, lines in files.items():
        Path(folder, file_name).write_text("\n".join(lines), encoding="utf-8")
    arguments = ["pip", "compile", "wanted.in", "--config-file=uv.toml"]
    arguments += ["--no-index", "--find-links=links.html", "--no-header", "--no-annotate"]
    if constraints:  # of an empty file uv warns, ahead of its explanation
        arguments.append("--constraints=bounds.in")
    arguments += [f"--prerelease-package={name}=allow" for name in with_prereleases]
    done = _run(arguments, folder, scratch)
    if done.returncode == _NO_SOLUTION_EXIT_CODE:
        _heading, _, explanation = " ".join(done.stderr.split()).rpartition("cause: ")
        raise ConflictError(explanation)
    if done.returncode:
        raise ConfigError(f"uv could not resolve the requirements:\n{done.stderr.strip()}")
    pins = (line.partition("==") for line in done.stdout.split())
    return {name: version for name, _, version in pins}


def exported_lock(path: str, scratch: str) -> str:
    """A uv.lock as the text of a pylock.toml: what `uv sync` installs, less the project itself."""
    arguments = ["export", "--frozen", "--format=pylock.toml", "--no-emit-workspace"]
    arguments.append("--no-config")  # or a `required-version` would refuse our uv
    done = _run(arguments, os.path.dirname(os.path.abspath(path)), scratch)
    if done.returncode:
        raise ConfigError(f"{path}: uv can't read it:\n{done.stderr.strip()}")
    return done.stdout


def _run(arguments: list[str], folder: str, scratch: str) -> subprocess.CompletedProcess[str]:
    try:
        command = [find_uv_bin(), *arguments]
    except FileNotFoundError:
        raise ConfigError("uv's program is missing; install the extra `index` again") from None
    command += ["--offline", "--no-build", "--color=never", f"--python={sys.executable}"]
    command.append(f"--cache-dir={os.path.join(os.path.abspath(scratch), 'uv')}")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    return subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, encoding="utf-8", errors="replace"
    )
