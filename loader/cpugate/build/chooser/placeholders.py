"""The assembly that defines a chooser's exports, and the macros that tell its C of them. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cpugate.build.chooser.table import c_literal
from cpugate.formats.elf_file import aligned
from cpugate.formats.exports import FUNCTION, STRONG, Export

_VERSIONED_PREFIX = "cpugate_versioned_"
_FUNCTION_BYTES = 4  # some architectures mark a function's kind in the low bits of its address
_SLOT_BYTES = 8


@dataclass(frozen=True)
class Definitions:
    assembly: str
    macros: dict[str, str]
    version_script: str = ""
    module_definition: str = ""  # the .def file of a DLL


def elf_placeholders(exports: Sequence[Export], link_name: str) -> Definitions:
    """See elf_exports.h. `link_name` is the DT_NEEDED of a file that links the chooser."""
    lines = []
    rows = []
    end = 0
    for index, export in enumerate(exports):
        is_function = export.kind == FUNCTION
        offset = aligned(end, _FUNCTION_BYTES if is_function else export.alignment)
        size = 0 if is_function else export.size
        end = offset + size + 1  # an address just past a variable is still that variable's
        lines += _elf_symbol(export, index, offset, size)
        old_version = "0" if export.is_default_version else c_literal(export.version)
        rows.append(f"{{{offset}, {int(export.has_contents)}, {old_version}}}")
    block = [
        '.section .note.GNU-stack, "", %progbits',
        ".bss",
        f".balign {max(_FUNCTION_BYTES, *(_alignment(export) for export in exports))}",
        ".globl cpugate_placeholders",
        ".hidden cpugate_placeholders",
        "cpugate_placeholders:",
        f".zero {end}",
    ]
    macros = {
        "EXPORTS": _continued(rows),
        "PLACEHOLDERS_SIZE": str(end),
        "LINK_NAME": c_literal(link_name),
    }
    return Definitions("\n".join([*block, *lines, ""]), macros, _version_script(exports))


def _alignment(export: Export) -> int:
    return _FUNCTION_BYTES if export.kind == FUNCTION else export.alignment


def _elf_symbol(export: Export, index: int, offset: int, size: int) -> list[str]:
    name = f"{_VERSIONED_PREFIX}{index}" if export.version else export.name
    lines = [
        f"{'.globl' if export.binding == STRONG else '.weak'} {name}",
        f".set {name}, cpugate_placeholders + {offset}",
        f".type {name}, {'%function' if export.kind == FUNCTION else '%object'}",
        f".size {name}, {size}",
    ]
    if export.version:
        separator = "@@" if export.is_default_version else "@"
        lines.append(f".symver {name}, {export.name}{separator}{export.version}")
    return lines


def _version_script(exports: Sequence[Export]) -> str:
    versions = sorted({export.version for export in exports} - {""})
    return "".join(f"{version} {{ local: {_VERSIONED_PREFIX}*; }};\n" for version in versions)


def thunks(exports: Sequence[Export], arch: str, os: str) -> Definitions:
    """See thunk_exports.h."""
    prefix = "_" if os == "macos" else ""
    lines = [".text", ".p2align 2"]
    for index, export in enumerate(exports):
        slots = f"{prefix}cpugate_addresses"
        offset = _SLOT_BYTES * index
        lines += [f".globl {prefix}{export.name}", f"{prefix}{export.name}:"]
        if arch == "aarch64":  # x16 is free at a call
            lines.append(f"adrp x16, {slots}@PAGE + {offset}")
            lines += [f"ldr x16, [x16, {slots}@PAGEOFF + {offset}]", "br x16"]
        else:
            lines.append(f"jmp *{slots} + {offset}(%rip)")
    names = [c_literal(export.name) for export in exports]
    return Definitions(
        "\n".join([*lines, ""]),
        {"EXPORTS": _continued(names)},
        module_definition=_module_definition(exports) if os == "windows" else "",
    )


def _module_definition(exports: Sequence[Export]) -> str:
    """With the builds' ordinals, since an import library may name a function by that alone."""
    return "EXPORTS\n" + "".join(f'"{export.name}" @{export.ordinal}\n' for export in exports)


def _continued(items: Sequence[str]) -> str:
    """A macro's value, with a line for each item."""
    return ", \\\n".join(items)
