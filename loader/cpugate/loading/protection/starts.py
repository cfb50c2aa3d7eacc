"""Which of a file's start-up functions one kind of load calls.

The audit counts `PyInit_*` and `JNI_OnLoad` as start-up. But ctypes calls neither, nor does the
loader for a dependency, and an import calls only the PyInit of the module that it names.
"""

from __future__ import annotations

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.audit.inference import image_of
from cpugate.audit.roots import JNI_ENTRY, MODULE_ENTRIES
from cpugate.dependencies.closure import Binary
from cpugate.formats.library import MACH_O, PE

_PYTHON_ENTRY = "PyInit_"
_RUNTIME_ENTRIES = (*MODULE_ENTRIES, JNI_ENTRY)


def never_called(binary: Binary, firsts: set[str], module: str) -> set[str]:
    """Those of `firsts`, the first functions of chains, that this load is not known to call.

    `module` is the name under which the file is imported; empty if it is opened as a library.
    """
    library = binary.library
    with open_regular(binary.path) as file:
        images = [image_of(part, library) for part in _slices(Region.of(file), library.format)]
        exported = {each.name for image in images for each in image.exports}
        by_loader = set()
        for image in images:
            addresses = [*image.initialisers(), *[image.program_entry()] * (library.format == PE)]
            addresses += [each.address for each in image.exports if each.is_resolver]
            by_loader |= {*image.names_of(addresses).values(), *map(hex, addresses)}
    own = {_PYTHON_ENTRY + module.rpartition(".")[2]} if module else set()
    others = {name for name in exported if name.startswith(_RUNTIME_ENTRIES)} - own
    if not others:
        return set()
    # What is left is a Py_mod_exec function, which can only be the module's own if it has just one.
    if module and not any(name.startswith(_PYTHON_ENTRY) for name in others):
        return firsts & others
    return firsts - by_loader - own


def _slices(region: Region, format: str) -> list[Region]:
    if format == MACH_O and region.peek(0, 2) == b"\xca\xfe":  # a universal binary
        from cpugate.formats.macho import slices

        return slices(region)
    return [region]
