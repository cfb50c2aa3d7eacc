"""From evaluations and the baseline to what a file needs on one CPU."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from functools import cache, cached_property

from cpugate.audit._engine import FUNCTION_IS_GUARDED
from cpugate.audit.answers import Cpu
from cpugate.audit.arm_traits import UNSTAMPED_BESIDE
from cpugate.audit.baseline import UNCHECKED, Group, Share, find_baseline, grouped
from cpugate.audit.evaluation import (
    CAUSES,
    Evaluation,
    Level,
    Premises,
    Use,
    evaluate,
    faulty_check,
)
from cpugate.audit.program import Program
from cpugate.audit.roots import RUNTIME_ENTRIES, Root
from cpugate.audit.survey import Surveys
from cpugate.cpu.features import feature_table
from cpugate.formats.library import BY_CALL, BY_EXEC, BY_IMPORT, BY_LOADER, Evidence, Reach

_MODULE_ROOTS = (Root.MODULE, Root.MODULE_SLOTS, Root.MODULE_STEP)
# Start-up may look at the CPU before it does anything else, and may well throw nothing.
_CAUSES_THAT_AVOID_A_BASELINE = ("answer", "refusal", "handler")


def _causes(evaluation: Evaluation) -> tuple[tuple[str, int], ...]:
    """How many of the functions are presumed guarded for each cause."""
    counts = Counter[str]()
    for (_, state, cause), count in evaluation.functions_lacking.items():
        if evaluation.is_presumed(state):
            counts[CAUSES[cause]] += count
    return tuple(sorted(counts.items()))


class Audit:
    """One file's audit, for as many CPUs as are asked about."""

    def __init__(self, program: Program, plainest: Cpu) -> None:
        self.program = program
        self.plainest = plainest
        self.table = feature_table(plainest.isa)
        self._surveys = Surveys(program, plainest)
        self._evaluations: dict[tuple[Cpu, bool], Evaluation] = {}

    def _lacking(self, cpu: Cpu) -> frozenset[str]:
        return self.program.may_use - cpu.features

    def _premises(self, cpu: Cpu, others_may_ask: bool = True) -> Premises:
        guarded = () if cpu == self.plainest else self._guarded
        return Premises(self._surveys, guarded, others_may_ask)

    def _evaluation(self, cpu: Cpu, others_may_ask: bool = True) -> Evaluation:
        key = (cpu, others_may_ask)
        if key not in self._evaluations:
            premises = self._premises(cpu, others_may_ask)
            self._evaluations[key] = evaluate(self.program, cpu, self._lacking(cpu), premises)
        return self._evaluations[key]

    @cached_property
    def _guarded(self) -> tuple[int, ...]:
        evaluation = self._evaluation(self.plainest)
        if evaluation.is_exhausted:
            return ()
        return tuple(evaluation.marked(self.program, FUNCTION_IS_GUARDED))

    @cached_property
    def _baseline(self) -> dict[str, Share]:
        bits = self.program.decoder.bits
        lacking = bits.of_all(self._lacking(self.plainest))
        evaluation = self._evaluation(self.plainest)

        @cache
        def shown_by(traits: int, state: int) -> frozenset[str] | None:
            if evaluation.is_unchecked(state):
                return bits.named(traits) | {UNCHECKED}
            # What is shown to be out of reach says nothing of the rest. But an export that no user
            # happens to import was compiled like any other.
            if self.program.imported is None:
                is_out_of_reach = evaluation.is_unreached(state)
            else:
                is_out_of_reach = evaluation.is_closed(state)
            return None if traits & lacking and is_out_of_reach else bits.named(traits)

        shown = map(shown_by, self.program.traits, evaluation.function_states)
        kept = [traits for traits in shown if traits is not None]
        at_load = {name for name, use in evaluation.reached().items() if use.at_load}
        # A program does all its work in start-up, but a module's is too short for a dispatcher.
        at_load |= {
            use.feature
            for use in evaluation.uses
            if use.at_load and use.level == Level.INDIRECT and use.root[0] in _MODULE_ROOTS
        }
        closed = self._closed_groups()
        return find_baseline(
            grouped(kept), self.table, at_load, closed, self._surveys.keeps_flag_for
        )

    def _closed_groups(self) -> list[Group]:
        """The functions that a check closes on the plainest CPU."""
        evaluation = self._evaluation(self.plainest)
        functions = evaluation.functions_lacking
        return [
            Group(self.program.decoder.bits.named(traits), 0, count)
            for (traits, state, _), count in functions.items()
            if evaluation.is_closed(state)
        ]

    def reach(self, cpu: Cpu) -> Reach:
        lacking = self._lacking(cpu)
        replies = self._surveys.replies(cpu) if self.program.may_reply else ()
        if not lacking:
            return Reach(replies=replies)
        evaluation = self._evaluation(cpu)
        reached = self._reached(evaluation)
        # The surest way to each feature that any path has met.
        met = {use.feature: use for use in sorted(evaluation.uses, key=lambda use: use.level)}
        baseline = {name: share for name, share in self._baseline.items() if name in met}
        excused = self._excused_by_stamp()
        needed = self.table.best_first((reached.keys() | baseline.keys()) - excused)
        uses = [reached.get(name) or met[name] for name in needed]

        used = (lacking & self.program.used).union(met)
        not_needed = used - self.table.with_prerequisites(needed) - excused
        functions = evaluation.functions_lacking
        if evaluation.is_exhausted:
            presumed = not_needed
            verified = 0
        else:
            presumed = not_needed.intersection(met)
            verified = sum(
                count
                for (_, state, _), count in functions.items()
                if evaluation.is_unreached(state)
            )
        unreachable = not_needed - presumed
        behind_checks = unreachable & self._closed_features(evaluation)
        return Reach(
            needs=self._evidence(cpu, evaluation, uses, baseline),
            unless_others_ask=self._unless_others_ask(cpu, presumed),
            presumed=presumed,
            behind_checks=behind_checks,
            dead=unreachable - behind_checks,
            functions=(verified, functions.total()),
            causes=_causes(evaluation),
            is_complete=not evaluation.is_exhausted,
            replies=replies,
            has_sure_replies=all(is_sure for *_, is_sure in cpu.replies),
        )

    def _unless_others_ask(self, cpu: Cpu, presumed: frozenset[str]) -> tuple[Evidence, ...]:
        """A file that does not ask the CPU has no check, unless it gets one from what it links."""
        if not presumed or self.program.asks or not self.program.has_foreign_imports:
            return ()
        evaluation = self._evaluation(cpu, others_may_ask=False)
        reached = evaluation.reached()
        uses = [reached[name] for name in self.table.best_first(presumed & reached.keys())]
        return self._evidence(cpu, evaluation, uses, {})

    def _reached(self, evaluation: Evaluation) -> dict[str, Use]:
        """The best firm way to each feature that has one."""
        reached = evaluation.reached()
        for use in filter(self._is_baseline_at_load, evaluation.uses):
            is_reached_at_load = use.feature in reached and reached[use.feature].at_load
            if not is_reached_at_load:
                reached[use.feature] = use
        return reached

    def _excused_by_stamp(self) -> set[str]:
        """The features that the stamp's version of the architecture allows, but can't name."""
        stamped = self.program.library.stamp.features
        return {name for name, sign in UNSTAMPED_BESIDE.items() if sign in stamped}

    def _closed_features(self, evaluation: Evaluation) -> set[str]:
        """Those of the functions that a check has been seen to close."""
        closed: set[str] = set()
        if evaluation.has_seen_a_check:
            for traits, state, _ in evaluation.functions_lacking:
                if evaluation.is_closed(state):
                    closed |= self.program.decoder.bits.features(traits)
        return closed

    def _is_baseline_at_load(self, use: Use) -> bool:
        """No check guards the compiler's baseline, so even a doubtful way at load is firm."""
        if use.feature not in self._baseline or not use.at_load:
            return False
        return use.level == Level.INDIRECT or (
            use.level == Level.PRESUMED and use.cause not in _CAUSES_THAT_AVOID_A_BASELINE
        )

    def _function_of(self, address: int) -> int:
        index = bisect_right(self.program.starts, address)
        return self.program.starts[index - 1] if index else address

    def _root_of(self, use: Use) -> tuple[str, str]:
        """Who starts the way to a use; and if a runtime does, the export that it calls."""
        kind, address = use.root
        if not use.at_load:
            return BY_CALL, ""
        if kind in (Root.RESOLVER, Root.INITIALISER):
            return BY_LOADER, ""
        if kind == Root.PROGRAM:
            return BY_EXEC, ""
        exports = self.program.image.exports
        entries = dict(exports.named(exports.with_prefixes(RUNTIME_ENTRIES)))
        return BY_IMPORT, entries.get(address, "")

    def _evidence(
        self, cpu: Cpu, evaluation: Evaluation, uses: list[Use], baseline: dict[str, Share]
    ) -> tuple[Evidence, ...]:
        """One for each use, which come best feature first."""
        addresses = [self._function_of(use.address) for use in uses]
        for use in uses:
            addresses += use.calls
        names = self.program.image.names_of(addresses)

        found: list[Evidence] = []
        has_examined_a_check = False
        for use in uses:
            is_firm = evaluation.is_firm(use.level) or self._is_baseline_at_load(use)
            function = self._function_of(use.address)
            address = use.address
            if not is_firm or address == function:  # as it is where the function was only skimmed
                address = self.program.first_use(function, use.feature)
            evidence = Evidence(
                use.feature,
                address,
                self.program.text(address),
                names.get(function, ""),
                share=tuple(baseline.get(use.feature, ())),
                unchecked=not evaluation.asks,
                is_certain=use.at_load and use.level == Level.CERTAIN,
            )
            if is_firm:
                evidence = self._with_way_in(evidence, use, names)
            # Finding the fault takes several evaluations, so only the best feature gets one, and
            # none that a better feature needs anyway.
            needed_anyway = self.table.with_prerequisites(better.feature for better in found)
            is_moot = use.feature in baseline or use.feature in needed_anyway
            if is_firm and use.passes_a_check and not is_moot and not has_examined_a_check:
                evidence = evidence.replace(
                    check=faulty_check(self.program, cpu, use.feature, self._premises(cpu))
                )
                has_examined_a_check = True
            found.append(evidence)
        return tuple(found)

    def _with_way_in(self, evidence: Evidence, use: Use, names: dict[int, str]) -> Evidence:
        calls = list(use.calls)
        function = self._function_of(use.address)
        if not calls or calls[-1] != function:  # it is entered by a jump
            calls.append(function)
        way = tuple(names.get(address) or hex(address) for address in calls)
        root, entry = self._root_of(use)
        if use.at_load:
            return evidence.replace(chain=way, root=root, entry=entry)
        return evidence.replace(callers=way, root=root, entry=entry)
