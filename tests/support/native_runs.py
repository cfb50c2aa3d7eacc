"""Runs as an older CPU without an emulator. They use SSSE3 and POPCNT, which any machine has."""

import json
import sys
from pathlib import Path

from support.tools import compile_to, run

SSSE3 = '__asm__ volatile("pshufb %xmm1, %xmm0");'
POPCNT = '__asm__ volatile("popcnt %%ecx, %%eax" ::: "eax");'
_HEADERS = "".join(
    f"#include <{name}.h>\n"
    for name in (
        "cpuid",
        "dlfcn",
        "pthread",
        "setjmp",
        "signal",
        "stdio",
        "stdlib",
        "string",
        "sys/mman",
        "sys/wait",
        "unistd",
    )
)
# As on a machine whose kernel can't make CPUID fault.
_WITHOUT_FAULTING = """
import cpugate.running.native.questions as questions
questions.can_fault_on_cpuid = lambda cpuinfo: False
from cpugate.cli.main import main
main()
"""


def program(code, *flags, name="program", shared=False):
    path = Path(name).absolute()
    return compile_to(path, _HEADERS + code, *flags, stamp=False, shared=shared)


def as_cpu(target, *words, faulting=True, **options):
    """The finished process, with its JSON as `report`."""
    cpugate = ["-m", "cpugate"] if faulting else ["-c", _WITHOUT_FAULTING]
    arguments = ["run", "--target", target, "--report", "report.json", *words]
    done = run(sys.executable, *cpugate, *arguments, check=False, timeout=120, **options)
    assert "Traceback" not in done.stderr, done.stderr
    done.report = json.loads(Path("report.json").read_text())
    return done
