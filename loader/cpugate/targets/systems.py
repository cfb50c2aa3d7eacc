"""Operating systems and C libraries, by the names that users write."""

from cpugate._text import parse_version
from cpugate.cpu.target import SYSTEM_SPELLINGS, System
from cpugate.errors import ConfigError, unknown_name

SYSTEMS = ("linux", "windows", "macos", "android", "ios", "freebsd", "netbsd", "openbsd", "cygwin")
C_LIBRARIES = ("glibc", "musl")


def describe_system(
    os: str = "", libc: str = "", page_size: int = 0, float_abi: str = ""
) -> System:
    """A system from a user's words: "Linux", "glibc 2.28", 65536, "hard"."""
    os = SYSTEM_SPELLINGS.get(os.lower(), os.lower())
    name, _, version = libc.lower().replace("-", " ").strip().partition(" ")
    for kind, value, known in (
        ("operating system", os, SYSTEMS),
        ("C library", name, C_LIBRARIES),
        ("float ABI", float_abi.lower(), ("hard", "soft")),
    ):
        if value and value not in known:
            raise ConfigError(f"{unknown_name(kind, value, known)} (known: {', '.join(known)})")
    numbers = parse_version(version.strip())
    if version and not numbers:
        raise ConfigError(f"{libc!r} is no C library and version, such as 'glibc-2.28'")
    if page_size and (page_size < 4096 or page_size & (page_size - 1)):
        raise ConfigError(f"a page size is a power of two from 4096 up, not {page_size}")
    return System(os or ("linux" if name else ""), name, numbers, page_size, float_abi.lower())
