"""Run a command in the best way that this machine allows."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from cpugate.cpu.features import feature_table
from cpugate.cpu.host import hardware_host
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError, Error
from cpugate.running.emulator import Emulator, emulator_for
from cpugate.running.methods import why_not_native
from cpugate.running.programs import architecture_of, interpreters, on_path
from cpugate.running.report import EMULATED, Report
from cpugate.running.stand_in import StandIn

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")


def run(
    words: list[str],
    target: Target | None,
    report_path: str | None,
    emulate: bool = False,
    keep_going: bool = False,
) -> NoReturn:
    """Ends as the command does."""
    path = on_path(words[0])
    if target and architecture_of(path) not in (None, target.architecture):
        raise ConfigError(f"{path} is no program for {target.arch}, as {target.name} needs")
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    file = os.open(report_path, flags, 0o666) if report_path else None
    report = Report(words, target.name if target else None, file)
    if target is None:
        _run_untraced(words, report, _run_traced(path, words, report, StandIn()))
    obstacle = "--emulate was given" if emulate else why_not_native(target)
    if not obstacle:
        from cpugate.running.native.imitation import Imitation

        imitation = Imitation(_within_this_machine(target, report), report, keep_going)
        obstacle = _run_traced(path, words, report, imitation)
    if keep_going:
        raise Error(f"--keep-going takes a native run, but {obstacle}")
    try:
        emulator = emulator_for(target)
    except Error as error:
        raise Error(str(error) if emulate else f"{obstacle}, and {error}") from None
    _run_emulated(path, words, report, target, emulator)


def _within_this_machine(target: Target, report: Report) -> Target:
    """Less what compilers never use unasked, and this machine lacks or its kernel hides."""
    lacking = sorted(target.features - hardware_host().features)
    if lacking:
        report.warn(f"this machine lacks {', '.join(lacking)}, so {target.name} is run without")
    return target.without(lacking)


def _run_traced(path: str, words: list[str], report: Report, stand_in: StandIn) -> str:
    """Returns only if this process can't be traced, with the reason."""
    if sys.platform != "linux":
        return "only on Linux is a process traced"
    from cpugate.running.launch import become, start_tracer

    try:
        start_tracer(report, stand_in)
    except OSError as error:
        return f"it could not be traced ({error})"
    return become(path, words)


def _run_untraced(words: list[str], report: Report, obstacle: str) -> NoReturn:
    from cpugate.running.untraced import run_untraced

    run_untraced(words, report, obstacle)


def _run_emulated(
    path: str, words: list[str], report: Report, target: Target, emulator: Emulator
) -> NoReturn:
    from cpugate.running.emulation import Emulation
    from cpugate.running.system_calls import CONVENTIONS

    report.document["method"] = EMULATED
    if emulator.lacking:
        report.warn(f"QEMU lacks {', '.join(emulator.lacking)}, so {target.name} is run without")
    if emulator.surplus:
        report.warn(
            f"QEMU's nearest CPU to {target.name} also has {', '.join(emulator.surplus)}, "
            "so code that uses those will not crash here"
        )
        # So that our loader and the choosers in wheels, at least, ignore them.
        on_request = feature_table(target.architecture.isa).on_request
        disabled = [os.environ.get("CPUGATE_DISABLE", "")]
        disabled += [name for name in emulator.surplus if name not in on_request]
        os.environ["CPUGATE_DISABLE"] = ",".join(filter(None, disabled))
    host = hardware_host().arch
    obstacle = f"emulators are not traced on {host}"
    if host in CONVENTIONS:
        emulation = Emulation(target, emulator, CONVENTIONS[host], report.warn)
        obstacle = _run_traced(path, words, report, emulation)
    emulated_words = [*emulator.command, *_program_words(path), *words[1:]]
    report.warn(f"programs that this one starts are not emulated: {obstacle}")
    _run_untraced(emulated_words, report, obstacle)


def _program_words(path: str) -> list[str]:
    """What QEMU must be given to run `path`, when nothing that it starts will be emulated."""
    interpreter = interpreters(path)
    if interpreter and os.path.basename(interpreter[0]) == "env":
        interpreter = [word for word in " ".join(interpreter[1:]).split() if word != "-S"]
        interpreter[:1] = map(on_path, interpreter[:1])
    if interpreter and (
        os.path.basename(interpreter[0]) in _SHELLS or interpreters(interpreter[0])
    ):
        raise ConfigError(
            f"{path} is a shell script, so what it starts would run on the real CPU; "
            f"name the program itself, such as {sys.executable}"
        )
    return [*interpreter, path]
