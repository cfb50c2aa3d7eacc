"""Read a report that a user stored, with any release."""

from __future__ import annotations

import json
import re

from cpugate._files import read_settings
from cpugate.errors import ConfigError, FileError
from cpugate.gate.platform_rules import page_size_need
from cpugate.report.document import VERSION, Json

MAX_BYTES = 1 << 30

# Releases 0.1 and 0.2 wrote these facts only into their messages, which are now fixed for good.
_OLD_NEEDS = {
    "libc": re.compile(r"built for (\w+), not \w+$"),
    "libc-version": re.compile(r"needs (\w+ [\d.]+), not "),
    "page-size": re.compile(r"aligned to (\d+) bytes"),
}
_OLD_TARGET = re.compile(r"no binary matches the target (.*) \(")
_WHEELS_PROJECT = re.compile(r"([^/\\-]+)-[^/\\]+\.whl[/\\]")


def read_report(path: str) -> Json:
    """The document, with the keys that later releases added and that a comparison needs.

    Raises ConfigError, or a built-in error if the document has another shape.
    """
    try:
        document: Json = json.loads(read_settings(path, MAX_BYTES))
    except FileError as error:
        raise ConfigError(f"{path}: {error}") from None
    if document["version"] != VERSION:
        raise ConfigError(f"{path}: its version is {document['version']!r}, not {VERSION}")
    for problem in document["problems"]:
        _upgrade_reason(problem)
    for file in document["files"]:
        if "package" not in file:
            project = _WHEELS_PROJECT.search(file["path"])
            file["package"] = project and project[1]
        for result in file["results"]:
            for reason in result["reasons"]:
                _upgrade_reason(reason)
    return document


def _upgrade_reason(reason: Json) -> None:
    if "need" in reason:
        return
    pattern = _OLD_NEEDS.get(reason["code"])
    need = pattern.search(reason["message"]) if pattern else None
    if need and reason["code"] == "page-size":
        reason["need"] = page_size_need(int(need[1]))
    else:
        reason["need"] = need and need[1]
    target = _OLD_TARGET.match(reason["message"])
    reason["target"] = target and target[1]
