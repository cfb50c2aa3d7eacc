"""Unpack a wheel, and write one so that the same files always give the same bytes."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import os
import shutil
import stat
import time
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cpugate._files import cause
from cpugate.containers.wheel import read_wheel
from cpugate.errors import ConfigError, FileError

EARLIEST_ZIP_TIME = 315532800  # 1980
# The list of files and its signatures, which a changed wheel makes untrue.
_RECORDS = ("RECORD", "RECORD.jws", "RECORD.p7s")


@dataclass(frozen=True)
class Unpacked:
    origin: str  # how messages name it
    file_name: str
    dist_info: str
    files: dict[str, Path]  # by the name in the wheel


def unpack(path: str, folder: Path, origin: str = "") -> Unpacked:
    try:
        if not os.path.isfile(path) or read_wheel(path) is None:  # which enforces the limits
            raise FileError("it is no wheel" if os.path.exists(path) else "no such file")
        with zipfile.ZipFile(path) as archive:
            members = [info for info in archive.infolist() if not info.is_dir()]
            files = {info.filename: _extract(archive, info, folder) for info in members}
    except Exception as error:  # zipfile lets its decompressors' errors through
        raise ConfigError(f"{path}: {cause(error)}") from None
    tops = [n.removesuffix("/WHEEL") for n in files if n.partition(".dist-info/")[2] == "WHEEL"]
    tops = [name for name in tops if "/" not in name]
    if len(tops) != 1:
        raise ConfigError(f"{path}: a wheel has one .dist-info/WHEEL, and this has {len(tops)}")
    for name in _RECORDS:
        files.pop(f"{tops[0]}/{name}", None)
    return Unpacked(origin or path, os.path.basename(path), tops[0], files)


def write_wheel(path: Path, dist_info: str, files: Mapping[str, Path]) -> None:
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(path, "w") as archive:
        # The metadata goes last, as the specification advises.
        for name in sorted(files, key=lambda name: (name.startswith(dist_info + "/"), name)):
            status = files[name].stat()
            info = _member(name, is_program=bool(status.st_mode & stat.S_IXUSR))
            info.file_size = status.st_size
            with files[name].open("rb") as source, archive.open(info, "w") as member:
                digest = base64.urlsafe_b64encode(hashlib.file_digest(source, "sha256").digest())
                source.seek(0)
                shutil.copyfileobj(source, member)
            rows.writerow([name, f"sha256={digest.decode().rstrip('=')}", status.st_size])
        rows.writerow([f"{dist_info}/RECORD", "", ""])
        archive.writestr(_member(f"{dist_info}/RECORD", is_program=False), record.getvalue())


def source_date() -> int:
    """The time that everything is given, by reproducible-builds.org's SOURCE_DATE_EPOCH."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip() or "0"
    if not text.isdecimal() or len(text) > 10:
        raise ConfigError(f"SOURCE_DATE_EPOCH must be a number of seconds, not {text!r}")
    return max(int(text), EARLIEST_ZIP_TIME)


def _extract(archive: zipfile.ZipFile, info: zipfile.ZipInfo, folder: Path) -> Path:
    name = PurePosixPath(info.filename.replace("\\", "/"))
    if name.is_absolute() or ".." in name.parts:
        raise FileError(f"its member {info.filename} would be installed outside the wheel's folder")
    path = Path(archive.extract(info, folder))
    path.chmod(0o755 if info.external_attr >> 16 & stat.S_IXUSR else 0o644)
    return path


def _member(name: str, is_program: bool) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name, time.gmtime(source_date())[:6])
    info.compress_type, info.create_system = zipfile.ZIP_DEFLATED, 3  # Unix, for the modes
    info.external_attr = (stat.S_IFREG | (0o755 if is_program else 0o644)) << 16
    return info
