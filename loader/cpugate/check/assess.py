"""From the facts of many files to one report. Pure.

What becomes of a target is worked out for it alone, so that naming another changes nothing for it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from cpugate.check import wheel_rules
from cpugate.check.bundle import Bundle
from cpugate.check.families import by_family, roles_in
from cpugate.check.outcomes import outcome_on
from cpugate.check.plugins import mismatches_between_folders
from cpugate.check.problems import broken_promises, plain_imports, problems_on
from cpugate.check.request import ScanRequest
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.dependencies.glibc import is_passed_over
from cpugate.gate.judge import judge
from cpugate.gate.verdict import NOTHING, UNKNOWN, Reason, Verdict
from cpugate.report.model import NO_TARGET, Report
from cpugate.report.results import BUILD, CHOOSER, DEPENDENCY, UNLOADED, FamilyResult, FileResult

# A file that has different roles on different targets is shown with the first of them.
_ROLES = (CHOOSER, BUILD, DEPENDENCY, UNLOADED)

_Roles = Mapping[str, Mapping[str, str]]  # by the name of a target, and then by path


def assess(bundles: Sequence[Bundle], request: ScanRequest, may_be_empty: bool) -> Report:
    assessment = _Assessment(request)
    wheels = [bundle.wheel for bundle in bundles if bundle.wheel]
    for bundle in bundles:
        passing_over: Collection[str] = ()
        if bundle.wheel:
            passing_over = wheel_rules.served_by_a_sibling(bundle.wheel, wheels, request.targets)
        assessment.add_bundle(bundle, passing_over)
    assessment.add_problems(mismatches_between_folders(bundles))
    return assessment.report(may_be_empty)


class _Assessment:
    def __init__(self, request: ScanRequest) -> None:
        self._request = request
        self._files: list[FileResult] = []
        self._families: list[FamilyResult] = []
        self._problems: list[Reason] = []
        self._warnings: list[Reason] = []
        self._problems_on: dict[Reason, list[str]] = {}  # with the names of the targets
        # The names of the targets that some binary is for, and of those that some is not for.
        self._served: set[str] = set()
        self._passed_by: set[str] = set()

    def add_bundle(self, bundle: Bundle, passing_over: Collection[str]) -> None:
        """`passing_over` are the names of the targets that would get another bundle instead."""
        targets = bundle.targets_among(self._request.targets)
        roles = {target.name: roles_in(bundle, target) for target in targets}
        for family, closures in by_family(bundle.closures).items():
            recipients = [
                target
                for target in targets
                if target.name not in passing_over and not is_passed_over(family, target)
            ]
            self._add_family(family, closures, bundle, roles, targets, recipients)
        for target in targets:
            for problem in problems_on(target, bundle, roles[target.name]):
                self._problems_on.setdefault(problem, []).append(target.name)
        self._passed_by |= bundle.lacks_image_for
        shown_roles = {closure.root.path: _role(closure, roles) for closure in bundle.closures}
        self._problems += bundle.problems
        self._problems += broken_promises(bundle, shown_roles, targets)
        self._warnings += bundle.warnings
        if wheel := bundle.wheel_to_install:
            binaries = [closure.root for closure in bundle.closures]
            self._warnings += wheel_rules.warnings(wheel, binaries)
            # An installer chose it for these targets, so they need no other binary.
            self._served.update(bundle.only_for or ())

    def add_problems(self, problems: Iterable[Reason]) -> None:
        self._problems += problems

    def report(self, may_be_empty: bool) -> Report:
        problems = list(self._problems)
        warnings = list(self._warnings)
        for problem, names in self._problems_on.items():
            if set(names) == {target.name for target in self._request.targets}:
                problems.append(problem)
            else:
                problems += [problem.replace(target=name) for name in names]
        for target in self._request.targets:
            if target.name in self._passed_by and target.name not in self._served:
                message = f"no binary matches the target {target.name} ({target.arch})"
                problems.append(Reason("no-binary-for-target", message, target=target.name))
        if not (self._families or may_be_empty):
            warnings.append(Reason("no-binary", "no binary was found"))
        return Report(
            self._request.targets,
            tuple(self._files),
            tuple(self._families),
            tuple(dict.fromkeys(problems)),
            tuple(dict.fromkeys(warnings)),
            may_be_empty,
        )

    def _add_family(
        self,
        name: str,
        closures: Sequence[Closure],
        bundle: Bundle,
        roles: _Roles,
        targets: Sequence[Target],
        recipients: Sequence[Target],
    ) -> None:
        def builds_on(target: Target) -> list[Closure]:
            own = roles[target.name]
            return [closure for closure in closures if own[closure.root.path] in (BUILD, CHOOSER)]

        loaders = [target for target in recipients if builds_on(target)]
        served = [target for target in loaders if _has_build_for(target, closures, bundle)]
        unserved = [target for target in loaders if target not in served]
        self._served.update(target.name for target in served)
        self._passed_by.update(target.name for target in unserved)
        # Files may lie side by side for several machines, but a machine imports what is installed.
        is_installed = _is_installed(closures, bundle)
        judged = loaders if is_installed else served
        # If some target passes it over, it is a variant that these targets have no use for.
        is_for_no_target = bool(loaders) and not served and len(recipients) == len(targets)
        if is_for_no_target:
            self._problems.append(_for_no_target(closures[0], bundle))
            judged = loaders
        files = []
        for closure in closures:
            path = closure.root.path
            own = [target for target in recipients if bundle.is_for(closure.root, target)]
            own += [target for target in judged if target in unserved and target not in own]
            verdicts = self._verdicts(closure, own or served or targets, bundle)
            role = _role(closure, roles)
            files.append(FileResult(closure, name, role, verdicts, bundle.owners.get(path)))
        self._files += files
        if not judged:
            return
        outcomes = {}
        for target in judged:
            loaded = [file for file in files if roles[target.name][file.path] != UNLOADED]
            outcomes[target.name] = outcome_on(target, loaded)
        family = FamilyResult(name, tuple(files), outcomes, is_for_no_target and not is_installed)
        self._families.append(family)
        self._warnings += plain_imports(family)

    def _verdicts(
        self, closure: Closure, targets: Sequence[Target], bundle: Bundle
    ) -> dict[str, Verdict]:
        if bundle.doubt:
            unknown = Verdict(UNKNOWN, NOTHING, reasons=(bundle.doubt,))
            return {target.name: unknown for target in targets}
        if self._request.require_stamp:
            closure = _without_inference(closure)
        strict = self._request.strict
        return {target.name: judge(closure.on(target), target, strict) for target in targets}


def _role(closure: Closure, roles: _Roles) -> str:
    return min((own[closure.root.path] for own in roles.values()), key=_ROLES.index)


def _is_installed(closures: Sequence[Closure], bundle: Bundle) -> bool:
    """Whether the family is part of a package in an environment or a system, and not packed."""
    is_unpacked = bundle.tree.is_system or not bundle.tree.top
    return is_unpacked and any(closure.root.path in bundle.owners for closure in closures)


def _has_build_for(target: Target, closures: Sequence[Closure], bundle: Bundle) -> bool:
    return any(bundle.is_for(closure.root, target) for closure in closures)


def _for_no_target(closure: Closure, bundle: Bundle) -> Reason:
    library = closure.root.library
    platform = " ".join(filter(None, (library.arch, library.system.os, *sorted(bundle.libcs))))
    return Reason(NO_TARGET, f"matches no target: it is for {platform}", closure.root.path)


def _without_inference(closure: Closure) -> Closure:
    """A stamped file keeps its audit, which can show that the stamp understates."""
    library = closure.root.library
    if library.stamp.units:
        return closure
    members = tuple((name, member.replace(inference=None)) for name, member in library.members)
    root = closure.root.replace(library=library.replace(inference=None, members=members))
    return closure.replace(root=root)
