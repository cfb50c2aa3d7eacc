"""`cpugate run`: what passes through it, and what it emulates."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

from cpugate.running.system_calls import CONVENTIONS
from cpugate.targets.resolve import resolve_name
from support.tools import cli, compile_to, run, tool, write_files

RUN = [sys.executable, "-m", "cpugate", "run"]
AVX2 = 'int main(void) { __asm__("vpaddb %ymm0, %ymm0, %ymm0"); return 7; }'
AS_A_TARGET = {"native": ["-t", "nehalem"], "emulated": ["-t", "nehalem", "--emulate"]}
both_ways = pytest.mark.parametrize("target", AS_A_TARGET.values(), ids=AS_A_TARGET)
all_ways = pytest.mark.parametrize(
    "target", [[], *AS_A_TARGET.values()], ids=["plain", *AS_A_TARGET]
)


@pytest.fixture(autouse=True)
def qemu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where QEMU may leave a core file
    tool("qemu-x86_64")


@all_ways
def test_streams_environment_and_exit_code_pass_through_without_a_word(target):
    script = 'exec 3>three; read line; echo "$0 $line"; echo e >&2; echo 3 >&3; env | sort; exit 9'
    words, env = ["sh", "-c", script, "a b"], {"PATH": os.environ["PATH"]}
    options = {"input": "in\n", "capture_output": True, "text": True, "env": env}
    plain = subprocess.run(words, **options)
    done = subprocess.run([*RUN, *target, "--", *words], **options)
    assert (done.returncode, done.stdout, done.stderr) == (9, plain.stdout, "e\n")
    with open("three") as file:
        assert file.read() == "3\n"


@all_ways
def test_signals_reach_the_command_and_end_us_as_they_end_it(target):
    script = "trap 'echo caught' USR1; echo ready; while :; do read line; done"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*RUN, *target, "sh", "-c", script], **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            process.send_signal(signal.SIGSTOP)
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGUSR1)
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "caught\n"
        finally:
            process.terminate()
        assert process.wait() == -signal.SIGTERM


@all_ways
def test_a_background_child_outlives_the_command_and_does_not_hold_us(target):
    os.mkfifo("pipe")
    done = cli("run", *target, "sh", "-c", "(cat pipe; /bin/echo late > pipe) >/dev/null 2>&1 &")
    assert done.returncode == 0
    run("sh", "-c", ": > pipe", timeout=60)
    assert run("cat", "pipe", timeout=60).stdout == "late\n"


@pytest.mark.parametrize("name", ["x86-64", "haswell,-fma", "kvm64,+aes"])
def test_the_emulated_cpu_has_exactly_the_targets_features(name):
    code = "import cpugate, json; print(json.dumps([*cpugate.host().features]))"
    done = cli("run", "--emulate", "--target", name, "--", sys.executable, "-c", code)
    assert (set(json.loads(done.stdout)), done.stderr) == (resolve_name(name).features, "")


def test_a_program_dies_where_the_real_cpu_would_kill_it(tmp_path):
    program = compile_to(tmp_path / "a b", AVX2, shared=False)
    assert cli("run", "--target", "haswell", "--", program).returncode == 7
    assert cli("run", "--target", "nehalem", "--", program).returncode == -signal.SIGILL


@both_ways
def test_scripts_and_their_children_see_the_target_and_keep_their_arguments(tmp_path, target):
    child = "import cpugate, sys; print('avx' in cpugate.host().features, sys.argv[1:])"
    start = f"subprocess.run([sys.executable, '-I', '-c', {child!r}, *sys.argv[1:]], env={{}})"
    scripts = {
        "script": f"#!{sys.executable} -S\nimport subprocess, sys\n{start}\n",
        "shim": '#!/usr/bin/env bash\nexec ./script "$@"\n',
    }
    write_files(tmp_path, scripts)
    run("chmod", "+x", *scripts)
    done = cli("run", *target, "./shim", "--target", "a b")
    assert (done.stdout, done.stderr) == ("False ['--target', 'a b']\n", "")


def test_a_foreign_programs_children_are_emulated_or_said_not_to_be(tmp_path):
    tool("qemu-aarch64")
    code = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/auxv.h>
    int main(int count, char **words) {
        if (count == 1) return system("./a child") >> 8;
        printf("%lu %s\\n", getauxval(AT_HWCAP) >> 8 & 1, getenv("CPUGATE_DISABLE"));
        return 3;
    }"""
    program = compile_to(tmp_path / "a", code, "-static", cc="aarch64-linux-gnu-gcc", shared=False)
    done = cli("run", "-t", "raspberry-pi-4", program, env={"CPUGATE_DISABLE": "crc32"})
    assert (done.returncode, done.stdout) == (3, "0 crc32,sha2,sha1,pmull,aes\n")
    assert "also has sha2" in done.stderr
    assert "/bin/sh is for x86_64, and is not emulated" in done.stderr
    done = cli("run", program)
    assert done.returncode == 2 and "a program for aarch64" in done.stderr


