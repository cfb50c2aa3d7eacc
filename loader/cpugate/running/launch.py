"""Become the command, with a tracer at its side.

The command takes over our process, so its streams, signals and exit status need no passing on.
"""

from __future__ import annotations

import errno
import os
import signal
from pathlib import Path
from typing import NoReturn

from cpugate.errors import ConfigError
from cpugate.running import ptrace
from cpugate.running.emulation import Emulation
from cpugate.running.programs import architecture_of
from cpugate.running.report import Report
from cpugate.running.system_calls import stopping_filter
from cpugate.running.tracer import Tracer


def start_tracer(report: Report, emulation: Emulation | None) -> None:
    """Have this process traced from now on. Raises OSError where that is not allowed."""
    command = os.getpid()
    answers, answering = os.pipe()
    awaited, allowing = os.pipe()
    # Forked twice, or the command would find a child that it never started.
    if (middle := os.fork()) == 0:
        if os.fork() == 0:
            _be_tracer(Tracer(command, report, emulation), answering, awaited)
        os._exit(0)
    os.close(answering)
    os.close(awaited)
    try:
        os.waitpid(middle, 0)
    except ChildProcessError:
        pass  # our caller ignores SIGCHLD
    with open(answers) as tracer, open(allowing, "w") as permission:
        ptrace.allow_tracer(int(tracer.readline() or 0))
        permission.close()
        failure = tracer.readline()
        if failure != "\n":
            raise OSError(failure.strip() or "ptrace is not allowed")
    if emulation:
        try:
            ptrace.install_filter(stopping_filter(emulation.convention))
        except OSError as error:
            raise OSError(f"seccomp: {error.strerror}") from None


def become(path: str, words: list[str]) -> NoReturn:
    # Python ignores these, and may have set LC_CTYPE. The command would inherit both.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    started = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    os.environ.pop("LC_CTYPE", None)
    os.environ.update(each.partition("=")[::2] for each in started if each.startswith("LC_CTYPE="))
    try:
        os.execv(path, words)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise ConfigError(f"{path} can't be run: {error.strerror}") from None
    if architecture := architecture_of(path):
        raise ConfigError(f"{path} is a program for {architecture.name}; name such a CPU with -t")
    os.execv("/bin/sh", ["sh", path, *words[1:]])  # as shells do for a script without `#!`


def _be_tracer(tracer: Tracer, answering: int, awaited: int) -> NoReturn:
    try:
        os.setsid()  # so that Ctrl-C reaches only the command
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        _close_all_but(2, answering, awaited, tracer.report.file)
        os.write(answering, b"%d\n" % os.getpid())
        os.read(awaited, 1)
        try:
            ptrace.seize(tracer.command)
        except OSError as error:
            os.write(answering, f"ptrace: {error.strerror}\n".encode())
        else:
            os.write(answering, b"\n")
            tracer.run()
    finally:
        os._exit(0)


def _close_all_but(*kept: int | None) -> None:
    """A pipe of the command's must end when the command closes it."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {null, *kept}:
        os.dup2(null, descriptor)
