"""Infer what a binary needs from its machine code. docs/audit.md gives the method."""

from __future__ import annotations

from collections.abc import Iterable

from cpugate._files import Region, damage
from cpugate.audit import baseline, checks
from cpugate.audit.arm_traits import UNSTAMPED_BESIDE
from cpugate.audit.census import Census, take_census
from cpugate.audit.image import Image
from cpugate.audit.interface import unguarded_uses
from cpugate.audit.machine import Machine
from cpugate.audit.paths import Visit, certain_calls
from cpugate.audit.program import Program
from cpugate.audit.startup import startup_functions
from cpugate.audit.witness import confirmed_use
from cpugate.cpu.features import FeatureTable, feature_table
from cpugate.formats.library import ELF, EXECUTABLE, LIBRARY, PE, Evidence, Inference, Library
from cpugate.stamp.facts import Stamp

STARTUP_BLOCKS = 10_000
_INSTALL = "auditing its code takes the extra cpugate[audit]: pip install iced-x86 'capstone<6'"


def infer(region: Region, library: Library) -> Inference:
    """Audit a file, or one slice of a universal binary. What goes wrong is its `problem`."""
    architecture = library.architecture
    if architecture is None or architecture.name not in ("x86_64", "aarch64"):
        return Inference(problem="only x86_64 and aarch64 code can be audited")
    if library.kind not in (LIBRARY, EXECUTABLE):
        return Inference(problem="only libraries and executables can be audited")
    try:
        machine = _machine(architecture.name)
    except (ImportError, OSError):
        return Inference(problem=_INSTALL)
    try:
        program = Program(_image(region, library.format), machine, library.kind == EXECUTABLE)
        return _audit(program, feature_table(architecture.isa), library.stamp)
    except Exception as error:
        return Inference(problem=f"its code can't be audited: {damage(error)}")


def _machine(architecture: str) -> Machine:
    if architecture == "x86_64":
        from cpugate.audit.x86 import X86

        return X86()
    from cpugate.audit.arm import Arm

    return Arm()


def _image(region: Region, format: str) -> Image:
    if format == ELF:
        from cpugate.audit.elf_image import ElfImage

        return ElfImage(region)
    if format == PE:
        from cpugate.audit.pe_image import PeImage

        return PeImage(region)
    from cpugate.audit.macho_image import MachImage

    return MachImage(region)


def _audit(program: Program, table: FeatureTable, stamp: Stamp) -> Inference:
    program.budget = STARTUP_BLOCKS
    roots = startup_functions(program)
    needs = _chains(program, certain_calls(program, roots))

    census = take_census(program, roots)
    used = {
        name
        for name, finding in sorted(baseline.every_use(census.functions).items())
        if confirmed_use(program, finding.witnesses, name)
    }
    if used - table.with_prerequisites(needs):
        needs = _beyond_startup(program, census, table, used, bool(stamp.units)) | needs
    implied = {name for name, sign in UNSTAMPED_BESIDE.items() if sign in stamp.features}
    listed = tuple(needs[name] for name in table.best_first(needs.keys() - implied))
    return Inference(listed, frozenset(used) - table.with_prerequisites(needs))


def _beyond_startup(
    program: Program, census: Census, table: FeatureTable, used: set[str], is_stamped: bool
) -> dict[str, Evidence]:
    functions = baseline.without_fallbacks(census.functions)
    findings = {name: each for name, each in baseline.every_use(functions).items() if name in used}
    if not findings:
        return {}
    has_checks = checks.has_checks(program, census)
    if has_checks:
        findings = baseline.widespread(functions, checks.chosen_by_resolvers(program), table)
    elif not is_stamped:  # a stamp promises that there is not one such function
        findings = {name: each for name, each in findings.items() if not baseline.is_rare(each)}
    needs = _shares(program, findings, unchecked=not has_checks)
    if wanted := used - table.with_prerequisites(needs):
        for name, each in _chains(program, unguarded_uses(program, census, wanted)).items():
            needs.setdefault(name, each.replace(chain=(), callers=each.chain))
    return needs


def _chains(program: Program, visits: Iterable[Visit]) -> dict[str, Evidence]:
    """For each feature, the shortest chain of calls that reaches it."""
    found: dict[str, Evidence] = {}
    for visit in visits:
        for name, address in visit.features.items():
            if name not in found:
                chain = tuple(program.image.name_of(at) or hex(at) for at in visit.chain)
                symbol = program.image.name_of(visit.chain[-1])
                found[name] = Evidence(name, address, program.instruction(address), symbol, chain)
    return found


def _shares(
    program: Program, findings: dict[str, baseline.Finding], *, unchecked: bool
) -> dict[str, Evidence]:
    found = {}
    for name, (witnesses, among) in findings.items():
        if use := confirmed_use(program, witnesses, name):
            text, symbol = program.instruction(use.instruction), program.image.name_of(use.function)
            share = (len(witnesses), among)
            found[name] = Evidence(name, use.instruction, text, symbol, (), share, unchecked)
    return found
