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
MAX_VARIABLE = "CPUGATE_MAX"
DISABLE_VARIABLE = "CPUGATE_DISABLE"
NARROWING_VARIABLES = (MAX_VARIABLE, DISABLE_VARIABLE)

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
            entries = file.read().split(b"\0")[:-1]
    except OSError:
        return os.environ.get("LD_LIBRARY_PATH", "")
    library_path = b""
    for entry in entries:
        name, equals, value = entry.partition(b"=")
        if not equals:  # the process has set its title, which writes over the entries
            return os.environ.get("LD_LIBRARY_PATH", "")
        if name == b"LD_LIBRARY_PATH":
            library_path = value
    return os.fsdecode(library_path)


def _system() -> System:
    name = SYSTEM_SPELLINGS.get(sys.platform, sys.platform.rstrip("0123456789"))  # "freebsd14"
    libc, version = _linux_libc() if name == "linux" else ("", ())
    return System(name, libc, version, _native.page_size(), _native.FLOAT_ABI)


def _linux_libc() -> tuple[str, tuple[int, ...]]:
    try:
        name, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()  # "glibc 2.36"
    except (OSError, ValueError):
        return "musl", ()
    return name, parse_version(version)[:2]
