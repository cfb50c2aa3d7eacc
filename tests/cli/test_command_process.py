"""The command as a process: signals, closed pipes, and what it leaves behind."""

import os
import signal
import subprocess
import sys
import time

import pytest

from support.specimens import library, wheel
from support.tools import ROOT, cli

CPUGATE = [sys.executable, "-m", "cpugate"]
# Reading a member then lasts until the test sends its signal.
STALL = """
import os, time, cpugate.check.reading as reading
def stall(*arguments):
    os.write(1, b"reading\\n")
    time.sleep(300)
reading.read_file = stall
os.cpu_count = lambda: 2
from cpugate.cli.main import main
main()
"""


def start(command, tmp_path):
    (tmp_path / "tmp").mkdir()
    return subprocess.Popen(
        list(map(str, command)),
        env={**os.environ, "TMPDIR": str(tmp_path / "tmp")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_workers_too(tmp_path, number):
    large = library(tmp_path / "k.so").read_bytes() + bytes(9 << 20)
    path = wheel(tmp_path, "linux_x86_64", {"a.so": large, "b.so": large})
    process = start([sys.executable, "-c", STALL, "check", path], tmp_path)
    assert process.stdout.readline() == b"reading\n"
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    _, errors = process.communicate(timeout=60)  # it returns once no worker holds the pipes
    assert (process.returncode, b"Traceback" in errors) == (-number, False)
    assert number == signal.SIGKILL or os.listdir(tmp_path / "tmp") == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_build_and_its_compilers(tmp_path, number):
    never_written = tmp_path / "pipe.h"
    os.mkfifo(never_written)
    (tmp_path / "k.c").write_text('#include "pipe.h"\n')
    process = start([*CPUGATE, "build", tmp_path / "k.c", "--out", tmp_path / "out"], tmp_path)
    with open(never_written, "wb", buffering=0) as pipe:  # opens once a compiler reads it
        process.send_signal(number)
        process.communicate(timeout=60)
        with pytest.raises(BrokenPipeError):
            for _ in range(200):
                pipe.write(b" ")
                time.sleep(0.05)
    assert (process.returncode, os.listdir(tmp_path / "tmp")) == (-number, [])


def test_a_closed_pipe_is_no_verdict_and_junit_is_still_written(tmp_path):
    read, write = os.pipe()
    os.close(read)
    command = [*CPUGATE, "check", library(tmp_path / "k.so"), "--junit", tmp_path / "gate.xml"]
    done = subprocess.run(command, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")
    assert 'failures="0"' in (tmp_path / "gate.xml").read_text()


@pytest.mark.parametrize("wrong", [["--target", "nehalm"], ["absent.so"], ["--page-size", "x"]])
def test_a_failed_run_leaves_no_earlier_junit_file(tmp_path, wrong):
    built, report = library(tmp_path / "k.so"), tmp_path / "gate.xml"
    assert cli("check", built, "--junit", report).returncode == 0
    assert cli("check", built, *wrong, "--junit", report).returncode == 2
    assert not report.exists()
    assert cli("check", "--junit", built, cwd=tmp_path).returncode == 2 and built.exists()


def test_the_last_line_blames_only_the_targets_that_fail(tmp_path):
    built = library(tmp_path / "k.so", "x86-64-v3")
    done = cli("check", built, "-t", "nehalem", "-t", "haswell", "-t", "graviton2")
    last = done.stdout.splitlines()[-1]
    assert last.startswith("incompatible on nehalem, graviton2; compatible on haswell: ")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.cpu-gate]\ntargets = ['nehalem']", "did you mean [tool.cpugate]?"),
        ("[cpugate]\ntargets = ['nehalem']", "did you mean [tool.cpugate]?"),
        ("[tools.cpugate]\ntargets = ['nehalem']", "did you mean [tool.cpugate]?"),
        ("['tool.cpugate']\ntargets = ['nehalem']", "did you mean [tool.cpugate]?"),
        ("[tool.cpugate]\ntargets = []", "`targets` is empty"),
    ],
)
def test_a_config_that_would_weaken_the_gate_is_an_error(tmp_path, text, cause):
    built = library(tmp_path / "k.so")
    (tmp_path / "pyproject.toml").write_text(text)
    for options in ([], ["--config", "pyproject.toml"]):
        done = cli("check", built, *options, cwd=tmp_path)
        assert (done.returncode, cause in done.stderr) == (2, True)


def test_only_a_named_config_must_have_the_table(tmp_path):
    built = library(tmp_path / "k.so")
    (tmp_path / "pyproject.toml").write_text("[tool.coverage]\npaths = []\n")
    assert cli("check", built, cwd=tmp_path).returncode == 0
    assert cli("check", built, "--config", "pyproject.toml", cwd=tmp_path).returncode == 2


def test_help_groups_every_command_by_its_user():
    text = cli("--help").stdout
    crashed, _, rest = text.partition("Before you deploy:")
    assert "  doctor  " in crashed and "  check  " in rest and "The gate" not in text
    modules = (ROOT / "loader/cpugate/cli").glob("*.py")
    commands = [path.stem for path in modules if "\ndef command(" in path.read_text()]
    assert [name for name in commands if f"\n  {name} " not in text] == []
