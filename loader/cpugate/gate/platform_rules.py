"""Reasons besides CPU features why a binary can't load: architecture, OS, C library, kernel."""

from __future__ import annotations

from cpugate._text import dotted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from cpugate.cpu.target import System, Target
    from cpugate.formats.library import Library

    Finding = tuple[str, str]  # a reason's code and message

NO_EXECUTABLE_STACK_FROM = (2, 41)
EXECUTABLE_STACK = (
    f"asks for an executable stack, which glibc {dotted(NO_EXECUTABLE_STACK_FROM)} and later "
    "refuse (link with -Wl,-z,noexecstack)"
)


def foreign(library: Library, target: Target) -> Finding | None:
    """Why the binary is for another kind of machine altogether, if it is."""
    own, wanted = library.architecture, target.architecture
    if own and own != wanted:
        built = f"built for {own.name}, not {wanted.name}"
        if own.isa != wanted.isa:
            return "architecture", built
        if own.bits != wanted.bits:
            return "word-size", f"{built}: it is {own.bits}-bit"
        return "byte-order", f"{built}: it is {own.byte_order}-endian"
    if own and _differ(library.system.os, target.system.os):
        return "os", f"built for {library.system.os}, not {target.system.os}"
    return None


def need_in(message: str) -> str:
    """A refusal less what the target has: "needs glibc 2.34, not glibc 2.17" gives "glibc 2.34"."""
    return message.rpartition(": ")[2].partition(", not")[0].removeprefix("needs ")


def system_refusals(needs: System, has: System) -> Iterator[Finding]:
    if _differ(needs.float_abi, has.float_abi):
        yield "float-abi", f"uses the {needs.float_abi}-float ABI, not {has.float_abi}-float"
    if _differ(needs.libc, has.libc):
        yield "libc", f"built for {needs.libc}, not {has.libc}"
    elif has.libc_version and needs.libc_version > has.libc_version:
        yield "libc-version", f"needs {needs.libc_text}, not {has.libc_text}"
    if 0 < needs.page_size < has.page_size:
        yield "page-size", _alignment(needs, f"a page has {has.page_size}", has.page_size)


def refusals(library: Library, target: Target) -> Iterator[Finding]:
    yield from system_refusals(library.system, target.system)
    if library.executable_stack and _refuses_executable_stack(target.system):
        yield "executable-stack", EXECUTABLE_STACK
    widths = [bits for bits in library.stamp.sve_bits if bits != target.sve_bits]
    if widths and "sve" in target.features:
        has = f"not {target.sve_bits}" if target.sve_bits else "which the target does not promise"
        yield "sve-width", f"needs SVE vectors of exactly {widths[0]} bits, {has}"


def warnings(library: Library, target: Target) -> Iterator[Finding]:
    """What would stop a load on some systems that have this CPU."""
    if library.executable_stack and not _refuses_executable_stack(target.system):
        yield "executable-stack", EXECUTABLE_STACK
    largest = target.architecture.largest_page
    if not target.system.page_size and 0 < library.system.page_size < largest:
        pages = f"some {target.arch} kernels have pages of {largest}"
        yield "page-size", _alignment(library.system, pages, largest)


def _differ(one: str, other: str) -> bool:
    return bool(one and other and one != other)


def _refuses_executable_stack(system: System) -> bool:
    return system.libc == "glibc" and system.libc_version >= NO_EXECUTABLE_STACK_FROM


def _alignment(needs: System, pages: str, page_size: int) -> str:
    return (
        f"its segments are aligned to {needs.page_size} bytes, and {pages} "
        f"(link with -Wl,-z,max-page-size={page_size})"
    )
