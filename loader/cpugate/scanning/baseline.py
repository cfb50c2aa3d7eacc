"""Compare a report with an earlier one, through the JSON of both. Only the reading is not pure."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from cpugate._files import read_settings
from cpugate.cpu.architectures import architecture_named
from cpugate.errors import ConfigError, FileError
from cpugate.formats.names import split_suffix
from cpugate.gate.family import family_name
from cpugate.gate.platform_rules import need_in
from cpugate.gate.verdict import COMPATIBLE
from cpugate.scanning.report import VERSION, Changes, FamilyResult, Need, Report, reason_as_json

MAX_BYTES = 1 << 30
Json = dict[str, Any]
# What these say of a file is its need. Any other message may change from release to release.
_SAID_IN_THE_MESSAGE = ("libc", "libc-version", "page-size")
_HASH_OR_VERSION = re.compile(r"-[0-9a-f]{8}(?:[0-9a-f]{8})*\b|[-._]v?\d+(?:\.\d+)+\w*|\.\d+\b")
_MYPYC_HASH = re.compile(r"^[0-9a-f]{20}(?=__)")


class Needs(NamedTuple):
    """All that a report says that its binaries need."""

    by_family: dict[str, list[Need]]  # a problem is in the family ""
    files: dict[str, str]  # by path, the package of each binary, whether or not it needs anything
    linked: set[Need]  # those that a file has only through a dependency

    def listed(self) -> list[Need]:
        return list(dict.fromkeys(need for each in self.by_family.values() for need in each))


def read_baseline(path: str) -> Needs:
    try:
        document = json.loads(read_settings(path, MAX_BYTES))
        if document["version"] != VERSION:
            raise ConfigError(f"{path}: its version is {document['version']!r}, not {VERSION}")
        return needs_in(document)
    except ConfigError:
        raise
    except FileError as error:
        raise ConfigError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ConfigError(f"{path}: not a report from `cpugate scan --json`: {error!r}") from None


def against(report: Report, earlier: Needs) -> Report:
    """The report with every failure accepted that comes only from needs among `earlier`."""
    now = needs_in(report.to_json())
    came, went = _differences(now, earlier)
    features = {target.name: target.features for target in report.targets}

    def accepting(family: FamilyResult) -> FamilyResult:
        outcomes, new = dict(family.outcomes), came.keys() & now.by_family[family.name]
        for target, outcome in family.outcomes.items():
            is_old = all(need.what in features[target] for need in new)
            outcomes[target] = replace(outcome, is_accepted=is_old and outcome.status != COMPATIBLE)
        return replace(family, outcomes=outcomes)

    new_problems = {(need.file, need.what) for need in came}
    accepted = [
        each
        for each in report.problems
        if all((each.file, what) not in new_problems for what in _of_problem(reason_as_json(each)))
    ]
    changes = Changes(_to_list(came, now), _to_list(went, earlier), frozenset(accepted))
    return replace(report, families=tuple(map(accepting, report.families)), changes=changes)


def needs_in(document: Json) -> Needs:
    by_family: dict[str, list[Json]] = {}
    found = Needs({"": []}, {"": ""}, set())
    for file in document["files"]:
        by_family.setdefault(file["family"], []).append(file)
        found.files[file["path"]] = _package(file)
    for family in document["families"]:
        failing = {each["target"] for each in family["results"] if each["verdict"] != COMPATIBLE}
        needs = found.by_family.setdefault(family["name"], [])
        for file in _deciding(by_family[family["name"]]):
            for path, what, is_linked in _of_build(file, failing):
                package = found.files.setdefault(path, found.files[file["path"]])
                needs.append(Need(package, path, file["arch"] or "", what))
                found.linked.update(needs[-1:] * is_linked)
    for problem in document["problems"]:
        package = found.files.setdefault(path := problem["file"] or "", "")
        found.by_family[""] += [Need(package, path, "", what) for what in _of_problem(problem)]
    return found


def _deciding(family: list[Json]) -> Iterator[Json]:
    """The plainest build for each architecture, and any chooser."""
    builds = [each for each in family if each["role"] == "build"] or family
    for arch in dict.fromkeys(each["arch"] for each in builds):
        yield min(
            (each for each in builds if each["arch"] == arch), key=lambda e: len(_features(e))
        )
    yield from (each for each in family if each["role"] == "chooser")


def _features(file: Json) -> set[str]:
    return {name for result in file["results"] for name in result["needs"]}


def _of_build(file: Json, failing: set[str]) -> Iterator[tuple[str, str, bool]]:
    """Each need with the file that has it, and whether it is only a dependency's."""
    architecture = architecture_named(file["arch"] or "")
    given = architecture.baseline.split() if architecture else []
    holders = {part["path"]: _own_features(part) for part in (file, *file["dependencies"])}
    found = [
        (path, name)
        for name in sorted(_features(file).difference(given))
        for path in [path for path, own in holders.items() if name in own] or [file["path"]]
    ]
    for result in (each for each in file["results"] if each["target"] in failing):
        for reason in result["reasons"]:
            path = reason["file"] or file["path"]
            if reason["code"] in _SAID_IN_THE_MESSAGE:
                found.append((path, need_in(reason["message"])))
            elif not reason["features"]:
                found.append((path, reason["code"]))
    yield from ((path, what, False) for path, what in found)
    yield from ((file["path"], w, True) for _, w in found if (file["path"], w) not in found)


