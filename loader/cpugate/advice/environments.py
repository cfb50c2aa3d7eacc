"""How pip or uv must be called, to reach an environment."""

from __future__ import annotations

from cpugate.advice.installers import Pip
from cpugate.errors import ConfigError
from cpugate.packages.interpreters import Location, interpreter_of, is_active
from cpugate.packages.package import Package


def pip_for(location: Location, python: str | None = None) -> Pip:
    """`python` is the argument that gave `location`, if there was one."""
    has_own_pip = any((site / "pip").is_dir() for site in location.sites)
    if is_active(location) and has_own_pip:
        return Pip()
    try:
        interpreter = interpreter_of(python, location)
    except ConfigError:  # it is a copy of an environment, which can't be mended in place
        return Pip()
    return Pip(python=interpreter, has_own_pip=has_own_pip)


def location_of(package: Package) -> Location | None:
    """None unless it lies in an environment's site-packages."""
    if package.root.match("lib*/python3*/site-packages"):
        return Location([package.root], package.root.parents[2])
    return None
