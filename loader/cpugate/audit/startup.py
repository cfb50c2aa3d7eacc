"""The functions that run when a file is loaded, imported or started."""

from __future__ import annotations

from collections.abc import Iterator

from cpugate.audit.image import Image
from cpugate.audit.machine import features_in
from cpugate.audit.program import Program

_MAX_SURVEYED, _SURVEYED_BYTES = 10_000, 1024
_STARTS_MAIN = "__libc_start_main"
_DEFINES_MODULE = "PyModuleDef_Init"
# PyModuleDef.m_slots points at pairs of a number and a function.
_SLOTS_OFFSET, _SLOT_BYTES, _PY_MOD_EXEC, _MAX_SLOTS = 72, 16, 2, 8


def startup_functions(program: Program) -> list[int]:
    image = program.image
    found = image.module_entries()
    found += [step for entry in found for step in _module_steps(program, entry)]
    if program.is_executable:
        found += [image.program_entry(), *_main(program, image.program_entry())]
    roots = [address for address in (*found, *image.initialisers()) if image.code_left(address)]
    # The budget may not reach all of a thousand constructors, so the suspects go first.
    suspects = [
        address
        for address in roots[:_MAX_SURVEYED]
        if features_in(program.machine.survey(_opening(image, address)))
    ]
    return list(dict.fromkeys([*suspects, *roots]))


def _opening(image: Image, address: int) -> bytes:
    bounds = image.function_at(address)
    return image.read(address, min(len(bounds), _SURVEYED_BYTES) if bounds else 0)


def _module_steps(program: Program, entry: int) -> Iterator[int]:
    """With multi-phase initialisation, the entry only returns a table of what Python is to run."""
    image, nodes = program.image, program.graph(entry).values()
    for definition in (
        at for n in nodes if n.callee == _DEFINES_MODULE for at in n.block.references
    ):
        slots = image.pointer(definition + _SLOTS_OFFSET)
        if isinstance(slots, int) and slots:
            for slot in range(slots, slots + _SLOT_BYTES * _MAX_SLOTS, _SLOT_BYTES):
                kind, step = image.integer(slot, 4), image.pointer(slot + 8)
                if not kind:
                    break
                if kind == _PY_MOD_EXEC and isinstance(step, int):
                    yield step


def _main(program: Program, entry: int) -> list[int]:
    """The C library calls `main`; the entry point passes it the address."""
    image, block = program.image, program.block(entry)
    callee = program.callee(block)
    if callee != _STARTS_MAIN and (image.imports or isinstance(callee, str)):
        return []
    taken = [at if image.code_left(at) else image.pointer(at) for at in block.references]
    return [at for at in taken if isinstance(at, int) and image.code_left(at)]
