"""Two quick looks at a build's instructions: can it ask the CPU, and what has it gained?"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.cpu.architectures import Architecture
from cpugate.formats.contents import code_sections
from cpugate.formats.demangle import demangle
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.elf_symbols import FunctionNames
from cpugate.formats.library import ELF, Library

# The ways to ask other than the instruction CPUID, as they stand in a file's strings.
_QUESTIONS = (
    *(b"getauxval", b"elf_aux_info", b"sysctlbyname", b"IsProcessorFeaturePresent"),
    *(b"cpuinfo", b"cpu_features", b"__cpu_model"),
)
_CPUID = b"\x0f\xa2"
_BYTES_TO_SYNCHRONISE = 256  # x86 decoding finds the true boundaries well within these
_WIDE_REGISTERS = {"zmm": ("avx512f", "512-bit vectors"), "ymm": ("avx", "256-bit vectors")}


@dataclass(frozen=True)
class Gain:
    function: str  # empty for all the code that has no symbol
    uses: tuple[str, ...]  # such as "256-bit vectors" and "popcnt", commonest first


def may_ask_the_cpu(path: Path, library: Library) -> bool:
    data = path.read_bytes()
    if any(question in data for question in _QUESTIONS):
        return True
    architecture = library.architecture
    if architecture is None or architecture.isa != "x86":
        return False
    sections = code_sections(str(path), library.format)
    return any(_has_cpuid(code, architecture.bits) for _address, code in sections)


def _has_cpuid(code: bytes, bits: int) -> bool:
    """Its two bytes also occur within other instructions, so those around them are decoded."""
    import iced_x86

    found = code.find(_CPUID)
    while found >= 0:
        window = code[max(found - _BYTES_TO_SYNCHRONISE, 0) : found + len(_CPUID)]
        last = list(iced_x86.Decoder(bits, window))[-1]
        if last.mnemonic == iced_x86.Mnemonic.CPUID:
            return True
        found = code.find(_CPUID, found + 1)
    return False


def gains(path: Path, library: Library, known: frozenset[str]) -> list[Gain] | None:
    """The functions that use more than the `known` features, those with most such code first.

    None if the architecture's instructions can't be read.
    """
    architecture = library.architecture
    if architecture is None or architecture.isa not in ("x86", "aarch64"):
        return None
    names = None
    if library.format == ELF:
        with open_regular(str(path)) as file:
            names = FunctionNames(ElfFile(Region.of(file)))
    find_uses = _x86_uses if architecture.isa == "x86" else _aarch64_uses
    by_function: dict[str, Counter[str]] = {}
    for start, code in code_sections(str(path), library.format):
        for offset, use in find_uses(code, architecture, known):
            function = names.at(start + offset) if names else ""
            by_function.setdefault(function, Counter())[use] += 1
    ranked = sorted(by_function.items(), key=lambda item: (not item[0], -item[1].total()))
    return [
        Gain(demangle(function), tuple(use for use, _count in uses.most_common()))
        for function, uses in ranked
    ]


def _x86_uses(
    code: bytes, architecture: Architecture, known: frozenset[str]
) -> Iterator[tuple[int, str]]:
    import iced_x86

    use_by_form: dict[int, str] = {}
    for instruction in iced_x86.Decoder(architecture.bits, code):
        if instruction.code not in use_by_form:
            use_by_form[instruction.code] = _x86_use(instruction, known)
        if use_by_form[instruction.code]:
            yield instruction.ip, use_by_form[instruction.code]


def _x86_use(instruction: Any, known: frozenset[str]) -> str:
    from cpugate.cpu.x86_instructions import features_of

    new = features_of(instruction) - known
    if not new or instruction.is_invalid:
        return ""
    operands = instruction.op_code().instruction_string
    for register, (feature, width) in _WIDE_REGISTERS.items():
        if register in operands and (feature not in known or "avx2" in new):
            return width
    # On 128 bits, AVX mostly gives SSE's instructions another encoding, which gains little.
    return min((feature for feature in new if not feature.startswith("avx")), default="")


def _aarch64_uses(
    code: bytes, _architecture: Architecture, known: frozenset[str]
) -> Iterator[tuple[int, str]]:
    from cpugate.cpu.aarch64_instructions import encoding_of

    use_by_word: dict[int, str] = {}
    whole_words = code[: len(code) // 4 * 4]
    for index, (word,) in enumerate(struct.iter_unpack("<I", whole_words)):
        if word not in use_by_word:
            encoding = encoding_of(word)
            use_by_word[word] = min(set(encoding.needs if encoding else ()) - known, default="")
        if use_by_word[word]:
            yield 4 * index, use_by_word[word]
