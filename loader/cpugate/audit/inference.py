"""Infer what a binary needs from its machine code. docs/audit.md gives the method."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from cpugate._files import damage
from cpugate._region import Region
from cpugate.audit.answers import cpu_of
from cpugate.audit.image import Image
from cpugate.audit.program import Program
from cpugate.audit.reach import Audit
from cpugate.audit.traits import Decoder
from cpugate.cpu.target import Target
from cpugate.formats.library import (
    ELF,
    EXECUTABLE,
    FAILED,
    LIBRARY,
    MISSING_EXTRA,
    PE,
    UNSUPPORTED,
    Inference,
    Library,
)

_INSTALL = "auditing its code takes the extra cpugate[audit]: pip install iced-x86 'capstone<6'"


def infer(region: Region, library: Library, targets: Iterable[Target] = ()) -> Inference:
    """Audit a file, or one slice of a universal binary. What goes wrong is its `problem`.

    The checks in it are worked out for its architecture's plainest CPU, and for each of `targets`.
    """
    architecture = library.architecture
    if architecture is None or architecture.name not in ("x86_64", "aarch64"):
        return Inference(problem="only x86_64 and aarch64 code can be audited", cause=UNSUPPORTED)
    if library.kind not in (LIBRARY, EXECUTABLE):
        return Inference(problem="only libraries and executables can be audited", cause=UNSUPPORTED)
    try:
        decoder = _decoder(architecture.name)
    except (ImportError, OSError):
        return Inference(problem=_INSTALL, cause=MISSING_EXTRA)
    try:
        audit = Audit(Program(image_of(region, library), decoder, library), architecture)
        plainest = audit.reach(audit.plainest)
        own = [each for each in targets if each.architecture == architecture]
        reaches = [audit.reach(cpu_of(each)).replace(cpu=each.name) for each in own]
    except Exception as error:
        why = "there is not enough memory" if isinstance(error, MemoryError) else damage(error)
        return Inference(problem=f"its code can't be audited: {why}", cause=FAILED)
    return Inference(plainest.needs, plainest.behind_checks, reaches=(plainest, *reaches))


@cache
def _decoder(architecture: str) -> Decoder:
    if architecture == "x86_64":
        from cpugate.audit.x86 import X86

        return X86()
    from cpugate.audit.arm import Arm

    return Arm()


def image_of(region: Region, library: Library) -> Image:
    if library.format == ELF:
        from cpugate.audit.elf_image import ElfImage

        return ElfImage(region)
    if library.format == PE:
        from cpugate.audit.pe_image import PeImage

        return PeImage(region)
    from cpugate.audit.macho_image import MachImage

    return MachImage(region, library.linkage.needed)
