"""Shrinking a failing case, and printing it as code to paste."""

import functools
import keyword
import math
import textwrap
import time
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from cs233fast.check._engine.hard_inputs import ONE_COLUMN, find_cause, hard_input_of
from cs233fast.check._engine.numerics import Array, encoded
from cs233fast.check._engine.subject import POINTS, Case, is_numeric
from cs233fast.check._engine.trial import Raised, Trial

_ROW_GROUPS = (("X", "y", "weights"), ("queries",), ("centres",), ("points",))
_WITH_COLUMNS = ("X", "queries", "centres", "points", "a", "b", "w", "scores")
_MOST_SECONDS, _MOST_TRIALS = 30, 1500
_MOST_SHRUNK, _SMALL_ENOUGH = 4, 16  # failures; values in a case's first argument


def smallest(failure: Trial, failures: list[Trial]) -> Trial:
    """Shrinking can stick at a large case, so other failures with the same fault get a turn."""
    deadline = time.monotonic() + _MOST_SECONDS
    best, alike = _shrink(failure, failure, deadline), ("", ONE_COLUMN, hard_input_of(failure))
    others = [each for each in failures if hard_input_of(each) in alike and each is not failure]
    for other in sorted(others, key=_size)[: _MOST_SHRUNK - 1]:
        if (
            _size(best) > _SMALL_ENOUGH
            and time.monotonic() < deadline
            and _fails_as(other, failure)
        ):
            best = min(best, _shrink(other, failure, deadline), key=_size)
    return best


def _size(trial: Trial) -> int:
    return int(np.size(next(iter(trial.case.values()))))


def _fails_as(trial: Trial, failure: Trial) -> bool:
    """A smaller case may fail for a reason of its own."""
    same_claim = trial.failed and trial.worst.claim == failure.worst.claim
    return same_claim and find_cause(trial) == failure.cause


def _shrink(trial: Trial, failure: Trial, deadline: float) -> Trial:
    """Take each simpler case that fails in the same way, until there is none."""
    # A case that fails by a hair shows the reader nothing.
    clearly = min(trial.worst.deviation, 3 * (trial.worst.limit or 0))
    labels = trial.case.get("y") if trial.subject.labels == "classes" else None
    from_zero = labels is not None and labels.dtype.kind == "i" and labels.min() == 0
    n_trials, shrunk = 0, True
    ways = _smaller_counts, _fewer_rows, _fewer_columns, _rounder_values
    while shrunk:
        shrunk = False
        for simplify in [own.simpler] if (own := trial.subject.own_cases) else ways:
            cases = simplify(trial.case)
            while case := next(cases, None):
                if (n_trials := n_trials + 1) > _MOST_TRIALS or time.monotonic() > deadline:
                    return trial
                other = trial.retry({**case, "y": encoded(case["y"])} if from_zero else case)
                if other and other.worst.deviation >= clearly and _fails_as(other, failure):
                    trial, cases, shrunk = other, simplify(other.case), True
    return trial


def _smaller_counts(case: Case) -> Iterator[Case]:
    for name in (name for name, value in case.items() if isinstance(value, Integral)):
        for count in sorted({1, 2, case[name] // 2, case[name] - 1}):
            if 1 <= count < case[name]:
                yield {**case, name: count}


def _fewer_rows(case: Case) -> Iterator[Case]:
    for group in _ROW_GROUPS:
        names = [name for name in group if name in case]
        for kept in _subsets(len(case[names[0]]) if names else 0):
            yield {**case, **{name: case[name][kept] for name in names}}


def _fewer_columns(case: Case) -> Iterator[Case]:
    names = [name for name in _WITH_COLUMNS if is_numeric(case.get(name))]
    if names and (case[names[0]].ndim == 2 or names[0] != "X"):
        for kept in _subsets(case[names[0]].shape[-1]):
            yield {**case, **{name: case[name][..., kept] for name in names}}


def _rounder_values(case: Case) -> Iterator[Case]:
    """Round all the points together, which keeps copies alike, and then each argument alone."""
    names = [name for name, value in case.items() if np.asarray(value).dtype.kind == "f"]
    for group in ([name for name in names if name in POINTS], *([name] for name in names)):
        for decimals in range(4):
            rounded = {name: _rounded(case[name], decimals) for name in group}
            if all(np.array_equal(rounded[name], case[name]) for name in group):
                break
            yield {**case, **rounded}


def _rounded(value: Any, decimals: int) -> Any:
    return value.round(decimals) + 0 if isinstance(value, np.ndarray) else round(value, decimals)


def _subsets(length: int) -> Iterator[Array]:
    """Yield masks that drop a half, then a quarter, and so on down to each single item."""
    size = length // 2
    while size:
        for start in range(0, length, size):
            yield np.arange(length) // size != start // size
        size //= 2


def as_code(trial: Trial) -> str:
    """Assign the arguments and call the function, with both results as comments."""
    lines = [f"{name} = {_source(value)}" for name, value in trial.case.items()]
    keywords = [f"{name}={_source(value)}" for name, value in trial.options.items()]
    lines.append(f"{name_of(trial.function, 'function')}({', '.join([*trial.case, *keywords])})")
    modules = {"functools.": "functools", "cs233ref.": "cs233ref", "np.": "numpy as np"}
    imports = [f"import {module}" for use, module in modules.items() if use in "".join(lines)]
    actual = f"raises {trial.actual}" if isinstance(trial.actual, Raised) else _plain(trial.actual)
    actual = "does not return" if trial.hung else actual
    for label, value in (("expected:", _plain(trial.expected)), ("actual:", actual)):
        lines += textwrap.wrap(
            f"{label:9} {value}", 96, initial_indent="# ", subsequent_indent="#   "
        )
    return "\n".join([*imports, *lines])


def name_of(function: Any, otherwise: str) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() and not keyword.iskeyword(name) else otherwise


def _source(value: Any) -> str:
    if isinstance(value, np.ndarray):
        plain = value.dtype.kind == "U" or value.dtype in (np.float64, np.int64)
        return f"np.array({value.tolist()!r}{'' if plain else f', {value.dtype.name!r}'})"
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, functools.partial):
        keywords = (f"{name}={_source(each)}" for name, each in value.keywords.items())
        arguments = [*map(_source, (value.func, *value.args)), *keywords]
        return f"functools.partial({', '.join(arguments)})"
    if callable(value):
        is_reference = (getattr(value, "__module__", None) or "").startswith("cs233ref")
        return "cs233ref." * is_reference + name_of(value, "your_kernel")
    return "np.inf" if value == math.inf else repr(_plain(value))


def _plain(value: Any) -> Any:
    """Return a result as nested lists, tuples and numbers."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return value
