"""Libraries with right, wrong and forgotten checks of the CPU, each labelled by QEMU."""

import random
import resource
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import cpugate

from . import corpus_sources as sources

COMPILERS = {
    "x86_64": ["gcc", "clang-19"],
    "aarch64": ["aarch64-linux-gnu-gcc", "clang-19 -target aarch64-linux-gnu"],
}
EMULATORS = {"x86_64": "qemu-x86_64", "aarch64": "qemu-aarch64 -L /usr/aarch64-linux-gnu"}
STRIPPING = ["", "-s", "-s -fno-asynchronous-unwind-tables -fno-unwind-tables"]
HARDENING = ["", "", "-fstack-protector-all", "-fno-plt"]
HOST = """
#include <dlfcn.h>
int main(int count, char **words) {
    int (*run)(int) = (int (*)(int))dlsym(dlopen(words[1], RTLD_NOW), "run");
    return run(1), run(1), 0;
}
"""
LEAST_CAUGHT = 0.9


class Case(NamedTuple):
    name: str
    kernel: sources.Kernel
    command: str  # it reads the source from stdin, and lacks only the output
    source: str


def c_cases(generator: random.Random) -> Iterator[Case]:
    for form in sources.FORMS:
        for fault in sources.FAULTS:
            kernel = generator.choice(list(sources.KERNELS.values()))
            question = generator.choice(list(sources.QUESTIONS[kernel.arch]))
            approach = generator.choice(list(sources.APPROACHES))
            size = generator.choice([0, 0, 60, 700])
            options = (
                COMPILERS[kernel.arch],
                ["-O0", "-O1", "-O2", "-O3", "-Os"],
                STRIPPING,
                HARDENING,
            )
            command = " ".join(filter(None, map(generator.choice, options)))
            yield Case(
                f"{form}, {fault}: {kernel.feature} by {question}, {approach}, {size} more; "
                + command,
                kernel,
                f"{command} -w -shared -fPIC -x c -",
                sources.c_source(kernel, question, form, fault, approach, size),
            )


def rust_cases(generator: random.Random) -> Iterator[Case]:
    kernels = [kernel for kernel in sources.KERNELS.values() if kernel.arch == "x86_64"]
    for form in sources.RUST_FORMS:
        for fault in sources.FAULTS:
            kernel = generator.choice(kernels)
            command = f"rustc -Copt-level={generator.choice('013s')}"
            command += f" -Cstrip={generator.choice(['debuginfo', 'symbols'])}"
            yield Case(
                f"{form}, {fault}: {kernel.feature}; {command}",
                kernel,
                f"{command} --edition=2021 --crate-type=cdylib -",
                sources.rust_source(kernel, form, fault),
            )


def built(command: str, source: str, work: Path) -> Path:
    path = work / f"{sha256((command + source).encode()).hexdigest()[:16]}.so"
    if not path.exists():
        subprocess.run([*command.split(), "-o", path], input=source, text=True, check=True)
    return path


def crashes(case: Case, library: Path) -> bool:
    arch = case.kernel.arch
    label = library.with_suffix(".label")
    if not label.exists():
        host = built(f"{COMPILERS[arch][0]} -x c -", HOST, library.parent)
        done = subprocess.run(
            [*EMULATORS[arch].split(), "-cpu", case.kernel.emulated, host, library],
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
        )
        if done.returncode not in (0, -signal.SIGILL):
            raise RuntimeError(f"{case.name}: exits {done.returncode}\n{done.stderr.decode()}")
        label.write_text("sigill" if done.returncode else "runs")
    return label.read_text() == "sigill"


def result_of(case: Case, work: Path) -> tuple[str, Path]:
    library = built(case.command, case.source, work)
    code = cpugate.scan(library, target=case.kernel.target, strict=True).exit_code
    if crashes(case, library):
        return ("missed, also by --strict", "caught", "missed")[code], library
    return ("shown safe", "false alarm", "presumed safe")[code], library


def is_good_enough(totals: Counter[str]) -> bool:
    others = totals.keys() - {"caught", "missed", "shown safe"}
    return not others and totals["caught"] >= LEAST_CAUGHT * (totals["caught"] + totals["missed"])
