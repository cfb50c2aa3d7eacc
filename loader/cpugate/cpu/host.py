"""The machine that this process runs on."""

from __future__ import annotations

import os
import sys

from cpugate import _native
from cpugate._text import parse_version
from cpugate.cpu.architectures import architecture_of
from cpugate.cpu.detect import detect
from cpugate.cpu.target import SYSTEM_SPELLINGS, System, Target

# The variables that take features away from it; `targets.host` applies them.
NARROWING_VARIABLES = MAX_VARIABLE, DISABLE_VARIABLE = "CPUGATE_MAX", "CPUGATE_DISABLE"

_detected: Target | None = None


def hardware_host() -> Target:
    global _detected
    if _detected is None:
        architecture = architecture_of(_native.ISA, _native.POINTER_SIZE * 8, sys.byteorder)
        _detected = detect(architecture, _system(), _native)
    return _detected


def initial_library_path() -> str:
    """LD_LIBRARY_PATH as it was at start-up, which is when the system's loader reads it."""
    try:
        with open("/proc/self/environ", "rb", buffering=0) as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")[:-1]]
        # A process that sets its title writes over them.
        if all(equals for _, equals, _ in entries):
            values = {name: value for name, _, value in entries}
            return os.fsdecode(values.get(b"LD_LIBRARY_PATH", b""))
    except OSError:
        pass
    return os.environ.get("LD_LIBRARY_PATH", "")


def _system() -> System:
    name = SYSTEM_SPELLINGS.get(sys.platform, sys.platform.rstrip("0123456789"))
    libc, version = "", ""
    if name == "linux":
        try:
            libc, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()
        except (OSError, ValueError):
            libc = "musl"
    return System(name, libc, parse_version(version)[:2], _native.page_size(), _native.FLOAT_ABI)


def __getattr__(name: str) -> object:
    """Pickles of release 0.1 look for `cpugate.host` here."""
    if name != "host":
        raise AttributeError(name)
    return sys.modules["cpugate"].host
