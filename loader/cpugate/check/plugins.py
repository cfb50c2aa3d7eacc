"""Plugins that a target could choose, and that would still fail its users. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from cpugate.check.bundle import Bundle
from cpugate.check.families import by_family
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.gate import platform_rules
from cpugate.gate.clashes import Definition, definitions_in, find_clashes, platform_of
from cpugate.gate.judge import judge
from cpugate.gate.overrides import Offer, disagreement, hides
from cpugate.gate.undefined import undefined_symbols
from cpugate.gate.verdict import INCOMPATIBLE, Reason

_Families = Mapping[str, Sequence[Closure]]


def plugin_problems(target: Target, families: _Families, bundle: Bundle) -> Iterator[Reason]:
    plugins = {name: family for name, family in families.items() if _is_plugin(family)}
    for folders_families in _by_folder(plugins, bundle.identities).values():
        for clash in find_clashes(folders_families):
            yield clash.reason
    for family in plugins.values():
        yield from _missing_operators(target, family)
        for build in (closure.root for closure in family):
            exported = bundle.linked_symbols.get(build.path)
            if exported is not None and (reason := undefined_symbols(build, exported)):
                yield reason


def _is_plugin(family: Sequence[Closure]) -> bool:
    return any(closure.root.library.stamp.plugin_abi for closure in family)


def _by_folder(
    families: _Families, identities: Mapping[str, object]
) -> dict[str, dict[str, list[Binary]]]:
    by_folder: dict[str, dict[str, list[Binary]]] = {}
    first_paths: dict[object, str] = {}
    for name, closures in families.items():
        plugins = by_folder.setdefault(os.path.dirname(name), {}).setdefault(name, [])
        for closure in closures:
            path = closure.root.path
            # The same plugin, reached by two paths, is no clash.
            if first_paths.setdefault(identities[path], path) == path:
                plugins.append(closure.root)
    return by_folder


def _missing_operators(target: Target, family: Sequence[Closure]) -> Iterator[Reason]:
    """Those that only builds have which the target can't run."""
    available: set[str] = set()
    optional: set[str] = set()
    refused: dict[str, tuple[str, list[str]]] = {}  # by operator: a path, and what it lacks
    has_build = False
    for closure in family:
        library = closure.root.library
        if platform_rules.foreign(library, target):
            continue
        verdict = judge(closure.on(target), target)
        optional.update(library.stamp.optional_operators)
        optional.update(record.name for record in library.stamp.operators if record.overrides)
        names = [record.name for record in library.stamp.operators]
        if verdict.status != INCOMPATIBLE:
            has_build = True
            available.update(names)
        elif verdict.missing:
            for name in names:
                if name not in refused or len(verdict.missing) < len(refused[name][1]):
                    refused[name] = closure.root.path, verdict.missing
    if not has_build:
        return  # the family fails as a whole
    for name in sorted(refused.keys() - available - optional):
        path, missing = refused[name]
        message = (
            f"{name} is only in builds that need {', '.join(missing)}; "
            "define it in every build, or declare it with CPUGATE_OPTIONAL"
        )
        yield Reason("operator-missing", message, path, tuple(missing))


@dataclass(frozen=True)
class _Source:
    offer: Offer
    bundle: Bundle

    @property
    def project(self) -> str | None:
        owner = self.bundle.owners.get(self.offer.builds[0].binary.path)
        return owner.name if owner else None


def mismatches_between_folders(bundles: Sequence[Bundle]) -> Iterator[Reason]:
    """A process may meet both folders, and a schema must not depend on which of them wins."""
    for sources in _sources_by_operator(bundles).values():
        # An override is held to the others' schemas, and not they to its.
        sources.sort(key=lambda source: (not source.offer.overrides, len(source.offer.meanings)))
        for one, other in combinations(sources, 2):
            reason = disagreement(one.offer, other.offer)
            if reason and _may_meet(one, other):
                yield reason


def _sources_by_operator(bundles: Sequence[Bundle]) -> dict[object, list[_Source]]:
    sources: dict[object, list[_Source]] = {}
    for bundle in bundles:
        closures = [closure for closure in bundle.closures if closure.root.library.stamp.operators]
        if bundle.is_payload or not closures:
            continue
        system = id(bundle) if bundle.system else None  # an image meets nothing outside it
        for families in _by_folder(by_family(closures), bundle.identities).values():
            builds: dict[object, list[Definition]] = {}
            for definition in definitions_in(families):
                key = system, platform_of(definition.binary.library), definition.name
                builds.setdefault(key, []).append(definition)
            for operator, definitions in builds.items():
                sources.setdefault(operator, []).append(_Source(Offer(tuple(definitions)), bundle))
    return sources


def _may_meet(one: _Source, other: _Source) -> bool:
    """Two releases of one package never do, nor two copies of one plugin that hide each other."""
    if one.bundle is not other.bundle and one.project and one.project == other.project:
        return False
    if one.offer.overrides and other.offer.overrides:
        return False  # each may have other overloads of the same operator
    is_a_copy = one.offer.family == other.offer.family
    return not (is_a_copy and hides(one.offer, other.offer) and hides(other.offer, one.offer))
