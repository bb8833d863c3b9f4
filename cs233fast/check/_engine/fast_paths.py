"""A fast path, with inputs that reach it, to be held against the reference on this CPU."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cs233fast.check._engine import inputs
from cs233fast.check._engine.cases import Family, cases
from cs233fast.check._engine.compare import run_trials
from cs233fast.check._engine.findings import quietly
from cs233fast.check._engine.registry import algorithms, subject_named
from cs233fast.check._engine.report import Report
from cs233fast.check._engine.trial import Trial
from cs233fast.check._engine.verify import verify

MODERATE = [inputs.ordinary, inputs.normal, inputs.ties, inputs.duplicates, inputs.zero_rows]
RESCALED = [*MODERATE, inputs.offset, inputs.huge, inputs.tiny, inputs.mixed_units]
_OVERFLOWING = (inputs.beyond_float32, inputs.huge_cells)  # in float32


class Path(NamedTuple):
    """A fast path must agree with the reference, but for the freedoms that it is `allowed`."""

    name: str
    variant: str
    function: Callable[..., Any]
    kinds: Sequence[inputs.Kind] = inputs.KINDS
    rows: tuple[int, int] | None = None
    columns: tuple[int, int] | None = None
    options: Mapping[str, Any] = {}
    allowed: tuple[str, ...] = ()
    within: float = math.inf
    n_cases: int = 42
    against: str = "reference"

    def check(self, seed: int) -> Report:
        families = [
            Family(kind.__name__, kind, self.rows, self.columns, dtype=dtype)
            for kind in self.kinds
            for dtype in (np.float64, np.float64 if kind in _OVERFLOWING else np.float32)
        ]
        families = [families[i] for i in np.random.default_rng(seed).permutation(len(families))]
        subject = subject_named(self.name)
        limits: dict[str, Any] = {"allowed": self.allowed, "within": self.within}
        trials = (
            Trial(subject, self.function, case, family, self.options, **limits)
            for family, case in cases(subject, families, self.n_cases, seed)
        )
        return run_trials(f"{self.name} {self.variant}".strip(), trials, strict=True)


class LargeFit(NamedTuple):
    """Some methods start only at sizes that the reference is too slow for, so `verify` judges."""

    name: str
    variant: str
    model: Any
    shape: tuple[int, int]
    n_classes: int = 3
    on_grid: bool = False
    against: str = "definition"

    def check(self, seed: int) -> Report:
        rng = np.random.default_rng(seed)
        X = (inputs.compressible(rng, *self.shape) + inputs.normal(rng, *self.shape)).astype("f4")
        X = np.rint(8 * X) / 8 if self.on_grid else X
        y = (X[:, 0] + rng.normal(size=len(X))).argsort().argsort() * self.n_classes // len(X)
        with quietly():
            return verify(self.model.fit(X, y), X, y)


Paths = Iterator[Path | LargeFit]


def fast_paths() -> list[Path | LargeFit]:
    return [path for module in algorithms() for path in module.fast_paths()]
