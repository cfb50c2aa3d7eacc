"""The limits of wheels and other archives. `what` is the subject of the error's message."""

import zipfile

from cpugate.errors import FileError

MAX_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 16 << 30
# Code packs to a third or so. This refuses a bomb without unpacking it.
MAX_RATIO, _RATIO_APPLIES_FROM = 200, 256 << 20


def require_few_members(what: str, count: int) -> None:
    if count > MAX_MEMBERS:
        raise FileError(f"{what} has more than the limit of {MAX_MEMBERS} members")


def require_deflate(what: str, member: zipfile.ZipInfo) -> None:
    """zipfile unpacks the other methods without any bound."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FileError(f"{what} is packed with another method than deflate")


def require_unpacked_size(what: str, size: int, packed_size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise FileError(f"{what} unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")
    if size > max(_RATIO_APPLIES_FROM, MAX_RATIO * packed_size):
        raise FileError(f"{what} unpacks to more than the limit of {MAX_RATIO} times its size")
