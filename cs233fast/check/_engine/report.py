"""The answer to "is this right?"."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from cs233fast.check._engine.findings import TIE, Finding, Verdict


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `verify` or `compare`. It is false for "wrong" and "inconclusive".

    Attributes
    ----------
    verdict : {"agrees", "equivalent", "fragile", "wrong", "inconclusive"}
        The first two mean right. "fragile" means right on ordinary inputs, but not on hard ones.
    subject : str
        What was checked, and on what.
    details : tuple of str
        The lines that it prints.
    freedoms : tuple of str
        The legitimate differences that were seen.
    deviation : float
        The worst relative deviation that was measured.
    counterexample : str or None
        From `compare`: code for the smallest input found that fails, with both results.
    hard_inputs : tuple of str
        From `compare`: the kinds of input that break a "fragile" function.
    """

    verdict: Verdict
    subject: str
    details: tuple[str, ...]
    freedoms: tuple[str, ...] = ()
    deviation: float = 0.0
    counterexample: str | None = None
    hard_inputs: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.verdict not in ("wrong", "inconclusive")

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.subject}", *(f"  {line}" for line in self.details)]
        outright = self.verdict in ("wrong", "fragile") and self.deviation <= TIE
        worst = "a condition fails outright" if outright else f"{self.deviation:.3g}"
        lines.append(f"  Worst deviation: {worst}")
        return "\n".join([*lines, "", self.counterexample] if self.counterexample else lines)

    def raise_if_wrong(self) -> None:
        """Raise an `AssertionError` with the report's text, if the verdict is "wrong"."""
        __tracebackhide__ = True
        if self.verdict == "wrong":
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes in a form for strict JSON: an infinite deviation is None."""
        fields = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
        return {**fields, "deviation": self.deviation if math.isfinite(self.deviation) else None}


def describe(finding: Finding) -> str:
    """Return a finding as one line."""
    notes = _sizes(finding.deviation, finding.limit) if finding.deviation else []
    if finding.remark:
        notes.append(
            f"up to {finding.remark}" if finding.verdict == "equivalent" else finding.remark
        )
    answer = {"wrong": "No", "inconclusive": "Unknown"}.get(finding.verdict, "Yes")
    return f"{answer}: {finding.claim}" + (f" ({'; '.join(notes)})" if notes else "")


def _sizes(deviation: float, limit: float | None) -> list[str]:
    """Show as many digits as it takes to tell the two apart."""
    if limit is None:
        return [f"off by {deviation:.3g}"]
    digits = next((n for n in range(3, 17) if f"{deviation:.{n}g}" != f"{limit:.{n}g}"), 17)
    return [f"off by {deviation:.{digits}g}", f"the limit is {limit:.{digits}g}"]


def freedoms_among(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.remark for each in findings if each.verdict == "equivalent"))
