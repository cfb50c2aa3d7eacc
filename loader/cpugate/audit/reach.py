"""From evaluations and the baseline to what a file needs on one CPU."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from functools import cache, cached_property

from cpugate.audit.answers import Cpu, plainest_cpu
from cpugate.audit.arm_traits import UNSTAMPED_BESIDE
from cpugate.audit.baseline import Share, find_baseline, grouped
from cpugate.audit.evaluation import Evaluation, Level, Use, evaluate, faulty_check
from cpugate.audit.program import Program
from cpugate.cpu.architectures import Architecture
from cpugate.cpu.features import feature_table
from cpugate.formats.library import Evidence, Reach


class Audit:
    """One file's audit, for as many CPUs as are asked about."""

    def __init__(self, program: Program, architecture: Architecture) -> None:
        self.program, self.plainest = program, plainest_cpu(architecture)
        self.table = feature_table(architecture.isa)
        self._evaluations: dict[Cpu, Evaluation] = {}

    def _lacking(self, cpu: Cpu) -> frozenset[str]:
        return self.program.may_use - cpu.features

    def _evaluation(self, cpu: Cpu) -> Evaluation:
        if cpu not in self._evaluations:
            self._evaluations[cpu] = evaluate(self.program, cpu, self._lacking(cpu))
        return self._evaluations[cpu]

    @cached_property
    def _baseline(self) -> dict[str, Share]:
        bits = self.program.decoder.bits
        lacking, named = bits.of_all(self._lacking(self.plainest)), cache(bits.named)
        evaluation = self._evaluation(self.plainest)
        functions = zip(self.program.traits, evaluation.function_states, strict=True)
        # What is shown to be out of reach says nothing of the rest.
        kept = [
            named(each)
            for each, state in functions
            if not (each & lacking and evaluation.is_unreached(state))
        ]
        at_load = {name for name, use in evaluation.reached().items() if use.at_load}
        return find_baseline(grouped(kept), self.table, at_load)

    def reach(self, cpu: Cpu) -> Reach:
        lacking = self._lacking(cpu)
        if not lacking:
            return Reach()
        evaluation, bits = self._evaluation(cpu), self.program.decoder.bits
        reached = evaluation.reached()
        seen = {use.feature: use for use in sorted(evaluation.uses, key=lambda use: use.level)}
        baseline = {name: share for name, share in self._baseline.items() if name in seen}
        for use in filter(self._starts_the_baseline, evaluation.uses):
            if not (use.feature in reached and reached[use.feature].at_load):
                reached[use.feature] = use
        stamped = self.program.library.stamp.features
        implied = {name for name, sign in UNSTAMPED_BESIDE.items() if sign in stamped}
        needed = self.table.best_first((reached.keys() | baseline.keys()) - implied)
        uses = [reached.get(name) or seen[name] for name in needed]
        rest = (
            (lacking & self.program.used).union(seen)
            - self.table.with_prerequisites(needed)
            - implied
        )

        mask = bits.of_all(lacking)
        states = Counter(zip(self.program.traits, evaluation.function_states, strict=True))
        states = Counter({key: count for key, count in states.items() if key[0] & mask})
        closed = frozenset().union(
            *(bits.features(t) for t, state in states if evaluation.is_closed(state))
        )
        verified = sum(
            count for (_, state), count in states.items() if evaluation.is_unreached(state)
        )
        presumed = rest if evaluation.is_exhausted else rest.intersection(seen)
        behind_checks = (rest - presumed) & closed if evaluation.has_seen_a_check else frozenset()
        return Reach(
            needs=self._evidence(cpu, uses, evaluation, baseline),
            presumed=presumed,
            behind_checks=behind_checks,
            dead=rest - presumed - behind_checks,
            functions=(0 if evaluation.is_exhausted else verified, states.total()),
            is_complete=not evaluation.is_exhausted,
        )

    def _starts_the_baseline(self, use: Use) -> bool:
        """No check guards the compiler's baseline, so even an indirect way at load is firm."""
        return use.feature in self._baseline and use.at_load and use.level == Level.INDIRECT

    def _function_of(self, address: int) -> int:
        starts = self.program.starts
        return starts[index - 1] if (index := bisect_right(starts, address)) else address

    def _evidence(
        self, cpu: Cpu, uses: list[Use], evaluation: Evaluation, baseline: dict[str, Share]
    ) -> tuple[Evidence, ...]:
        functions = [self._function_of(use.address) for use in uses]
        names = self.program.image.names_of([*functions, *(at for use in uses for at in use.calls)])
        found, may_explain = list[Evidence](), True
        for use, function in zip(uses, functions, strict=True):
            is_firm = evaluation.is_firm(use.level) or self._starts_the_baseline(use)
            calls = use.calls + (function,) * (function not in use.calls[-1:])  # by a jump
            way = tuple(names.get(at) or hex(at) for at in calls) * is_firm
            # Finding the fault takes several evaluations, so only the best feature gets one, and
            # none that a better feature needs anyway.
            check = ""
            is_moot = use.feature in self.table.with_prerequisites(each.feature for each in found)
            may_be_faulty = use.passes_a_check and use.feature not in baseline and not is_moot
            if is_firm and may_be_faulty and may_explain:
                check, may_explain = faulty_check(self.program, cpu, use.feature), False
            address = use.address if is_firm else self.program.first_use(function, use.feature)
            found.append(
                Evidence(
                    use.feature,
                    address,
                    self.program.text(address),
                    names.get(function, ""),
                    chain=way * use.at_load,
                    callers=way * (not use.at_load),
                    share=tuple(baseline.get(use.feature, ())),
                    unchecked=not evaluation.asks,
                    check=check,
                    is_certain=use.at_load and use.level == Level.CERTAIN,
                )
            )
        return tuple(found)
