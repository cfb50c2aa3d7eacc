"""Whether this machine can run a command as a target, natively or under QEMU."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from cpugate._text import some_of
from cpugate.cpu.features import feature_table
from cpugate.cpu.host import hardware_host
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.running.emulator import emulator_for
from cpugate.targets.recorded import record
from cpugate.targets.resolve import resolve_name

_SHOWN_FEATURES = 4


def why_not_native(target: Target) -> str:
    """Empty if a native run is possible."""
    host = hardware_host()
    if sys.platform != "linux" or host.arch != "x86_64" or target.arch != host.arch:
        return "only x86-64 on Linux is run natively"
    if lacking := feature_table("x86").best_first(target.build_features - host.features):
        return f"this machine lacks {some_of(lacking, _SHOWN_FEATURES)}"
    if not find_spec("iced_x86"):
        return "the extra `audit` is not installed"
    return ""


def is_emulated(target: Target) -> bool:
    return not _is_this_machine(target) and bool(why_not_native(target))


def command_as(target: Target, folder: Path, *options: str) -> list[str]:
    """The words that run a command as `target`, or an Error. They may name a file in `folder`."""
    words = [sys.executable, "-P", "-m", "cpugate", "run", *options]
    if _is_this_machine(target):
        return [*words, "--"]
    if is_emulated(target):
        emulator_for(target)
    return [*words, "--target", _spelling(target, folder), "--"]


def _is_this_machine(target: Target) -> bool:
    return target.is_host and target.features == hardware_host().features


def _spelling(target: Target, folder: Path) -> str:
    """Its name if that will do, since a name also tells the CPU's model."""
    with suppress(ConfigError):  # it is one machine of a fleet
        if not target.is_host and resolve_name(target.name).features == target.features:
            return target.name
    path = folder / "target.json"
    path.write_text(json.dumps(record(target)))
    return str(path)
