"""Why an instruction was illegal, and the way out. Pure."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass

from cpugate.cpu.features import feature_table
from cpugate.running.crash import Crash
from cpugate.running.machine import Machine

EMULATOR_ADVICE = (
    "This CPU is emulated, as for an x86 container or Python on an ARM machine, and the emulator "
    "lacks the feature. Use a Python or an image of the machine's own architecture."
)
_VIRTUAL_ADVICE = (
    'This is a virtual CPU that hides features. Set the guest\'s CPU type to "host", or choose a '
    "newer model."
)
_SYSTEM_ADVICE = (
    "The CPU has {}, but the operating system has not enabled it. Look for noxsave or clearcpuid "
    "among the kernel's options, or update the kernel or the hypervisor."
)
_AMX_ADVICE = (
    "The CPU has AMX, but the operating system has not enabled it for this program, which must "
    "first ask with arch_prctl(ARCH_REQ_XCOMP_PERM). That is the program's fault."
)
_TRAP_ADVICE = (
    "This is no CPU problem. The instruction is a deliberate trap: the program stopped itself, as "
    "on a failed assertion, a panic or undefined behaviour. Report it to its maintainers."
)
_SENT_ADVICE = "This is no CPU problem. No instruction failed: the signal came from kill or raise."


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    way_out: str
    missing: tuple[str, ...] = ()  # best first


def diagnose(crash: Crash, machine: Machine) -> Diagnosis:
    if crash.was_sent:
        if os.path.basename(crash.program).startswith("qemu-"):
            return Diagnosis(
                "unknown", "An emulator's guest died. Let --target start the emulator."
            )
        return Diagnosis("sent-signal", _SENT_ADVICE)
    instruction, cpu = crash.instruction, machine.cpu
    if instruction and instruction.is_trap:
        return Diagnosis("deliberate-trap", _TRAP_ADVICE)
    table = feature_table(cpu.architecture.isa)
    needs = instruction.needs if instruction else ()
    known = {name for name in needs if name in table.rows}
    # Detection does not look for features that compilers never use unasked. The crash shows them.
    missing = (*table.best_first(known - cpu.features), *(n for n in needs if n not in known))
    if not missing:
        if any(name.startswith("amx") for name in known):
            return Diagnosis("not-enabled", _AMX_ADVICE)
        return Diagnosis("unknown", _unknown_advice(crash, machine))
    absent = table.with_prerequisites(known) - cpu.features
    seeming = _seeming_lack(machine, missing, bool(known) and absent <= machine.hidden)
    return seeming or Diagnosis(
        "missing-feature", f"The CPU lacks {missing[0]}. {_remedy(crash)}", missing
    )


def advice_on(machine: Machine, missing: Collection[str]) -> str:
    """The way out, if the machine only seems to lack these features; or else nothing."""
    seeming = _seeming_lack(machine, tuple(sorted(missing)), machine.hidden.issuperset(missing))
    return seeming.way_out if seeming else ""


def _seeming_lack(machine: Machine, missing: tuple[str, ...], is_hidden: bool) -> Diagnosis | None:
    """What keeps features from a program, other than the chip. `is_hidden`: a hypervisor does."""
    if machine.is_emulated:
        return Diagnosis("emulator", EMULATOR_ADVICE, missing)
    if set(missing) <= {name for name, why in machine.cpu.withheld if "operating system" in why}:
        return Diagnosis("not-enabled", _SYSTEM_ADVICE.format(", ".join(missing)), missing)
    if machine.is_cpu_model or is_hidden:
        return Diagnosis("virtual-cpu", _VIRTUAL_ADVICE, missing)
    return None


def _unknown_advice(crash: Crash, machine: Machine) -> str:
    if crash.instruction and crash.instruction.needs:
        return (
            "The CPU has what this instruction needs. Data may have been run as code, or an "
            "emulator may lack the instruction."
        )
    if machine.is_emulated:
        return EMULATOR_ADVICE
    return (
        f"The feature is not known, but most likely the code is for a newer CPU. {_remedy(crash)}"
    )


def _remedy(crash: Crash) -> str:
    package = crash.package
    if crash.is_generated:
        return (
            "The code was generated while the program ran, as by a JIT compiler. Clear its cache, "
            "which may come from another machine, or tell it this CPU."
        )
    if package is None or package.project:
        return "Build it again for this CPU, without flags such as -march=native."
    if package.installer == "conda":
        return f"Install another build or release of {package.name}: conda search {package.name}"
    pip = "uv pip" if package.installer == "uv" else "pip"
    return (
        f"Install another release of {package.name} or a build for older CPUs, or compile it here: "
        f"{pip} install --force-reinstall --no-binary {package.name} {package.name}"
    )