def _own_features(part: Json) -> set[str]:
    return {name for key in ("stamp", "inferred") for name in (part[key] or {}).get("needs", ())}


def _of_problem(problem: Json) -> list[str]:
    code = problem["code"] if problem["file"] else problem["message"]
    return [f"{code} {name}" for name in problem["features"]] or [code]


def _package(file: Json) -> str:
    """Reports of release 0.1 name no package, but a wheel's name does."""
    wheel = re.search(r"([^/\\-]+)-[^/\\]+\.whl[/\\]", file["path"])
    return canonicalize_name(file.get("package") or (wheel[1] if wheel else ""))


def _differences(now: Needs, earlier: Needs) -> tuple[dict[Need, None], dict[Need, None]]:
    """The needs that came, and those that went, as ordered sets."""
    forerunners = _forerunners(now.files, earlier.files)
    had = {(need.file, need.arch, need.what) for need in earlier.listed()}
    came, kept = dict[Need, None](), set()
    for need in now.listed():
        twins = {(path, need.arch, need.what) for path in forerunners.get(need.file, ())}
        kept |= twins
        # A new module may link a library whose needs are accepted.
        if had.isdisjoint(twins) and (twins or need not in now.linked):
            came[need] = None
    return came, {n: None for n in earlier.listed() if (n.file, n.arch, n.what) not in kept}


def _to_list(needs: dict[Need, None], report: Needs) -> tuple[Need, ...]:
    """What changed in a library is not repeated for each file that links it."""
    own = {(need.package, need.what) for need in needs if need not in report.linked}
    return tuple(n for n in needs if n not in report.linked or (n.package, n.what) not in own)


def _forerunners(now: dict[str, str], earlier: dict[str, str]) -> dict[str, list[str]]:
    """By each path, the earlier files that it stands for: those with the most folders in common."""
    found: dict[str, list[str]] = {}
    for folders in (6, 2, 1, 0):
        claimed = {path for paths in found.values() for path in paths}
        waiting: dict[object, list[str]] = {}
        for path in earlier.keys() - claimed:
            waiting.setdefault(_place(path, folders), []).append(path)
        for path in now.keys() - found.keys():
            twins = waiting.get(_place(path, folders), ())
            if own := [each for each in twins if earlier[each] in ("", now[path]) or not now[path]]:
                found[path] = own
    return found


def _place(path: str, folders: int) -> tuple[str, ...]:
    *above, name = path.replace("\\", "/").split("/")
    near = (each.split("-")[0] if each.endswith(".whl") else each for each in above[::-1][:folders])
    return (_lasting_name(name), *map(_lasting, near))


def _lasting_name(name: str) -> str:
    """Less what changes between releases: a label, a Python's tag, a version, auditwheel's hash."""
    return _lasting(_MYPYC_HASH.sub("", split_suffix(family_name(name))[0]))


def _lasting(name: str) -> str:
    return _HASH_OR_VERSION.sub("", name)
