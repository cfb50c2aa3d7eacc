"""Run a command in the best way that this machine allows."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from cpugate.cpu.host import hardware_host
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.running.emulator import Emulator, emulator_for
from cpugate.running.programs import architecture_of, interpreters, on_path
from cpugate.running.report import Report

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")


def run(words: list[str], target: Target | None, report_path: str | None) -> NoReturn:
    """Ends as the command does."""
    emulator = emulator_for(target) if target else None
    path = on_path(words[0])
    architecture = architecture_of(path)
    if target and architecture not in (None, target.architecture):
        raise ConfigError(f"{path} is no program for {target.arch}, as {target.name} needs")
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    file = os.open(report_path, flags, 0o666) if report_path else None
    report = Report(words, target.name if target else None, file)
    if target and emulator and emulator.surplus:
        report.warn(
            f"QEMU's nearest CPU to {target.name} also has {', '.join(emulator.surplus)}, "
            "so code that uses those will not crash here"
        )
        # So that our loader and the choosers in wheels, at least, ignore them.
        disabled = [os.environ.get("CPUGATE_DISABLE", ""), *emulator.surplus]
        os.environ["CPUGATE_DISABLE"] = ",".join(filter(None, disabled))

    reason = _start_tracing(report, target, emulator)
    if not reason:
        from cpugate.running.launch import become

        become(path, words)
    from cpugate.running.untraced import run_untraced

    if emulator:
        words = [*emulator.command, *_program_words(path), *words[1:]]
        report.warn(f"programs that this one starts are not emulated: {reason}")
    run_untraced(words, report, reason)


def _start_tracing(report: Report, target: Target | None, emulator: Emulator | None) -> str:
    """The reason if this process can't be traced. Only Linux can import the modules for it."""
    if sys.platform != "linux":
        return "only on Linux is a process traced"
    from cpugate.running.emulation import Emulation
    from cpugate.running.launch import start_tracer
    from cpugate.running.system_calls import CONVENTIONS

    emulation = None
    if target and emulator:
        host = hardware_host().arch
        if host not in CONVENTIONS:
            return f"emulators are not traced on {host}"
        emulation = Emulation(target, emulator, CONVENTIONS[host], report.warn)
    try:
        start_tracer(report, emulation)
    except OSError as error:
        return f"it could not be traced ({error})"
    return ""


def _program_words(path: str) -> list[str]:
    """What QEMU must be given to run `path`, when nothing that it starts will be emulated."""
    before = interpreters(path)
    if before and os.path.basename(before[0]) == "env":
        before = [word for word in " ".join(before[1:]).split() if word != "-S"]
        before[:1] = map(on_path, before[:1])
    if before and (os.path.basename(before[0]) in _SHELLS or interpreters(before[0])):
        raise ConfigError(
            f"{path} is a shell script, so what it starts would run on the real CPU; "
            f"name the program itself, such as {sys.executable}"
        )
    return [*before, path]