def test_what_can_not_be_emulated_is_refused(tmp_path):
    done = cli("run", "--emulate", "--target", "x86-64-v4", "--", "true")
    assert done.returncode == 1 and "--target x86-64-v4,-avx512f" in done.stderr
    done = cli("run", "--emulate", "--target", "nehalem", "--", "/bin/true", env={"PATH": tmp_path})
    assert done.returncode == 1 and "qemu-user" in done.stderr
    done = cli("run", "--target", "nehalem", "--", "no-such-program")
    assert done.returncode == 2 and "no such program" in done.stderr
    done = cli("run", "--target", "graviton2", "--", "true")
    assert done.returncode == 2 and "no program for aarch64" in done.stderr


def test_where_tracing_is_refused_the_command_still_runs_and_we_say_what_is_missing(tmp_path):
    program = compile_to(tmp_path / "a", AVX2, shared=False)
    traced = "run", "--", *RUN  # a process has only one tracer
    assert cli(*traced, "sh", "-c", "exit 5").returncode == 5
    done = cli(*traced, "-t", "nehalem", program)
    assert done.returncode == -signal.SIGILL
    assert "starts are not emulated" in done.stderr and "can't be located" in done.stderr
    write_files(tmp_path, {"shim": "#!/usr/bin/env bash\nexec python\n"})
    run("chmod", "+x", "shim")
    done = cli(*traced, "-t", "nehalem", "./shim")
    assert done.returncode == 2 and "would run on the real CPU" in done.stderr


@pytest.mark.parametrize(("host", "cc"), [("x86_64", "gcc"), ("aarch64", "aarch64-linux-gnu-gcc")])
def test_the_system_calls_and_registers_are_those_of_the_headers(host, cc, tmp_path):
    convention = CONVENTIONS[host]
    names = {
        "x86_64": "rdi rsi rdx r10 r8 rax orig_rax rax rsp rip",
        "aarch64": "regs[0] regs[1] regs[2] regs[3] regs[4] regs[8] regs[8] regs[0] sp pc",
    }
    places = [*convention.arguments, convention.number, convention.saved_number]
    places += [convention.result, convention.stack, convention.counter]
    facts = [f"SYS_{name} == {number}" for name, number in convention.numbers.items()]
    facts += [f"AUDIT_ARCH_{host.upper()} == {convention.audit_arch}"]
    facts += [
        f"offsetof(struct user_regs_struct, {name}) == 8 * {place}"
        for name, place in zip(names[host].split(), places, strict=True)
    ]
    code = re.sub(r"(\S+) ?", r"#include <\1>\n", "stddef.h sys/syscall.h sys/user.h linux/audit.h")
    code += "".join(f'_Static_assert({fact}, "");\n' for fact in facts)
    assert compile_to(tmp_path / "a.o", code, "-c", cc=cc).exists()
