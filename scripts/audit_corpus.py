"""Hold the audit to generated libraries with right, wrong and forgotten checks. QEMU labels each.

Every form of check is built with every fault, `--rounds` times. The seed picks the rest: the
architecture, the feature, the compiler, its optimisation, stripping and the library's size.
Exits 1 unless 90% of the crashes are caught, no library that runs is refused, and all of those
pass under --strict.
"""

import argparse
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import corpus_sources as sources

import cpugate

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
    kernels = [each for each in sources.KERNELS.values() if each.arch == "x86_64"]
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
    arch, label = case.kernel.arch, library.with_suffix(".label")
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


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--no-rust", action="store_true", help="leave out what needs rustc")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "cpugate-corpus"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ["CPUGATE_CACHE"] = "off"

    totals = Counter[str]()
    for number in range(options.rounds):
        generator = random.Random(f"{options.seed} {number}")
        for case in [*c_cases(generator), *([] if options.no_rust else rust_cases(generator))]:
            result, library = result_of(case, options.work)
            totals[result] += 1
            if result not in ("caught", "shown safe"):
                print(result, case.name, case.kernel.target, library, sep="\t", flush=True)
    for result, count in sorted(totals.items()):
        print(count, result, sep="\t")
    return not is_good_enough(totals)


if __name__ == "__main__":
    sys.exit(main())
