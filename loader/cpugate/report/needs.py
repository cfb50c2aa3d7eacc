"""What a report's JSON says that each file needs, and where it failed for that. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from cpugate.cpu.architectures import architecture_named
from cpugate.cpu.features import feature_table
from cpugate.gate.verdict import COMPATIBLE
from cpugate.report.document import Json
from cpugate.report.results import BUILD, CHOOSER, Need

# These reasons have degrees, so that a file may get worse and still fail for the same reason.
_CODES_WITH_DEGREES = ("libc", "libc-version", "page-size")


@dataclass
class Needs:
    # By path, the package of each binary, whether or not it needs anything.
    packages: dict[str, str] = field(default_factory=lambda: {"": ""})
    listed: dict[Need, None] = field(default_factory=dict)  # an ordered set
    linked: set[Need] = field(default_factory=set)  # that a file has only through a dependency
    # By a family and a target that it fails on, the needs that the target does not meet.
    unmet: dict[tuple[str, str], set[Need]] = field(default_factory=dict)
    targets: dict[str, Json] = field(default_factory=dict)  # each one's facts, by its name


def _comparable(target: Json) -> Json:
    """A target's facts, less its name and what only some releases record."""
    architecture = architecture_named(target["arch"])
    on_request = feature_table(architecture.isa).on_request if architecture else frozenset()
    return {
        **target,
        "name": None,
        "version": None,
        "features": set(target["features"]) - on_request,
        "withheld": set(target["withheld"]) - on_request,
    }


def needs_in(document: Json) -> Needs:
    from packaging.utils import canonicalize_name  # slow, and only a baseline needs it

    needs = Needs()
    for target in document["targets"]:
        needs.targets[target["name"]] = _comparable(target)
    files_of: dict[str, list[Json]] = {}
    for file in document["files"]:
        files_of.setdefault(file["family"], []).append(file)
        needs.packages[file["path"]] = canonicalize_name(file["package"] or "")
    for family in document["families"]:
        _add_family(family, files_of[family["name"]], needs)
    for problem in document["problems"]:
        path = problem["file"] or ""
        package = needs.packages.setdefault(path, "")
        for what in needs_of_problem(problem):
            needs.listed[Need(package, path, "", what)] = None
    return needs


def needs_of_problem(problem: Json) -> list[str]:
    details = problem["features"] or [problem["target"] or ""]
    return [f"{problem['code']} {detail}".strip() for detail in details]


def _add_family(family: Json, files: list[Json], needs: Needs) -> None:
    failed = {result["target"] for result in family["results"] if result["verdict"] != COMPATIBLE}
    for file in _deciding(files):
        architecture = architecture_named(file["arch"] or "")
        given = architecture.baseline.split() if architecture else []
        for feature in sorted(_features(file).difference(given)):
            _add(feature, _holders(feature, file), file, needs)
        for result in file["results"]:
            if result["target"] not in failed:
                continue
            unmet = needs.unmet.setdefault((family["name"], result["target"]), set())
            for reason in result["reasons"]:
                holder = reason["file"] or file["path"]
                for what in _needs_of_reason(reason):
                    unmet.update(_add(what, [holder], file, needs))


def _add(what: str, holders: list[str], file: Json, needs: Needs) -> list[Need]:
    """`holders` are the paths that have the need themselves: the file's, or its dependencies'."""
    added = []
    for path in dict.fromkeys([*holders, file["path"]]):
        package = needs.packages.setdefault(path, needs.packages[file["path"]])
        need = Need(package, path, file["arch"] or "", what)
        needs.listed[need] = None
        if path not in holders:
            needs.linked.add(need)
        added.append(need)
    return added


def _deciding(family: list[Json]) -> Iterator[Json]:
    """The plainest build for each architecture, and any chooser."""
    builds = [file for file in family if file["role"] == BUILD] or family
    by_arch: dict[str, list[Json]] = {}
    for build in builds:
        by_arch.setdefault(build["arch"], []).append(build)
    for own_builds in by_arch.values():
        yield min(own_builds, key=lambda build: len(_features(build)))
    yield from (file for file in family if file["role"] == CHOOSER)


def _features(file: Json) -> set[str]:
    return {feature for result in file["results"] for feature in result["needs"]}


def _holders(feature: str, file: Json) -> list[str]:
    holders = []
    for part in (file, *file["dependencies"]):
        sources = filter(None, (part["stamp"], part["inferred"]))
        if any(feature in source["needs"] for source in sources):
            holders.append(part["path"])
    return holders or [file["path"]]


def _needs_of_reason(reason: Json) -> list[str]:
    if reason["code"] in _CODES_WITH_DEGREES:
        return [reason["need"]]
    return list(reason["features"]) or [reason["code"]]
