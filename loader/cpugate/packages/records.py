"""The text of installers' records, wherever it lies: on disk, or in an archive. Pure.

It follows PyPA's "Recording installed projects" and "Core metadata", conda's `conda-meta`, and
deb-control(5).
"""

from __future__ import annotations

import csv
import json
import re
from typing import Any, NamedTuple

# As in "pip install -U thing", "uv add 'thing'" and "install the `thing` package".
_INSTALL_ADVICE = re.compile(
    r"""(?:[Ii]nstall|uv add|poetry add) (?:the |-U |--upgrade )?["'`]{0,2}([A-Za-z][\w.-]*\w)"""
)


class Metadata(NamedTuple):
    name: str
    version: str
    requires: tuple[str, ...] = ()  # as PEP 508 writes them: "numpy>=2; extra == 'fast'"
    requires_python: str = ""
    recommended: tuple[str, ...] = ()  # the packages that its description says to install


class Dependency(NamedTuple):
    name: str
    extra: str  # the one that asks for it; empty if it is always needed


def decoded(data: bytes) -> str:
    """Bytes that are not UTF-8 are kept, so that listed paths match the files' own names."""
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def python_metadata(text: str) -> Metadata | None:
    """Of a METADATA or PKG-INFO file; None if it names no package."""
    import email.parser  # slow, and a file outside any package never needs it

    header_text, _, _description = text.partition("\n\n")
    headers = email.parser.HeaderParser().parsestr(header_text)
    if not headers["Name"]:
        return None
    return Metadata(
        name=str(headers["Name"]).strip(),
        version=str(headers["Version"] or "").strip(),
        requires=tuple(str(line).strip() for line in headers.get_all("Requires-Dist", ())),
        requires_python=str(headers["Requires-Python"] or "").strip(),
        recommended=tuple(dict.fromkeys(_INSTALL_ADVICE.findall(text))),
    )


def dependency_in(requirement: str) -> Dependency:
    """It takes any text, since old packages that are installed may break today's grammar."""
    name = re.split(r"[^\w.-]", requirement, maxsplit=1)[0]
    extra = re.search(r"""\bextra *== *['"]([\w.-]+)""", requirement)
    return Dependency(name, extra[1] if extra else "")


def recorded_files(text: str) -> tuple[str, ...]:
    """The paths in a RECORD file. Each line is parsed alone, so a damaged one hides no other."""
    paths = []
    for line in filter(None, text.splitlines()):
        path, _, _hash_and_size = line.partition(",")
        if line.startswith('"'):  # which is rare, and a reader is slow to make
            path, *_ = next(csv.reader([line[: csv.field_size_limit()]]))
        paths.append(path)
    return tuple(paths)


def json_metadata(document: dict[str, Any]) -> Metadata | None:
    """Of conda's record or index.json, or of npm's package.json."""
    if "name" not in document:
        return None
    # conda writes "libzlib >=1.3", with a space.
    requires = tuple(spec.split(" ")[0] for spec in _strings(document, "depends"))
    return Metadata(str(document["name"]), str(document.get("version", "")), requires)


def debian_metadata(paragraph: str) -> Metadata | None:
    fields = dict(re.findall(r"^(Package|Version): *(.*?)\s*$", paragraph, re.MULTILINE))
    if "Package" not in fields:
        return None
    return Metadata(fields["Package"], fields.get("Version", ""))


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
    values = document.get(key)
    return tuple(map(str, values)) if isinstance(values, list) else ()
