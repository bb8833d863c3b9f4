"""The answer to "is this right?"."""

import math
from dataclasses import dataclass
from typing import Any

from cs233fast.check._findings import TIE, Finding, Verdict


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `verify` or `compare`. It is true for "agrees" and "equivalent".

    Attributes
    ----------
    verdict : {"agrees", "equivalent", "wrong", "inconclusive"}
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
    """

    verdict: Verdict
    subject: str
    details: tuple[str, ...]
    freedoms: tuple[str, ...] = ()
    deviation: float = 0.0
    counterexample: str | None = None

    def __bool__(self) -> bool:
        return self.verdict in ("agrees", "equivalent")

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.subject}", *(f"  {line}" for line in self.details)]
        outright = self.verdict == "wrong" and self.deviation <= TIE
        worst = "a condition fails outright" if outright else f"{self.deviation:.2g}"
        lines.append(f"  Worst deviation: {worst}")
        return "\n".join([*lines, "", self.counterexample] if self.counterexample else lines)

    def raise_if_wrong(self) -> None:
        """Raise an `AssertionError` with the report's text, if the verdict is "wrong"."""
        __tracebackhide__ = True
        if self.verdict == "wrong":
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes in a form for strict JSON: an infinite deviation is None."""
        return {
            "verdict": self.verdict,
            "subject": self.subject,
            "details": list(self.details),
            "freedoms": list(self.freedoms),
            "deviation": self.deviation if math.isfinite(self.deviation) else None,
            "counterexample": self.counterexample,
        }


def describe(finding: Finding) -> str:
    """Return a finding as one line."""
    notes = [f"off by {finding.deviation:.2g}"] if finding.deviation else []
    if finding.remark:
        notes.append(
            f"up to {finding.remark}" if finding.verdict == "equivalent" else finding.remark
        )
    answer = {"wrong": "No", "inconclusive": "Unknown"}.get(finding.verdict, "Yes")
    return f"{answer}: {finding.claim}" + (f" ({'; '.join(notes)})" if notes else "")


def freedoms_among(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.remark for each in findings if each.verdict == "equivalent"))
