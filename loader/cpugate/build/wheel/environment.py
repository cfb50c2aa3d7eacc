"""A Python to build or test with, and the commands that run in it."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cpugate._files import cause
from cpugate.build.processes import started
from cpugate.errors import BuildError, ConfigError

Listener = Callable[[str], None]  # gets each line that a command prints
_DESCRIBE = """
import json, sys, sysconfig
names = {name: sysconfig.get_config_var(name) or "" for name in ("CC", "CXX")}
print(json.dumps({"executable": sys.executable, "version": sys.version_info[:2], **names}))
"""
_OLDEST = (3, 9)


class CommandFailed(BuildError):
    def __init__(self, command: Sequence[str], code: int, output: str) -> None:
        super().__init__(f"{shlex.join(command)} failed:\n{output.rstrip()}")
        self.code, self.output = code, output


def run_logged(
    command: Sequence[str],
    listen: Listener,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    lines = []
    with started(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            listen(line.rstrip("\n"))
    if process.returncode:
        raise CommandFailed(command, process.returncode, "".join(lines))


class Python:
    def __init__(self, program: str) -> None:
        """`program` is a path, a name on PATH, or a version such as 3.12."""
        name = f"python{program}" if program[:1].isdigit() else program
        try:
            done = subprocess.run(
                [shutil.which(name) or name, "-I", "-c", _DESCRIBE], capture_output=True
            )
            facts = json.loads(done.stdout)
        except (OSError, ValueError) as error:
            why = cause(error) if isinstance(error, OSError) else "it is no Python"
            raise ConfigError(f"--python {program}: {why}") from None
        self.executable: str = facts["executable"]
        self.version = tuple(facts["version"])
        self.compilers: dict[str, str] = {"CC": facts["CC"], "CXX": facts["CXX"]}
        if self.version < _OLDEST:
            raise ConfigError(f"--python {program}: choosers need Python 3.9 or later")


class VirtualEnvironment:
    def __init__(
        self, base: Python, folder: Path, listen: Listener, with_pip: bool = False
    ) -> None:
        self.scripts = folder / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.scripts / ("python.exe" if os.name == "nt" else "python")
        self._folder, self._listen = folder, listen
        # Our own pip saves installing one, but may not run on an older Python.
        with_pip = with_pip or base.version < sys.version_info[:2]
        self._run([base.executable, "-m", "venv", *["--without-pip"] * (not with_pip), str(folder)])
        self._pip = [sys.executable, "-m", "pip", "--python", str(self.python)]
        if with_pip:
            self._pip = [str(self.python), "-m", "pip"]
            self._run([*self._pip, "uninstall", "--yes", "setuptools"])  # the old one from venv

    @property
    def site_packages(self) -> Path:
        return next(self._folder.glob("[lL]ib/**/site-packages"))

    def variables(self) -> dict[str, str]:
        """The process's own, as they are once this environment is activated."""
        kept = {n: v for n, v in os.environ.items() if n not in ("PYTHONPATH", "PYTHONHOME")}
        path = os.pathsep.join([str(self.scripts), kept.get("PATH", os.defpath)])
        return {**kept, "PATH": path, "VIRTUAL_ENV": str(self._folder)}

    def install(
        self, requirements: Iterable[str], cwd: Path | None = None, compiled: bool = False
    ) -> None:
        if listed := sorted(requirements):
            options = [
                "--disable-pip-version-check",
                "--no-input",
                *["--no-compile"] * (not compiled),
            ]
            self._run([*self._pip, "install", *options, "--", *listed], cwd)

    def _run(self, command: Sequence[str], cwd: Path | None = None) -> None:
        run_logged(command, self._listen, cwd, self.variables())


def refuse_bare_cpugate(requirements: Iterable[str], advice: str) -> None:
    """cpugate is on no index, so pip could only find a stranger's package of that name."""
    for requirement in map(Requirement, requirements):
        is_wanted = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if canonicalize_name(requirement.name) == "cpugate" and is_wanted and not requirement.url:
            raise BuildError(f"the project requires cpugate, which is on no index; {advice}")
