"""What glibc's loader does beyond the ELF specification. See ld.so(8), and `ld.so --help`."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target

HWCAPS_FROM, LEGACY_UNTIL = (2, 33), (2, 36)

_V2 = "cx16 lahf_lm popcnt sse4_2"
_HASWELL = "avx2 bmi1 bmi2 fma abm movbe popcnt"
_AVX512 = "avx512bw avx512cd avx512dq avx512vl"
# Each row is a folder's name and the features that make the loader search it; best first.
# fmt: off
_HWCAPS = {
    "x86_64": {
        "x86-64-v4": f"{_V2} {_HASWELL} f16c {_AVX512}", "x86-64-v3": f"{_V2} {_HASWELL} f16c",
        "x86-64-v2": _V2,
    },
    "ppc64le": {"power10": "arch_3_1 mma", "power9": "arch_3_00 ieee128"},
}
_PLATFORMS = {
    "x86_64": {"xeon_phi": "avx512er avx512pf", "haswell": _HASWELL, "x86_64": ""},
    "x86": {"i686": ""},
    "aarch64": {"aarch64": ""},
    "arm": {"v7l": "armv7", "v6l": ""},
    "ppc64le": {"power10": "arch_3_1", "power9": "arch_3_00", "power8": ""},
}
_LEGACY_HWCAPS = {
    "x86_64": {"avx512_1": _AVX512, "x86_64": ""},
    "x86": {"sse2": "sse2"},
    "aarch64": {"atomics": "atomics"},
    "arm": {"neon": "neon", "vfp": "vfp"},
    "ppc64le": {"altivec": "", "dfp": ""},
}
# Debian's name for the folder of each architecture's libraries.
_MULTIARCH = {
    "x86": "i386-linux-gnu", "arm": "arm-linux-gnueabihf", "ppc64le": "powerpc64le-linux-gnu",
    "ppc64": "powerpc64-linux-gnu",
}
# fmt: on
_INTEL_ONLY = ("xeon_phi", "haswell", "avx512_1")


# The format of /etc/ld.so.cache, from glibc's dl-cache.h, in 32-bit words.
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_WORDS = 12
_ENTRY_COUNT_WORD = 5
_ENTRY_WORDS = 6
_NAMED_HWCAPS = 1 << 30  # in the high word of an entry's `hwcap`


def platform(target: Target) -> str:
    """The value of $PLATFORM in a search path."""
    return next(iter(_supported(_PLATFORMS, target)), target.arch)


def library_folders(target: Target) -> list[str]:
    """The values of $LIB on Debian, on Red Hat, and on Arch."""
    multiarch = _MULTIARCH.get(target.arch, f"{target.arch}-linux-gnu")
    if target.architecture.bits == 64:
        return [f"lib/{multiarch}", "lib64", "lib"]
    return [f"lib/{multiarch}", "lib"]


def subfolders(target: Target) -> list[str]:
    """The subfolders that glibc tries before each search folder itself, best first.

    If the glibc version is unknown, both the glibc-hwcaps and the legacy ones are included.
    """
    version = target.system.libc_version or LEGACY_UNTIL
    found = []
    if version >= HWCAPS_FROM:
        found += [f"glibc-hwcaps/{name}" for name in _supported(_HWCAPS, target)]
    if version <= LEGACY_UNTIL:
        # Every selection of these names, kept in this order: tls/haswell/x86_64, tls/haswell...
        names = ["tls", platform(target), *_supported(_LEGACY_HWCAPS, target)]
        selections = [""]
        for name in reversed(names):
            selections = [f"{name}/{rest}" for rest in selections] + selections
        found += [selection.rstrip("/") for selection in selections if selection]
    return list(dict.fromkeys(found))


def is_passed_over(path: str, target: Target) -> bool:
    """Whether `path` lies in a glibc-hwcaps folder that the target's loader does not search."""
    folder = "/".join(path.split(os.sep)[-3:-1])
    return folder.startswith("glibc-hwcaps/") and folder not in subfolders(target)


def cached_paths(cache: bytes, name: str, target: Target) -> list[str]:
    """The paths that ld.so.cache gives for `name`, best first."""
    searched = subfolders(target)
    ranks: dict[str, int] = {}
    for path, hwcap_low, hwcap_high in _cache_entries(cache, name):
        folders = path.split("/")[:-1]
        if hwcap_high & _NAMED_HWCAPS:
            subfolder = "/".join(folders[-2:])  # glibc-hwcaps/x86-64-v3
            if subfolder in searched:
                ranks[path] = searched.index(subfolder)
            continue
        # `hwcap` has one bit for each legacy subfolder that the path ends in.
        depth = hwcap_low.bit_count() + hwcap_high.bit_count()
        if all(folder in searched for folder in folders[len(folders) - depth :]):
            ranks[path] = len(searched)
    return sorted(ranks, key=ranks.__getitem__)


def _cache_entries(cache: bytes, name: str) -> list[tuple[str, int, int]]:
    """Each path that is listed for `name`, with the two words of its `hwcap`."""
    start = cache.find(_CACHE_MAGIC)  # an older table may come before it
    table = cache[start:]
    if start < 0 or len(table) < 4 * _HEADER_WORDS:
        return []
    words = memoryview(table)[: len(table) // 4 * 4].cast("I")
    count = min(words[_ENTRY_COUNT_WORD], (len(words) - _HEADER_WORDS) // _ENTRY_WORDS)
    key = os.fsencode(name) + b"\0"
    entries = []
    for first in range(_HEADER_WORDS, _HEADER_WORDS + count * _ENTRY_WORDS, _ENTRY_WORDS):
        name_offset = words[first + 1]
        if table.startswith(key, name_offset):
            _, _, path_offset, _, hwcap_low, hwcap_high = words[first : first + _ENTRY_WORDS]
            path = table[path_offset : table.find(b"\0", path_offset)]
            entries.append((os.fsdecode(path), hwcap_low, hwcap_high))
    return entries


def _supported(table: dict[str, dict[str, str]], target: Target) -> list[str]:
    is_amd = "sse4a" in target.features  # which every AMD CPU with AVX has, and no Intel one
    return [
        name
        for name, needs in table.get(target.arch, {}).items()
        if target.features.issuperset(needs.split()) and not (is_amd and name in _INTEL_ONLY)
    ]
