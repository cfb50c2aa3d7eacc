"""A Python to build or test with, and the commands that run in it."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cpugate._files import cause
from cpugate.build.processes import started
from cpugate.errors import BuildError, ConfigError

Listener = Callable[[str], None]  # gets each line that a command prints
_DESCRIBE_PYTHON = """
import json, sys, sysconfig
cc = sysconfig.get_config_var("CC") or ""
print(json.dumps({"executable": sys.executable, "version": sys.version_info[:2], "cc": cc}))
"""
_OLDEST_PYTHON = (3, 9)


class CommandFailed(BuildError):
    def __init__(self, command: str | Sequence[str], code: int, output: str) -> None:
        line = command if isinstance(command, str) else shlex.join(command)
        super().__init__(f"{line} failed:\n{output.rstrip()}")
        self.code = code
        self.output = output


def run_logged(
    command: str | Sequence[str],
    listen: Listener,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    """A command that is one string is a line for the system's shell."""
    lines = []
    shell = isinstance(command, str)
    with started(
        command, shell=shell, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            listen(line.rstrip("\n"))
    if process.returncode:
        raise CommandFailed(command, process.returncode, "".join(lines))


@dataclass(frozen=True)
class Python:
    executable: str
    version: tuple[int, ...]
    cc: str  # the command of the C compiler that it was built with


def find_python(program: str) -> Python:
    """`program` is a path, a name on PATH, or a version such as 3.12."""
    name = f"python{program}" if program[:1].isdigit() else program
    command = [shutil.which(name) or name, "-I", "-c", _DESCRIBE_PYTHON]
    try:
        facts = json.loads(subprocess.run(command, capture_output=True).stdout)
    except OSError as error:
        raise ConfigError(f"--python {program}: {cause(error)}") from None
    except ValueError:
        raise ConfigError(f"--python {program}: it is no Python") from None
    python = Python(facts["executable"], tuple(facts["version"]), facts["cc"])
    if python.version < _OLDEST_PYTHON:
        raise ConfigError(f"--python {program}: choosers need Python 3.9 or later")
    return python


class VirtualEnvironment:
    def __init__(
        self, base: Python, folder: Path, listen: Listener, with_pip: bool = False
    ) -> None:
        self.scripts = folder / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.scripts / ("python.exe" if os.name == "nt" else "python")
        self._folder = folder
        self._listen = listen
        # Our own pip saves installing one, but may not run on another version of Python.
        if with_pip or base.version != sys.version_info[:2]:
            self._run([base.executable, "-m", "venv", str(folder)])
            self._pip = [str(self.python), "-m", "pip"]
            self._run([*self._pip, "uninstall", "--yes", "setuptools"])  # the old one from venv
        else:
            self._run([base.executable, "-m", "venv", "--without-pip", str(folder)])
            self._pip = [sys.executable, "-m", "pip", "--python", str(self.python)]

    @property
    def site_packages(self) -> Path:
        return next(self._folder.glob("[lL]ib/**/site-packages"))

    def variables(self) -> dict[str, str]:
        """The process's own, as they are once this environment is activated."""
        variables = dict(os.environ)
        variables.pop("PYTHONPATH", None)
        variables.pop("PYTHONHOME", None)
        variables["PATH"] = os.pathsep.join([str(self.scripts), variables.get("PATH", os.defpath)])
        variables["VIRTUAL_ENV"] = str(self._folder)
        return variables

    def install(
        self, requirements: Iterable[str], cwd: Path | None = None, with_bytecode: bool = False
    ) -> None:
        listed = sorted(requirements)
        if not listed:
            return
        options = ["--disable-pip-version-check", "--no-input"]
        if not with_bytecode:
            options.append("--no-compile")
        self._run([*self._pip, "install", *options, "--", *listed], cwd)

    def install_apart(self, requirements: Sequence[str], folder: Path) -> None:
        """Into `folder`, which no Python of this environment looks at by itself."""
        refuse_bare_cpugate(requirements, "install it, and pass --no-isolation")
        options = ["--disable-pip-version-check", "--no-input", "--target", str(folder)]
        self._run([*self._pip, "install", *options, "--", *requirements])

    def _run(self, command: Sequence[str], cwd: Path | None = None) -> None:
        run_logged(command, self._listen, cwd, self.variables())


@dataclass(frozen=True)
class BuildPython:
    """The Python that runs a project's back end."""

    executable: str
    variables: Mapping[str, str]
    environment: VirtualEnvironment | None = None  # of an isolated build


def refuse_bare_cpugate(requirements: Iterable[str], advice: str) -> None:
    """cpugate is on no index, so pip could only find a stranger's package of that name."""
    for requirement in map(Requirement, requirements):
        applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if applies and canonicalize_name(requirement.name) == "cpugate" and not requirement.url:
            raise BuildError(f"the project requires cpugate, which is on no index; {advice}")
