"""What an ELF file's headers say, by the System V gABI and the x86-64 psABI's property notes."""

from __future__ import annotations

from elftools.elf.constants import E_FLAGS, P_FLAGS, SH_FLAGS

from cpugate._region import Region
from cpugate._text import parse_version
from cpugate.cpu.architectures import architecture_of
from cpugate.cpu.target import System
from cpugate.errors import FileError
from cpugate.formats.elf_file import ElfFile, aligned
from cpugate.formats.library import ELF, EXECUTABLE, LIBRARY, OBJECT, GlibcMarks, Library, Linkage

_ISAS = {
    "EM_386": "x86",
    "EM_X86_64": "x86",
    "EM_AARCH64": "aarch64",
    "EM_ARM": "arm",
    "EM_PPC": "power",
    "EM_PPC64": "power",
    "EM_S390": "s390",
    "EM_RISCV": "riscv",
    "EM_MIPS": "mips",
    "EM_LOONGARCH": "loongarch",
    "EM_SPARC": "sparc",
    "EM_SPARCV9": "sparc",
    "EM_ALPHA": "alpha",
    "EM_IA_64": "ia64",
}
_KINDS = {"ET_DYN": LIBRARY, "ET_EXEC": EXECUTABLE, "ET_REL": OBJECT}
_NOTE_OWNERS = {
    b"Android": "android",
    b"FreeBSD": "freebsd",
    b"NetBSD": "netbsd",
    b"OpenBSD": "openbsd",
}
_OS_ABIS = {"ELFOSABI_FREEBSD": "freebsd", "ELFOSABI_OPENBSD": "openbsd"}
# Versions that are words, with the glibc release that brought each. The others, such as
# GLIBC_ABI_GNU2_TLS, came after 2.42, and distributions have added them to older releases.
_GLIBC_MARKS = {"GLIBC_ABI_DT_RELR": (2, 36)}
_LATE_MARKS_FROM = (2, 43)
_LOADED_WITH = ("DT_NEEDED", "DT_FILTER", "DT_AUXILIARY")
_ARM_FLOAT_ABIS = {E_FLAGS.EF_ARM_ABI_FLOAT_HARD: "hard", E_FLAGS.EF_ARM_ABI_FLOAT_SOFT: "soft"}
_SMALLEST_PAGE = 4096
_DF_1_PIE = 0x08000000
_X86_ISA_1_NEEDED = 0xC0008002
_ISA_LEVELS = {8: "x86-64-v4", 4: "x86-64-v3", 2: "x86-64-v2"}


def read_elf(region: Region) -> Library | None:
    elf = ElfFile(region)
    header = elf.header
    if header.e_type == "ET_CORE":
        return None
    if header.e_type not in _KINDS:
        raise FileError(f"damaged: its ELF type is {header.e_type}")
    kind = _KINDS[header.e_type]
    if kind != OBJECT and not elf.segments_of("PT_LOAD"):
        raise FileError("damaged: it has no segment to load")
    if kind == LIBRARY and elf.tag("DT_FLAGS_1") & _DF_1_PIE:
        kind = EXECUTABLE
    isa = _ISAS.get(header.e_machine, str(header.e_machine).lower())
    if header.e_machine == "EM_X86_64" and elf.bits == 32:
        isa = "x32"
    linkage = _linkage(elf)
    notes = list(elf.notes())
    declared = _declared_features(elf, isa, notes)
    return Library(
        ELF,
        kind,
        architecture_of(isa, elf.bits, elf.byte_order),
        _system(elf, isa, notes, linkage),
        executable_stack=kind == LIBRARY and _wants_executable_stack(elf, isa),
        declared=declared,
        linkage=linkage,
        glibc_marks=_late_marks(linkage),
    )


def without_bytecode(region: Region) -> list[Region]:
    """An object's bytes, less GCC's -flto bytecode: the stamps in it are compressed and misread."""
    elf = ElfFile(region)
    if not any(section.sh_flags & SH_FLAGS.SHF_EXCLUDE for section in elf.sections):
        return [region]
    names = elf.sections[elf.header.e_shstrndx].sh_offset
    has_bytecode = False
    others = []
    for section in elf.sections:
        if region.name_at(names + section.sh_name).startswith(".gnu.lto_"):
            has_bytecode = True
        elif section.sh_size:
            others.append(section)
    if has_bytecode and not any(section.sh_flags & SH_FLAGS.SHF_EXECINSTR for section in others):
        return []
    return [
        region.part(section.sh_offset, section.sh_size)
        for section in others
        if section.sh_type != "SHT_NOBITS"
    ]


