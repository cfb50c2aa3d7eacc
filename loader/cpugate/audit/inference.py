"""Infer what a binary needs from its machine code. See docs/contributing/audit-rules.md."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from cpugate._files import damage
from cpugate._region import Region
from cpugate.audit.answers import cpu_of, plainest_cpu
from cpugate.audit.image import Image
from cpugate.audit.page_size import page_limit
from cpugate.audit.program import Program
from cpugate.audit.reach import Audit
from cpugate.audit.traits import Decoder
from cpugate.cpu.target import Target
from cpugate.formats.imports import ALONE, Surroundings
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

# The extra leaves out iced-x86 where that has no wheel, so the command names the decoder.
_INSTALL = "auditing its code takes the extra cpugate[audit]: pip install {}"
_DECODERS = {"x86_64": "iced-x86", "aarch64": "'capstone<6'"}


def infer(
    region: Region,
    library: Library,
    targets: Iterable[Target] = (),
    surroundings: Surroundings = ALONE,
) -> Inference:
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
        return Inference(problem=_INSTALL.format(_DECODERS[architecture.name]), cause=MISSING_EXTRA)
    try:
        program = Program(image_of(region, library), decoder, library, surroundings)
        plainest = replace(plainest_cpu(architecture), replies=surroundings.replies_on(""))
        audit = Audit(program, plainest)
        reaches = [audit.reach(plainest)]
        for target in targets:
            if target.architecture == architecture:
                cpu = replace(cpu_of(target), replies=surroundings.replies_on(target.name))
                reaches.append(audit.reach(cpu).replace(cpu=target.name))
        largest_page, refuser = page_limit(program)
    except Exception as error:
        why = "there is not enough memory" if isinstance(error, MemoryError) else damage(error)
        return Inference(problem=f"its code can't be audited: {why}", cause=FAILED)
    return Inference(
        reaches=tuple(reaches),
        asks=program.asks,
        has_several_modules=program.has_several_modules,
        largest_page=largest_page,
        page_refuser=refuser,
    )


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
