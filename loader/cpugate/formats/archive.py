"""The members of a static archive, in the GNU, BSD and Microsoft dialects of ar(5)."""

from __future__ import annotations

from collections.abc import Iterator

from cpugate._region import Region
from cpugate.errors import FileError

MAX_MEMBERS = 200_000
_HEADER = 60


def members(region: Region) -> Iterator[tuple[str, Region]]:
    offset = len(b"!<arch>\n")
    long_names = region.part(0, 0)
    for _ in range(MAX_MEMBERS + 1):
        if offset >= region.size:
            return
        header = region.read(offset, _HEADER, "a member's header")
        name = header[:16].decode("utf-8", "backslashreplace").rstrip()
        size = header[48:58].strip()
        if header[58:] != b"`\n" or not size.isdigit():
            raise FileError(f"damaged: no member's header at byte {offset}")
        member = region.part(offset + _HEADER, int(size), "a member")
        offset += _HEADER + member.size + member.size % 2
        if name == "//":
            long_names = member
        elif name.startswith("#1/") and name[3:].isdecimal():
            length = int(name[3:])
            yield member.part(0, length).name_at(0), member.part(length, member.size - length)
        elif name[:1] == "/" and name[1:].isdecimal():
            listed = long_names.peek(int(name[1:]), 4096).replace(b"\0", b"\n").partition(b"\n")[0]
            yield listed.decode("utf-8", "backslashreplace").removesuffix("/"), member
        elif name[:1] != "/":  # other names that start with "/" are symbol indexes
            yield name.removesuffix("/"), member
    raise FileError(f"it has more than the limit of {MAX_MEMBERS} members")