def _declared_features(
    elf: ElfFile, isa: str, notes: list[tuple[bytes, object, Region]]
) -> tuple[tuple[str, str], ...]:
    """Each feature that a header or a note demands, with where it does so."""
    if isa == "arm":
        from cpugate.formats.arm_attributes import demanded_features

        return demanded_features(elf)
    declared: list[tuple[str, str]] = []
    if isa == "x86":
        for owner, kind, contents in notes:
            if owner == b"GNU" and kind == "NT_GNU_PROPERTY_TYPE_0":
                declared += _isa_level(contents, elf.bits)
    return tuple(declared)


def _system(
    elf: ElfFile, isa: str, notes: list[tuple[bytes, object, Region]], linkage: Linkage
) -> System:
    named_systems = (_NOTE_OWNERS[owner] for owner, _, _ in notes if owner in _NOTE_OWNERS)
    os = next(named_systems, _OS_ABIS.get(elf.header.EI_OSABI, ""))
    libc, libc_version = ("", ()) if os else _c_library(linkage)
    alignments = [max(segment.p_align, _SMALLEST_PAGE) for segment in elf.segments_of("PT_LOAD")]
    float_abi = ""
    if isa == "arm":
        float_abi = _ARM_FLOAT_ABIS.get(elf.header.e_flags & sum(_ARM_FLOAT_ABIS), "")
    return System(os, libc, libc_version, min(alignments, default=0), float_abi)


def _linkage(elf: ElfFile) -> Linkage:
    def folders(tag: str) -> tuple[str, ...]:
        return tuple(folder for text in elf.dynamic_strings(tag) for folder in text.split(":"))

    runpath = folders("DT_RUNPATH")
    return Linkage(
        tuple(name for tag in _LOADED_WITH for name in elf.dynamic_strings(tag)),
        "".join(elf.dynamic_strings("DT_SONAME")[:1]),
        () if runpath else folders("DT_RPATH"),
        runpath,
        tuple(elf.needed_versions()),
        tuple(elf.defined_versions()),
    )


def _is_late_mark(version: str) -> bool:
    return version.startswith("GLIBC_ABI_") and version not in _GLIBC_MARKS


def _glibc_release(version: str) -> tuple[int, ...]:
    if _is_late_mark(version):
        return _LATE_MARKS_FROM
    return _GLIBC_MARKS.get(version) or parse_version(version.removeprefix("GLIBC_"))[:2]


def _late_marks(linkage: Linkage) -> GlibcMarks | None:
    is_libc = linkage.own_name == "libc.so.6"
    needed = [version for _library, version in linkage.needed_versions]
    versions = linkage.defined_versions if is_libc else needed
    marks = frozenset(filter(_is_late_mark, versions))
    others = [name for name in versions if name.startswith("GLIBC_") and name not in marks]
    return GlibcMarks(marks, max(map(_glibc_release, others), default=())) if marks else None


def _c_library(linkage: Linkage) -> tuple[str, tuple[int, ...]]:
    needed = [version for _library, version in linkage.needed_versions]
    versions = [_glibc_release(name) for name in needed if name.startswith("GLIBC_")]
    # libgcc_s defines a GLIBC_2.0 of its own on some architectures, on musl too.
    if any(name == "libc.so" or name.startswith("libc.musl-") for name in linkage.needed):
        return "musl", ()
    if versions or "libc.so.6" in linkage.needed:
        return "glibc", max(versions, default=())
    return "", ()


def _wants_executable_stack(elf: ElfFile, isa: str) -> bool:
    stacks = elf.segments_of("PT_GNU_STACK")
    # Without the segment, glibc assumes the worst on its older architectures.
    return bool(stacks[-1].p_flags & P_FLAGS.PF_X) if stacks else isa in ("x86", "arm", "s390")


def _isa_level(note: Region, bits: int) -> list[tuple[str, str]]:
    """The features of the level that a GNU property note demands, and glibc enforces."""
    data = note.peek(0, 4096)
    offset = 0
    while offset + 12 <= len(data):
        kind = int.from_bytes(data[offset : offset + 4], "little")
        size = int.from_bytes(data[offset + 4 : offset + 8], "little")
        value = int.from_bytes(data[offset + 8 : offset + 12], "little")
        levels = [level for bit, level in _ISA_LEVELS.items() if value & bit]
        if kind == _X86_ISA_1_NEEDED and levels:
            from cpugate.targets.named import named_target

            features = sorted(named_target(levels[0]).features)
            return [(feature, f"GNU ISA note ({levels[0]})") for feature in features]
        offset += aligned(8 + size, bits // 8)
    return []
