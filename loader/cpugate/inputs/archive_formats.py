"""Archives and compression, told by a file's first bytes. `archives` reads them."""

import re
import tarfile

HEAD_BYTES = 512

ZIP, TAR, DEB = "zip", "tar", "deb"
GZIP, BZIP2, XZ, ZSTD = "gzip", "bzip2", "xz", "zstd"

# How each format begins. The first match counts.
_MAGICS = {
    ZIP: re.compile(rb"PK\x03\x04|PK\x05\x06"),
    DEB: re.compile(rb"!<arch>\ndebian-binary"),
    GZIP: re.compile(rb"\x1f\x8b\x08"),
    BZIP2: re.compile(rb"BZh.1A"),
    XZ: re.compile(rb"\xfd7zXZ\0"),
    # A frame, or a skippable frame, which pzstd writes first (RFC 8878).
    ZSTD: re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    TAR: re.compile(rb".{257}ustar", re.DOTALL),
}

# Formats that may hold binaries, and that we don't open: the magic's offset, the magic, the name.
_UNOPENED = (
    (0, b"\xed\xab\xee\xdb", "an RPM package"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive"),
    (0, b"Rar!\x1a\x07", "a RAR archive"),
    (0, b"hsqs", "a SquashFS image"),
    (0, b"MSCF\0\0\0\0", "a cabinet"),
    (0, b"xar!", "a xar archive"),
    (0, b"070701", "a cpio archive"),
    (0, b"JM\1\0PK", "a Java module"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4"),
    (0, b"LZIP", "compressed with lzip"),
    (0, b"version https://git-lfs", "a pointer of Git LFS"),
    (32, b"SIF_MAGIC", "a Singularity image"),
)

_SUFFIXES = re.compile(
    r"\.(whl|zip|jar|war|pyz|pex|deb|conda|tar(\.(gz|bz2|xz|zst))?|t[gbx]z2?)\Z", re.IGNORECASE
)


def format_of(head: bytes) -> str:
    """ZIP, GZIP and so on; empty for any other file."""
    for name, magic in _MAGICS.items():
        if magic.match(head):
            return name
    return TAR if _is_v7_tar(head[:HEAD_BYTES]) else ""


def unopened_format_of(head: bytes) -> str:
    """Words such as "an RPM package"; empty for any other file."""
    for offset, magic, description in _UNOPENED:
        if head.startswith(magic, offset):
            return description
    return ""


def is_named_like_an_archive(name: str) -> bool:
    return bool(_SUFFIXES.search(name))


def _is_v7_tar(head: bytes) -> bool:
    """The first tar format has no magic, only a checksum."""
    try:
        tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True
