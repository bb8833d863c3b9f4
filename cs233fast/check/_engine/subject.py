"""What it takes to compare a function with one of the reference's."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

import cs233ref
from cs233fast.check._engine.findings import SINGLE_TIE, TIE, Array, Finding, Findings
from cs233fast.check._engine.inputs import Kind

Case = dict[str, Any]  # the required arguments, in order
FAR = 1.7e9  # a timestamp
POINTS = ("X", "queries", "centres", "a", "b", "scores")  # the arguments that share a space


class Trial(NamedTuple):
    """Two results to be judged. `rerun` and `reference` give each anew, with arguments changed."""

    actual: Any
    expected: Any
    rerun: Callable[..., Any]
    reference: Callable[..., Any]
    options: Mapping[str, Any]
    single: bool  # the rows were float32

    @property
    def tie(self) -> float:
        return SINGLE_TIE if self.single else TIE


@dataclass(frozen=True)
class Subject:
    """A reference function, its judge, and the inputs on which its answer is well defined.

    The judge takes a `Trial` and the arguments by name. `offset` is how far the rows can be moved
    with no harm to a sound implementation; 0 if the problem itself would change or grow too hard.
    `draw` has a function of (rng, X, queries) for each argument that is the algorithm's own.

    Two more functions take the judge's arguments, and are asked only about a result that failed.
    `hazard` names a difficulty in the case that textbooks pass over, or returns "". `converging`
    returns a finding if the result is that of a sound iteration cut short. `takes_steps` says that
    the problem is often solved with a fixed step size.
    """

    name: str
    judge: Callable[..., Findings]
    labels: Literal["classes", "signs", "values"] = "classes"
    rows: tuple[int, int] = (6, 24)
    columns: tuple[int, int] = (1, 5)
    offset: float = 0
    least_rows: int = 1
    unsuited: tuple[Kind, ...] = ()
    condition: Callable[..., Any] | None = None
    hazard: Callable[..., str] | None = None
    converging: Callable[..., Finding | None] | None = None
    takes_steps: bool = False
    draw: Mapping[str, Callable[..., Any]] | None = None

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The required ones, with their types."""
        every = inspect.signature(getattr(cs233ref, self.name)).parameters.values()
        return {each.name: each.annotation for each in every if each.default is each.empty}

    def expect(self, case: Case, options: Mapping[str, Any]) -> Any:
        lists = (each.tolist() if isinstance(each, np.ndarray) else each for each in case.values())
        return getattr(cs233ref, self.name)(*lists, **options)

    def objection(self, case: Case) -> str:
        """Return why no verdict on a case would be fair, or nothing.

        A condition is named for what it asks of the data.
        """
        X = case.get("X")
        counts = [case.get("k", 1), case.get("n_components", 1), len(case.get("centres", "."))]
        if X is not None and len(X) < max(self.least_rows, *counts):
            return f"it needs at least {max(self.least_rows, *counts)} rows"
        if any(case.get(name, 1) <= 0 for name in ("C", "alpha")):
            return "it needs a positive C or alpha"
        with np.errstate(all="ignore"):
            if self.condition is None or self.condition(**case):
                return ""
        return f"it needs data that {self.condition.__name__.strip('_').replace('_', ' ')}"


def encoded(y: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and the labels as indices into them."""
    return np.unique(y, return_inverse=True)


def has_two_classes(y: Array, **_: Any) -> bool:
    return len(np.unique(y)) >= 2


def whole_number(low: int, high: int) -> Callable[..., int]:
    return lambda rng, *_: int(rng.integers(low, high + 1))


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind in "biuf"


def spread(*tables: Array) -> float:
    """Return the widest range of any column; or, if the rows are all one, its size."""
    rows = np.vstack(tables)
    return float(np.ptp(rows, axis=0).max() or np.abs(rows).max())
