"""Become the command, with a tracer at its side, and a guard that speaks if the tracer dies.

The command takes over our process, so its streams, signals and exit status need no passing on.
"""

from __future__ import annotations

import errno
import os
import signal
from collections.abc import Callable
from typing import NoReturn

from cpugate.errors import ConfigError
from cpugate.running import ptrace
from cpugate.running.process import Process
from cpugate.running.programs import architecture_of
from cpugate.running.report import Report
from cpugate.running.stand_in import StandIn
from cpugate.running.tracer import Tracer

_STDERR = 2


def start_tracer(report: Report, stand_in: StandIn) -> None:
    """Have this process traced from now on. Raises OSError where that is not allowed."""
    tracer = Tracer(os.getpid(), report, stand_in)
    answers, answering = os.pipe()
    awaited, allowing = os.pipe()
    _in_an_orphan(lambda: _be_guard(tracer, answering, awaited))
    os.close(answering)
    os.close(awaited)
    with open(answers) as from_tracer, open(allowing, "w") as permission:
        ptrace.allow_tracer(int(from_tracer.readline() or 0))
        permission.close()
        failure = from_tracer.readline()
        if failure != "\n":
            raise OSError(failure.strip() or "ptrace is not allowed")
    if program := stand_in.seccomp_filter():
        try:
            ptrace.install_filter(program)
        except OSError as error:
            raise OSError(f"seccomp: {error.strerror}") from None


def become(path: str, words: list[str]) -> NoReturn:
    # Python ignores these, and may have set LC_CTYPE. The command would inherit both.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.pop("LC_CTYPE", None)
    initial_environment = Process(os.getpid()).environment
    if "LC_CTYPE" in initial_environment:
        os.environ["LC_CTYPE"] = initial_environment["LC_CTYPE"]
    try:
        os.execv(path, words)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise ConfigError(f"{path} can't be run: {error.strerror}") from None
    if architecture := architecture_of(path):
        raise ConfigError(f"{path} is a program for {architecture.name}; name such a CPU with -t")
    os.execv("/bin/sh", ["sh", path, *words[1:]])  # as shells do for a script without `#!`


def _in_a_child(work: Callable[[], object]) -> int:
    child = os.fork()
    if child == 0:
        try:
            work()
        finally:
            os._exit(0)
    return child


def _in_an_orphan(work: Callable[[], None]) -> None:
    """Forked twice, or the command would find a child that it never started."""
    middle = _in_a_child(lambda: _in_a_child(work))
    try:
        os.waitpid(middle, 0)
    except ChildProcessError:
        pass  # our caller ignores SIGCHLD


def _be_guard(tracer: Tracer, answering: int, awaited: int) -> None:
    os.setsid()  # so that Ctrl-C reaches only the command
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    _close_all_but(_STDERR, answering, awaited, tracer.report.file)
    farewells, farewell = os.pipe()
    _in_a_child(lambda: _be_tracer(tracer, answering, awaited, farewell))
    for descriptor in (answering, awaited, farewell):
        os.close(descriptor)
    if not os.read(farewells, 1):
        tracer.report.lose_tracer(kills_command=tracer.is_needed)


def _be_tracer(tracer: Tracer, answering: int, awaited: int, farewell: int) -> None:
    def dismiss_guard() -> None:
        os.dup2(0, _STDERR)  # whoever reads the command's stderr waits for us to close it too
        os.write(farewell, b"\n")

    os.write(answering, b"%d\n" % os.getpid())
    os.read(awaited, 1)
    try:
        ptrace.seize(tracer.command, dies_with_us=tracer.is_needed)
    except OSError as error:
        os.write(answering, f"ptrace: {error.strerror}\n".encode())
        dismiss_guard()
        return
    tracer.report.begin()
    os.write(answering, b"\n")
    tracer.run(at_finish=dismiss_guard)


def _close_all_but(*kept: int | None) -> None:
    """A pipe of the command's must end when the command closes it."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {null, *kept}:
        os.dup2(null, descriptor)
