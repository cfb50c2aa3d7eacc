"""The text of installers' records, wherever it lies: on disk, or in an archive. Pure.

It follows PyPA's "Recording installed projects" and "Core metadata", and conda's `conda-meta`.
"""

from __future__ import annotations

import csv
import email.parser
import json
import re
from typing import Any, NamedTuple

# The name of each package, and the extra that asks for it; that is empty if it is always needed.
Requires = tuple[tuple[str, str], ...]


class Metadata(NamedTuple):
    name: str
    version: str
    requires: Requires


def decoded(data: bytes) -> str:
    """Bytes that are not UTF-8 are kept, so that listed paths match the files' own names."""
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def python_metadata(text: str) -> Metadata | None:
    """Of a METADATA or PKG-INFO file; None if it names no package."""
    headers = email.parser.HeaderParser().parsestr(text.partition("\n\n")[0])
    if not headers["Name"]:
        return None
    lines = (str(each).strip() for each in headers.get_all("Requires-Dist", ()))
    found = (re.match(r"([\w.-]*)(?:.*\bextra *== *.([\w.-]+))?", line) for line in lines)
    requires = tuple((each[1], each[2] or "") for each in found if each)
    return Metadata(str(headers["Name"]).strip(), str(headers["Version"] or "").strip(), requires)


def recorded_files(text: str) -> tuple[str, ...]:
    """The paths in a RECORD file. Each line is parsed alone, so a damaged one hides no other."""
    lines = (line[: csv.field_size_limit()] for line in text.splitlines() if line)
    return tuple(next(csv.reader([line]))[0] for line in lines)


def json_metadata(document: dict[str, Any]) -> Metadata | None:
    """Of conda's record or index.json, or of npm's package.json."""
    if "name" not in document:
        return None
    requires = tuple((each.split(" ")[0], "") for each in _strings(document, "depends"))
    return Metadata(str(document["name"]), str(document.get("version", "")), requires)


def conda_files(document: dict[str, Any]) -> tuple[str, ...]:
    return _strings(document, "files")


def json_object(text: str) -> dict[str, Any]:
    """Empty if the text is anything else."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _strings(document: dict[str, Any], key: str) -> tuple[str, ...]:
    return tuple(map(str, document[key])) if isinstance(document.get(key), list) else ()
