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
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cpugate._files import cause
from cpugate.errors import ConfigError, FileError
from cpugate.inputs.files import ARCHIVE, ZipMember, file_on_disk
from cpugate.inputs.limits import Budget
from cpugate.inputs.unpacking import Unpacker
from cpugate.inputs.wheels import is_wheel, zip_member
from cpugate.packages import records

EARLIEST_ZIP_TIME = 315532800  # 1980
# The list of files and its signatures, which a changed wheel makes untrue.
_RECORDS = ("RECORD", "RECORD.jws", "RECORD.p7s")
# A member that was made on Unix has its mode in the upper half of its attributes.
_MADE_ON_UNIX = 3
_MODE_SHIFT = 16


@dataclass(frozen=True)
class Unpacked:
    origin: str  # how messages name it
    file_name: str
    dist_info: str
    files: dict[str, Path]  # by the name in the wheel


def unpack(path: str, folder: Path, origin: str = "") -> Unpacked:
    try:
        files = _extract_all(path, folder)
    except (FileError, OSError) as error:
        raise ConfigError(f"{path}: {cause(error)}") from None
    dist_infos = _dist_info_folders(files)
    if len(dist_infos) != 1:
        raise ConfigError(
            f"{path}: a wheel has one .dist-info/WHEEL, and this has {len(dist_infos)}"
        )
    dist_info = dist_infos[0]
    for name in _RECORDS:
        files.pop(f"{dist_info}/{name}", None)
    return Unpacked(origin or path, os.path.basename(path), dist_info, files)


def requirements_of(files: Mapping[str, Path]) -> list[str]:
    """The Requires-Dist of the wheel that has these files."""
    path = files.get(f"{_dist_info_folders(files)[0]}/METADATA")
    metadata = records.python_metadata(records.decoded(path.read_bytes())) if path else None
    return list(metadata.requires) if metadata else []


def write_wheel(path: Path, dist_info: str, files: Mapping[str, Path]) -> None:
    # The metadata goes last, as the specification advises.
    names = sorted(files, key=lambda name: (name.startswith(f"{dist_info}/"), name))
    record_name = f"{dist_info}/RECORD"
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            _add_file(archive, name, files[name])
            rows.writerow([name, _record_hash(files[name]), files[name].stat().st_size])
        rows.writerow([record_name, "", ""])
        archive.writestr(_member(record_name, 0o644), record.getvalue())


def publish(wheel: Path, out: str) -> Path:
    """Move a finished wheel into `out` in one step, so that no part of one is ever there."""
    os.makedirs(out, exist_ok=True)
    partial = Path(out, f".{wheel.name}.{os.getpid()}.partial")
    try:
        shutil.copyfile(wheel, partial)
        return partial.replace(Path(out, wheel.name))
    finally:
        partial.unlink(missing_ok=True)


def source_date() -> int:
    """The time that everything is given, by reproducible-builds.org's SOURCE_DATE_EPOCH."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip() or "0"
    if not text.isdecimal() or len(text) > 10:
        raise ConfigError(f"SOURCE_DATE_EPOCH must be a number of seconds, not {text!r}")
    return max(int(text), EARLIEST_ZIP_TIME)


def _extract_all(path: str, folder: Path) -> dict[str, Path]:
    if not os.path.exists(path):
        raise FileError("no such file")
    archive = file_on_disk(path)
    if archive.kind != ARCHIVE or not archive.content:
        raise FileError("it is no wheel")
    files = {}
    with Unpacker() as unpacker:
        members = unpacker.members(archive.content, path, Budget(archive.content.size))
        if not is_wheel(path, members):
            raise FileError("it is no wheel")
        for member in filter(None, map(zip_member, members)):
            files[member.info.filename] = _extract(member, unpacker, folder)
    return files


def _extract(member: ZipMember, unpacker: Unpacker, folder: Path) -> Path:
    info = member.info
    name = PurePosixPath(info.filename.replace("\\", "/"))
    if name.is_absolute() or ".." in name.parts:
        raise FileError(f"its member {info.filename} would be installed outside the wheel's folder")
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(unpacker.on_disk(member).path, path)
    path.chmod(_normal_mode(info.external_attr >> _MODE_SHIFT))
    return path


def _dist_info_folders(names: Iterable[str]) -> list[str]:
    folders = []
    for name in names:
        folder, _, rest = name.partition("/")
        if folder.endswith(".dist-info") and rest == "WHEEL":
            folders.append(folder)
    return folders


def _add_file(archive: zipfile.ZipFile, name: str, path: Path) -> None:
    status = path.stat()
    info = _member(name, _normal_mode(status.st_mode))
    info.file_size = status.st_size  # by which zipfile decides on ZIP64
    with path.open("rb") as source, archive.open(info, "w") as member:
        shutil.copyfileobj(source, member)


def _record_hash(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    return "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _normal_mode(mode: int) -> int:
    """Only whether a file is executable is kept, so that the umask can't change a wheel."""
    return 0o755 if mode & stat.S_IXUSR else 0o644


def _member(name: str, mode: int) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name, time.gmtime(source_date())[:6])
    info.compress_type = zipfile.ZIP_DEFLATED
    info.create_system = _MADE_ON_UNIX
    info.external_attr = (stat.S_IFREG | mode) << _MODE_SHIFT
    return info
