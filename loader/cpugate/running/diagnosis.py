"""Why an instruction was illegal, and the way out. Pure."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from cpugate.advice.causes import EMULATED, Advice, advice_on_machine
from cpugate.advice.machine import Machine
from cpugate.advice.packages import MISSING_FEATURE, advice_on_culprit
from cpugate.advice.variables import advice_on_variable
from cpugate.cpu.features import feature_table
from cpugate.cpu.x86_features import RUNS_AS
from cpugate.running.crash import Crash

UNKNOWN = "unknown"
WRONG_RESULT = "wrong-result"
DELIBERATE_TRAP = Advice(
    "deliberate-trap",
    "This is no CPU problem. The instruction is a deliberate trap: the program stopped itself, as "
    "on a failed assertion, a panic or undefined behaviour. Report it to its maintainers.",
)
_SENT = Advice(
    "sent-signal",
    "This is no CPU problem. No instruction failed: the signal came from kill or raise.",
)
_GUEST_DIED = Advice(UNKNOWN, "An emulator's guest died. Let --target start the emulator.")
_AMX_NOT_REQUESTED = Advice(
    "not-enabled",
    "The CPU has AMX, but the operating system has not enabled it for this program, which must "
    "first ask with arch_prctl(ARCH_REQ_XCOMP_PERM). That is the program's fault.",
)
_NOTHING_MISSING = Advice(
    UNKNOWN,
    "The CPU has what this instruction needs. Data may have been run as code, or an emulator may "
    "lack the instruction.",
)
_GENERATED = Advice(
    MISSING_FEATURE,
    "The code was generated while the program ran, as by a JIT compiler. Clear its cache, which "
    "may come from another machine, or tell it this CPU.",
)


@dataclass(frozen=True)
class Diagnosis:
    advice: Advice
    missing: tuple[str, ...] = ()  # best first


def diagnose(crash: Crash, machine: Machine) -> Diagnosis:
    if crash.was_sent:
        is_emulator = os.path.basename(crash.program).startswith("qemu-")
        return Diagnosis(_GUEST_DIED if is_emulator else _SENT)
    if crash.instruction and crash.instruction.is_trap:
        return Diagnosis(DELIBERATE_TRAP)
    table = feature_table(machine.cpu.architecture.isa)
    needs = crash.instruction.needs if crash.instruction else ()
    known = {name for name in needs if name in table.rows}
    # Detection does not look for features that compilers never use unasked. The crash shows them.
    undetected = [name for name in needs if name not in known]
    missing = (*table.best_first(known - machine.cpu.features), *undetected)
    if not missing:
        return Diagnosis(_advice_without_a_feature(crash, machine, needs))
    if crash.forced_by:
        return Diagnosis(advice_on_variable(*crash.forced_by, missing[0]), missing)
    remedy = _remedy(crash, machine)
    if other := runs_as(missing):
        warning = (
            f"A CPU without {missing[0]} does not stop here: it runs this instruction as {other}, "
            "and goes on with a wrong result."
        )
        why = Advice(WRONG_RESULT, warning)
    else:
        lack = Advice(remedy.cause, f"The CPU lacks {missing[0]}.")
        why = advice_on_machine(machine, missing) or lack
    # Not everyone may change the machine, so the remedy follows in each case.
    return Diagnosis(Advice(why.cause, f"{why.words} {remedy.words}", remedy.commands), missing)


def runs_as(missing: tuple[str, ...]) -> str:
    """The instruction that a CPU runs in place of one that needs these; empty if it faults."""
    return RUNS_AS.get(missing[0], "") if len(missing) == 1 else ""


def _advice_without_a_feature(crash: Crash, machine: Machine, needs: tuple[str, ...]) -> Advice:
    if any(name.startswith("amx") for name in needs):
        return _AMX_NOT_REQUESTED
    if needs:
        return _NOTHING_MISSING
    if machine.is_emulated:
        return replace(EMULATED, cause=UNKNOWN)
    remedy = _remedy(crash, machine)
    guess = "The feature is not known, but most likely the code is for a newer CPU."
    return Advice(UNKNOWN, f"{guess} {remedy.words}", remedy.commands)


def _remedy(crash: Crash, machine: Machine) -> Advice:
    if crash.is_generated:
        return _GENERATED
    return advice_on_culprit(crash.package, machine.cpu)
