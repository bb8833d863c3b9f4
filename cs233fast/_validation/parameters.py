"""Parameter values."""

import math
import sys
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from cs233fast._core.data.arrays import Floats
from cs233fast._core.parallel.threads import thread_count
from cs233fast._kernels.distance.metrics import ALIASES, METRICS, NAME_OF_P


class ParameterTypeError(ValueError, TypeError):
    """Both kinds, as in scikit-learn, so that code written to catch its errors catches ours."""


def check_integer(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise ParameterTypeError(f"{name} must be an integer, got {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}.")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most}, got {value}.")
    return int(value)


def check_number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ParameterTypeError(f"{name} must be a number, got {value!r}.")
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise ValueError(f"{name} is too large for a float.")
    if not least <= float(value) <= most:
        raise ValueError(f"{name} must lie between {least:g} and {most:g}, got {value}.")
    return float(value)


def check_positive(name: str, value: Any, most: float = math.inf) -> float:
    if check_number(name, value, 0, most) == 0:
        raise ValueError(f"{name} must be greater than 0.")
    return float(value)


def check_alphas(alpha: Any, n_targets: int) -> Floats:
    """Return a ridge for each target, from one for all or one each."""
    alphas = [check_number("alpha", each, 0, 1e300) for each in np.ravel(np.array(alpha, object))]
    if len(alphas) not in (1, n_targets):
        raise ValueError(f"alpha has {len(alphas)} values, but there are {n_targets} targets.")
    return np.resize(alphas, n_targets)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ParameterTypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_option(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        kind = ValueError if isinstance(value, str) else ParameterTypeError
        raise kind(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def is_one_of(value: Any, *constants: object) -> bool:
    """Unlike `in`, this can be asked of an array."""
    return isinstance(value, str | Real | np.bool_ | None) and value in constants


def check_verbosity(verbose: Any) -> None:
    if not isinstance(verbose, bool | np.bool_):
        check_integer("verbose", verbose, 0)


def check_random_seed(random_state: Any) -> None:
    if not isinstance(random_state, np.random.RandomState | None) and random_state is not np.random:
        check_integer("random_state", random_state, 0, 2**32 - 1)


def check_supported(name: str, value: Any, only: object, advice: str) -> None:
    """Refuse a scikit-learn setting that would change the answer, rather than ignore it."""
    if not is_one_of(value, only):
        raise ValueError(f"{name}={value!r} is not supported; only {only!r} is. {advice}")


def check_n_jobs(n_jobs: Any) -> int:
    """Return the number of threads to use."""
    if n_jobs is not None and check_integer("n_jobs", n_jobs) == 0:
        raise ValueError("n_jobs must not be 0: use None or -1 for all cores.")
    return thread_count(n_jobs)


def check_metric(metric: Any, p: Any, metric_params: Any = None) -> tuple[str, dict[str, float]]:
    """Return the metric's plainest name, and its exponent if it still needs one."""
    if isinstance(metric, str):
        metric = ALIASES.get(metric, metric)
    name = check_option("metric", metric, METRICS)
    if not isinstance(metric_params, Mapping | None):
        raise ParameterTypeError(f"metric_params must be a dict or None, got {metric_params!r}.")
    given = {key: value for key, value in (metric_params or {}).items() if value is not None}
    if unsupported := given.keys() - set(METRICS[name].parameters):
        raise ValueError(f"metric_params {sorted(unsupported)} are not supported for {name!r}.")
    if "p" not in METRICS[name].parameters:
        return name, {}
    p = check_positive("p", given.get("p", p))
    return (NAME_OF_P[p], {}) if p in NAME_OF_P else (name, {"p": p})
