"""Reasons besides CPU features why a binary can't load: architecture, OS, C library, kernel.

A reason from here names no file. The caller adds that.
"""

from __future__ import annotations

from cpugate._text import dotted
from cpugate.gate.verdict import Reason

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from cpugate.cpu.target import System, Target
    from cpugate.dependencies.closure import LackingVersions
    from cpugate.formats.library import Inference, Library

NO_EXECUTABLE_STACK_FROM = (2, 41)
EXECUTABLE_STACK = Reason(
    "executable-stack",
    f"asks for an executable stack, which glibc {dotted(NO_EXECUTABLE_STACK_FROM)} and later "
    "refuse (link with -Wl,-z,noexecstack)",
    need="an executable stack",
)


def foreign(library: Library, target: Target) -> Reason | None:
    """Why the binary is for another kind of machine altogether, if it is."""
    own = library.architecture
    wanted = target.architecture
    if own is None:
        return None
    if own != wanted:
        built = f"built for {own.name}, not {wanted.name}"
        if own.isa != wanted.isa:
            return Reason("architecture", built, need=own.name)
        if own.bits != wanted.bits:
            return Reason("word-size", f"{built}: it is {own.bits}-bit", need=own.name)
        return Reason("byte-order", f"{built}: it is {own.byte_order}-endian", need=own.name)
    own_os = library.system.os
    if _differ(own_os, target.system.os):
        return Reason("os", f"built for {own_os}, not {target.system.os}", need=own_os)
    return None


def system_refusals(needs: System, has: System) -> Iterator[Reason]:
    if _differ(needs.float_abi, has.float_abi):
        need = f"the {needs.float_abi}-float ABI"
        yield Reason("float-abi", f"uses {need}, not {has.float_abi}-float", need=need)
    if _differ(needs.libc, has.libc):
        yield Reason("libc", f"built for {needs.libc}, not {has.libc}", need=needs.libc)
    elif has.libc_version and needs.libc_version > has.libc_version:
        message = f"needs {needs.libc_text}, not {has.libc_text}"
        yield Reason("libc-version", message, need=needs.libc_text)
    if 0 < needs.page_size < has.page_size:
        yield _misaligned(needs, f"a page has {has.page_size}", has.page_size)


def refusals(library: Library, target: Target) -> Iterator[Reason]:
    yield from system_refusals(library.system, target.system)
    if library.executable_stack and _refuses_executable_stack(target.system):
        yield EXECUTABLE_STACK
    if library.inference and 0 < library.inference.largest_page < target.system.page_size:
        yield _refuses_pages(library.inference, f"a page has {target.system.page_size}")
    widths = [bits for bits in library.stamp.sve_bits if bits != target.sve_bits]
    if widths and "sve" in target.features:
        need = f"SVE vectors of exactly {widths[0]} bits"
        has = f"not {target.sve_bits}" if target.sve_bits else "which the target does not promise"
        yield Reason("sve-width", f"needs {need}, {has}", need=need)


def warnings(library: Library, target: Target) -> Iterator[Reason]:
    """What would stop a load on some systems that have this CPU."""
    if library.executable_stack and not _refuses_executable_stack(target.system):
        yield EXECUTABLE_STACK
    largest = target.architecture.largest_page
    if target.system.page_size:
        return
    pages = f"some {target.arch} kernels have pages of {largest}"
    if 0 < library.system.page_size < largest:
        yield _misaligned(library.system, pages, largest)
    if library.inference and 0 < library.inference.largest_page < largest:
        yield _refuses_pages(library.inference, pages)


def undefined_versions(lacking: LackingVersions) -> Reason:
    need = ", ".join(sorted(lacking.versions))
    message = f"needs {need}, which {lacking.provider} does not define"
    if lacking.spare:
        message += f"; {lacking.spare} does, if a setting leads the loader to it"
    return Reason("symbol-version", message, need=need)


def page_size_need(largest_page: int) -> str:
    return f"pages of at most {largest_page} bytes"


def _differ(one: str, other: str) -> bool:
    """An empty fact is not known, and differs from nothing."""
    return bool(one and other and one != other)


def _refuses_executable_stack(system: System) -> bool:
    return system.libc == "glibc" and system.libc_version >= NO_EXECUTABLE_STACK_FROM


def _refuses_pages(inference: Inference, pages: str) -> Reason:
    message = (
        f"its start-up, in {inference.page_refuser}, refuses pages of more than "
        f"{inference.largest_page} bytes, and {pages} (build its allocator for larger ones)"
    )
    return Reason("page-size", message, need=page_size_need(inference.largest_page))


def _misaligned(needs: System, pages: str, page_size: int) -> Reason:
    message = (
        f"its segments are aligned to {needs.page_size} bytes, and {pages} "
        f"(link with -Wl,-z,max-page-size={page_size})"
    )
    return Reason("page-size", message, need=page_size_need(needs.page_size))
