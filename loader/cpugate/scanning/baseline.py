"""Compare a report with an earlier one, through the JSON of both. Only the reading is not pure."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from cpugate._files import read_settings
from cpugate.cpu.architectures import architecture_named
from cpugate.errors import ConfigError, FileError
from cpugate.formats.names import split_suffix
from cpugate.gate.family import family_name
from cpugate.gate.verdict import COMPATIBLE, Reason
from cpugate.scanning.report import VERSION, Changes, FamilyResult, Need, Report

MAX_BYTES = 1 << 30
Json = dict[str, Any]
# What these say of a file is its need. Any other message may change from release to release.
_SAID_IN_THE_MESSAGE = ("libc", "libc-version", "page-size")
_HASH_OR_VERSION = re.compile(r"-[0-9a-f]{8}(?:[0-9a-f]{8})*\b|[-._]v?\d+(?:\.\d+)+\w*|\.\d+\b")
_MYPYC_HASH = re.compile(r"^[0-9a-f]{20}(?=__)")


def read_baseline(path: str) -> tuple[Need, ...]:
    try:
        document = json.loads(read_settings(path, MAX_BYTES))
        if document["version"] != VERSION:
            raise ConfigError(f"{path}: its version is {document['version']!r}, not {VERSION}")
        return tuple(dict.fromkeys(need for _, need in needs_in(document)))
    except ConfigError:
        raise
    except FileError as error:
        raise ConfigError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ConfigError(f"{path}: not a report from `cpugate scan --json`: {error!r}") from None


def against(report: Report, earlier: Sequence[Need]) -> Report:
    """The report with every failure accepted that comes only from needs among `earlier`."""
    pairs = list(needs_in(report.to_json()))
    came, went = _unmatched(list(dict.fromkeys(need for _, need in pairs)), earlier)
    is_new, features = set(came), {target.name: target.features for target in report.targets}
    new: dict[str, list[Need]] = {}
    for family, need in pairs:
        new.setdefault(family, []).extend([need] * (need in is_new))

    def accepting(family: FamilyResult) -> FamilyResult:
        outcomes = dict(family.outcomes)
        for target, outcome in family.outcomes.items():
            is_old = all(need.what in features[target] for need in new.get(family.name, ()))
            outcomes[target] = replace(outcome, is_accepted=is_old and outcome.status != COMPATIBLE)
        return replace(family, outcomes=outcomes)

    new_problems = {(need.file, need.what) for need in new.get("", ())}
    accepted = [
        each
        for each in report.problems
        if all((each.file, what) not in new_problems for what in _of_problem(_as_json(each)))
    ]
    changes = Changes(tuple(came), tuple(went), frozenset(accepted))
    return replace(report, families=tuple(map(accepting, report.families)), changes=changes)


def needs_in(document: Json) -> Iterator[tuple[str, Need]]:
    """Each need with the name of its family; a problem's is empty."""
    by_family: dict[str, list[Json]] = {}
    packages = {}
    for file in document["files"]:
        by_family.setdefault(file["family"], []).append(file)
        packages[file["path"]] = _package(file)
    for family in document["families"]:
        failing = {each["target"] for each in family["results"] if each["verdict"] != COMPATIBLE}
        builds = [each for each in by_family[family["name"]] if each["role"] == "build"]
        builds = builds or by_family[family["name"]]
        for arch in dict.fromkeys(each["arch"] for each in builds):
            plainest = min((each for each in builds if each["arch"] == arch), key=_rank)
            others = [e for e in by_family[family["name"]] if e["role"] == "chooser"]
            for file in (plainest, *others):
                for path, what in _of_build(file, failing):
                    package = packages.get(path, packages[file["path"]])
                    yield family["name"], Need(package, path, arch or "", what)
    for problem in document["problems"]:
        for what in _of_problem(problem):
            file = problem["file"] or ""
            yield "", Need(packages.get(file, ""), file, "", what)


def _rank(file: Json) -> int:
    return len({name for result in file["results"] for name in result["needs"]})


def _of_build(file: Json, failing: set[str]) -> Iterator[tuple[str, str]]:
    """A feature is the need of the file whose code uses it, which may be a dependency."""
    architecture = architecture_named(file["arch"] or "")
    given = architecture.baseline.split() if architecture else []
    features = {name for result in file["results"] for name in result["needs"]}.difference(given)
    holders = {part["path"]: _own_features(part) for part in (file, *file["dependencies"])}
    for name in sorted(features):
        paths = [path for path, own in holders.items() if name in own] or [file["path"]]
        yield from ((path, name) for path in paths)
    for result in (each for each in file["results"] if each["target"] in failing):
        for reason in result["reasons"]:
            path = reason["file"] or file["path"]
            if reason["code"] in _SAID_IN_THE_MESSAGE:
                text = reason["message"].rpartition(": ")[2].partition(", not")[0]
                yield path, text.removeprefix("needs ")
            elif not reason["features"]:
                yield path, reason["code"]


def _own_features(part: Json) -> set[str]:
    return {name for key in ("stamp", "inferred") for name in (part[key] or {}).get("needs", ())}


def _of_problem(problem: Json) -> list[str]:
    code = problem["code"] if problem["file"] else problem["message"]
    return [f"{code} {name}" for name in problem["features"]] or [code]


def _as_json(reason: Reason) -> Json:
    return {name: getattr(reason, name) for name in ("code", "message", "file", "features")}


def _package(file: Json) -> str:
    """Reports of release 0.1 name no package, but a wheel's name does."""
    wheel = re.search(r"([^/\\-]+)-[^/\\]+\.whl[/\\]", file["path"])
    return canonicalize_name(file.get("package") or (wheel[1] if wheel else ""))


def _unmatched(now: Sequence[Need], earlier: Sequence[Need]) -> tuple[list[Need], list[Need]]:
    """Pair them off one to one: first in equal folders, then in any, then in no known package."""
    for folders, has_package in ((2, True), (1, True), (0, True), (0, False)):

        def key(need: Need, folders: int = folders, has_package: bool = has_package) -> object:
            *above, name = need.file.replace("\\", "/").split("/")
            near = tuple(map(_lasting, above[len(above) - folders :]))
            return need.package * has_package, near, _lasting_name(name), need.arch, need.what

        waiting: dict[object, list[Need]] = {}
        for need in earlier:
            waiting.setdefault(key(need), []).append(need)
        left = []
        for need in now:
            twins = waiting.get(key(need), [])
            twin = next((t for t in twins if has_package or not (t.package and need.package)), None)
            twins.remove(twin) if twin else left.append(need)
        now, earlier = left, [need for needs in waiting.values() for need in needs]
    return list(now), list(earlier)


def _lasting_name(name: str) -> str:
    """Less what changes between releases: a label, a Python's tag, a version, auditwheel's hash."""
    return _lasting(_MYPYC_HASH.sub("", split_suffix(family_name(posixpath.basename(name)))[0]))


def _lasting(name: str) -> str:
    return _HASH_OR_VERSION.sub("", name)
