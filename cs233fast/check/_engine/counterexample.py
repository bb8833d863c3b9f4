"""A failing case as code to paste."""

import functools
import keyword
import math
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from cs233fast.check._engine.findings import Finding
from cs233fast.check._engine.trial import RETURNS, Outcome, Raised


def as_code(outcome: Outcome, function: Callable[..., Any], options: dict[str, Any]) -> str:
    """Assign the arguments and call the function, with both results as comments."""
    lines = [f"{name} = {_source(value)}" for name, value in outcome.case.items()]
    keywords = [f"{name}={_source(value)}" for name, value in options.items()]
    lines.append(f"{name_of(function, 'function')}({', '.join([*outcome.case, *keywords])})")
    modules = {"functools.": "functools", "cs233ref.": "cs233ref", "np.": "numpy as np"}
    imports = [f"import {module}" for use, module in modules.items() if use in "".join(lines)]
    results = {
        "expected": _plain(outcome.trial.expected),
        "actual": _actual(outcome.trial.actual, outcome.gravest),
    }
    for name, value in results.items():
        lines += textwrap.wrap(
            f"{name + ':':9} {value}", 96, initial_indent="# ", subsequent_indent="#   "
        )
    return "\n".join([*imports, *lines])


def name_of(function: Any, otherwise: str) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() and not keyword.iskeyword(name) else otherwise


def _actual(result: Any, finding: Finding) -> Any:
    if isinstance(result, Raised):
        return f"raises {result}"
    return "does not return" if finding.claim == RETURNS else _plain(result)


def _source(value: Any) -> str:
    if isinstance(value, np.ndarray):
        plain = value.dtype.kind == "U" or value.dtype in (np.float64, np.int64)
        return f"np.array({value.tolist()!r}{'' if plain else f', {value.dtype.name!r}'})"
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
