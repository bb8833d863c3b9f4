"""The trials of one comparison, counted and put into words."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from cs233fast.check._engine.cases import Family
from cs233fast.check._engine.findings import CONVERGING, WELL_FORMED
from cs233fast.check._engine.hard_inputs import OFFSETS, ONE_COLUMN, UNSCALED
from cs233fast.check._engine.registry import explanations
from cs233fast.check._engine.report import describe, freedoms_among
from cs233fast.check._engine.trial import RAISES, Outcome

OWN = Family("the given data", hard=False)
_ADVICE = "Give it more iterations, a tighter tolerance or a better step size."


@dataclass
class Tried:
    family: Family
    outcome: Outcome

    @property
    def hard_input(self) -> str:
        """Name what excuses a failure, once its cause is known. On given data nothing does."""
        if self.family is OWN:
            return ""
        if self.outcome.cause:
            return self.outcome.cause
        if self.family.hard and not self.family.far:  # an offset has to be shown to be the cause
            return self.family.name
        return ONE_COLUMN if np.shape(self.outcome.case.get("X", ()))[1:] == (1,) else ""

    @property
    def is_inexact(self) -> bool:
        """An exception or a NaN is more than a loss of precision."""
        return not self.outcome.gravest.claim.startswith((RAISES, WELL_FORMED))


class Tally(list[Tried]):
    @property
    def is_own(self) -> bool:
        return any(each.family is OWN for each in self)

    @property
    def failures(self) -> list[Tried]:
        """Those on ordinary inputs come first."""
        failed = (each for each in self if each.outcome.failed)
        return sorted(failed, key=lambda each: each.family.hard)

    @property
    def hung(self) -> Outcome | None:
        return self[-1].outcome if self and self[-1].outcome.hung else None

    @property
    def hard_inputs(self) -> tuple[str, ...]:
        return tuple(self._counts_by_hard_input())

    @property
    def mostly_undecided(self) -> bool:
        """One input is too little to vouch for an iteration that did not finish on it."""
        if self.is_own and self._converging:
            return True
        ordinary = [each for each in self if not each.family.hard] or self
        return any(
            len(Tally(group)._undecided) >= sum(each.outcome.passed for each in group)
            for group in (self, ordinary)
        )

    def inputs(self) -> list[str]:
        names = dict.fromkeys(each.family.name for each in self)
        return [] if self.is_own else [f"Inputs: {', '.join(names)}."]

    def what_was_checked(self) -> list[str]:
        findings = [f for each in self if each.outcome.passed for f in each.outcome.findings]
        claims = dict.fromkeys(each.claim for each in findings if each.claim != CONVERGING)
        lines = [f"Checked: {'; '.join(claims)}."] if claims else []
        if freedoms := freedoms_among(findings):
            lines.append(f"The same up to {'; '.join(freedoms)}.")
        if unknown := [each for each in self._undecided if each.cause != CONVERGING]:
            lines.append(f"{len(unknown)} undecided: {unknown[0].gravest.claim}.")
        return [*lines, *self.convergence()]

    def why_undecided(self) -> list[str]:
        if self._converging and not self.hung:
            caveat = "A mistake in the objective can look the same"
            ending = "; generated inputs tell them apart." if self.is_own else " at this stage."
            return [*self.convergence(), caveat + ending]
        unknown = self._undecided or [each.outcome for each in self.failures]
        return [describe(each.gravest) for each in unknown[-1:]]

    def convergence(self) -> list[str]:
        if not self._converging:
            return []
        where = "" if self.is_own else f" on {len(self._converging)} of {len(self)} inputs"
        left = max(each.gravest.deviation or 0 for each in self._converging)
        sign = "its answer depends on its start or on its last steps"
        if left:
            sign = f"{'' if self.is_own else 'up to '}{100 * left:.3g}% of the way is left"
        return [f"It is still converging{where}: {sign}. {_ADVICE}"]

    def what_breaks_it(self) -> list[str]:
        summary = f"It is right on ordinary data, but fails on {', '.join(self.hard_inputs)}."
        if self.hard_inputs == (OFFSETS,) and any(each.is_inexact for each in self.failures):
            summary = "It is right on ordinary data, and loses only precision at large offsets."
        counts, why = self._counts_by_hard_input(), explanations()
        return [
            summary,
            *(f"- {name} ({count} failed): {why[name]}" for name, count in counts.items()),
            *self.convergence(),
            f"The smallest failure found, for {self.hard_inputs[0]}:",
        ]

    def where_it_fails(self, mistake: Tried) -> list[str]:
        totals, counts = (Counter(each.family.name for each in g) for g in (self, self.failures))
        shares = ", ".join(f"{name} ({count} of {totals[name]})" for name, count in counts.items())
        lines, cause = [f"It fails on {shares}.".replace(" (1 of 1)", "")], mistake.outcome.cause
        if cause == OFFSETS and self.is_own and mistake.is_inexact:
            lines = ["It is right nearer the origin, and loses only precision at large offsets."]
        if cause == CONVERGING:
            lines.append(f"On the input below it is still converging. {_ADVICE}")
        elif cause:
            lines.append(f"The input below is hard, for {cause}. {explanations()[cause]}")
        elif self._fails_only_beyond_two_classes():
            lines.append("It is right on ordinary data with two classes.")
        return lines

    @property
    def _undecided(self) -> list[Outcome]:
        return [each.outcome for each in self if not (each.outcome.passed or each.outcome.failed)]

    @property
    def _converging(self) -> list[Outcome]:
        return [each.outcome for each in self if each.outcome.gravest.claim == CONVERGING]

    def _counts_by_hard_input(self) -> Counter[str]:
        """Rescaling can also ending a singular matrix, by luck. Then no ordinary input needs it."""
        failures = self.failures
        by_luck = not any(each.hard_input == UNSCALED for each in failures if not each.family.hard)
        return Counter(
            each.family.name if by_luck and each.hard_input == UNSCALED else each.hard_input
            for each in failures
        )

    def _fails_only_beyond_two_classes(self) -> bool:
        ordinary = (each.outcome for each in self if not each.family.hard)
        binary = [each for each in ordinary if len(np.unique(each.case.get("y", ()))) == 2]
        return len(binary) >= 10 and all(each.passed for each in binary)
