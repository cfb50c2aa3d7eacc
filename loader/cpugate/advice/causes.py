"""Why a machine lacks a feature, where its chip is not to blame. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from cpugate.advice.machine import Machine
from cpugate.cpu.target import NOT_ENABLED, Target


@dataclass(frozen=True)
class Advice:
    cause: str  # stable, for programs; docs/run.md lists them
    words: str
    commands: tuple[str, ...] = ()  # to copy; the words lead up to them

    def __str__(self) -> str:
        return " ".join([self.words, "; ".join(self.commands)]).strip()


EMULATED = Advice(
    "emulator",
    "This CPU is emulated, as for an x86 container or Python on an ARM machine, and the emulator "
    "lacks the feature. Use a Python or an image of the machine's own architecture.",
)
_VIRTUAL_CPU = Advice(
    "virtual-cpu",
    'This is a virtual CPU that hides features. Set the guest\'s CPU type to "host", or choose a '
    "newer model.",
)


def advice_on_machine(machine: Machine, missing: Collection[str]) -> Advice | None:
    """The way out, if the machine only seems to lack these features."""
    if machine.is_emulated:
        return EMULATED
    not_enabled = {feature for feature, why in machine.cpu.withheld if why == NOT_ENABLED}
    if not_enabled.issuperset(missing):
        return Advice(
            "not-enabled",
            f"The CPU has {', '.join(missing)}, but {NOT_ENABLED}. Look for noxsave or clearcpuid "
            "among the kernel's options, or update the kernel or the hypervisor.",
        )
    if machine.is_cpu_model or machine.hidden.issuperset(missing):
        return _VIRTUAL_CPU
    return None


def withheld_lines(target: Target, missing: Iterable[str]) -> list[str]:
    """A sentence for each thing that keeps some of `missing` from a CPU that has them."""
    wanted = set(missing)
    by_cause: dict[str, list[str]] = {}
    for feature, why in target.withheld:
        if feature in wanted:
            by_cause.setdefault(why, []).append(feature)
    lines = []
    for why, (first, *others) in by_cause.items():
        line = f"The CPU has {first}, but {why}."
        if others:
            line += f" The same goes for {', '.join(others)}."
        lines.append(line)
    return lines
