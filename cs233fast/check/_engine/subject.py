"""What an algorithm declares, so that `compare` can test a function against its reference."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

import cs233ref
from cs233fast.check._engine.findings import Finding, Findings
from cs233fast.check._engine.inputs import Kind
from cs233fast.check._engine.numerics import Array
from cs233fast.check._engine.objective import Objective

Case = dict[str, Any]  # a reference function's required arguments, in order
_SAME = "the result is the reference's"
FAR = 1.7e9  # a timestamp
POINTS = ("X", "queries", "centres", "a", "b", "scores")  # the arguments that share a space


class HardInput(NamedTuple):
    """A difficulty of one algorithm, which textbooks pass over."""

    name: str
    explanation: str
    is_present: Callable[..., Any]


class OwnCases(NamedTuple):
    """For arguments whose shapes depend on each other, which `cases` cannot handle one by one."""

    draw: Callable[[np.random.Generator, Array], Case]  # given some rows of the family in hand
    read: Callable[[Case], Case]  # a user's
    simpler: Callable[[Case], Iterator[Case]]


@dataclass(frozen=True)
class Subject:
    """A reference function, its judge, and the inputs on which its answer is well defined.

    `judge` and the last three are called with a `Trial` and the arguments by name. The default
    judge suits a result that is one number or array.
    """

    name: str
    judge: Callable[..., Findings] = lambda trial, **_: [trial.close(_SAME)]
    labels: Literal["classes", "signs", "values"] = "classes"  # what y holds
    rows: tuple[int, int] = (6, 24)
    columns: tuple[int, int] = (1, 5)
    offset: float = 0  # how far the rows can be moved with no harm to sound code
    least_rows: int = 1
    unsuited: tuple[Kind, ...] = ()
    # Of the arguments. Reports quote its name, as in "it needs data that has two classes".
    precondition: Callable[..., Any] | None = None
    # A function of (rng, X, queries) for each argument that `cases` does not know.
    draw: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    own_cases: OwnCases | None = None
    hard_input: HardInput | None = None
    # Returns a finding if a failed result is that of a sound iteration cut short.
    converging: Callable[..., Finding | None] | None = None
    # Stands in for `converging` if the result is a linear model, often found by gradient descent.
    objective: Callable[..., Objective] | None = None

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The required ones, with their types."""
        every = inspect.signature(getattr(cs233ref, self.name)).parameters.values()
        named = (each for each in every if each.kind != each.VAR_KEYWORD)
        return {each.name: each.annotation for each in named if each.default is each.empty}

    def objection(self, case: Case) -> str:
        """Return why no verdict on a case would be fair, or nothing."""
        counts = [case.get("k", 1), case.get("n_components", 1), len(case.get("centres", ()))]
        if "X" in case and len(case["X"]) < max(self.least_rows, *counts):
            return f"it needs at least {max(self.least_rows, *counts)} rows"
        if any(case.get(name, 1) <= 0 for name in ("C", "alpha")):
            return "it needs a positive C or alpha"
        with np.errstate(all="ignore"):
            if self.precondition is None or self.precondition(**case):
                return ""
        return f"it needs data that {self.precondition.__name__.strip('_').replace('_', ' ')}"


def has_two_classes(y: Array, **_: Any) -> bool:
    return len(np.unique(y)) >= 2


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind in "biuf"
