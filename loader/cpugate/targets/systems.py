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
    libc_name, _, version_text = libc.lower().replace("-", " ").strip().partition(" ")
    float_abi = float_abi.lower()
    _require_known("operating system", os, SYSTEMS)
    _require_known("C library", libc_name, C_LIBRARIES)
    _require_known("float ABI", float_abi, ("hard", "soft"))
    version = parse_version(version_text.strip())
    if version_text and not version:
        raise ConfigError(f"{libc!r} is no C library and version, such as 'glibc-2.28'")
    if page_size and (page_size < 4096 or page_size.bit_count() != 1):
        raise ConfigError(f"a page size is a power of two from 4096 up, not {page_size}")
    if libc_name and not os:
        os = "linux"
    return System(os, libc_name, version, page_size, float_abi)


def _require_known(kind: str, value: str, known: tuple[str, ...]) -> None:
    if value and value not in known:
        raise ConfigError(f"{unknown_name(kind, value, known)} (known: {', '.join(known)})")
