"""Whole scripts, each timed in a new interpreter."""

import subprocess
import sys

from benchmarks._shared import SMALL, Record, seconds, sized
from cs233fast._registry import ESTIMATORS

_IMPORTS = """
import warnings
warnings.simplefilter("ignore")
from sklearn.datasets import load_digits
from {module} import {name} as Model
X, y = load_digits(return_X_y=True)
settings = {settings}
"""
_FIRST_USE = """
model = Model(**settings).fit(X[:1200], y[:1200])
uses = (getattr(model, name, None) for name in ("predict", "transform", "kneighbors"))
next(filter(None, uses), len)(X[1200:])
"""
_EMPTY_CACHE = """
import os, tempfile
cache = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = cache.name
"""
_NOTHING_SHIPPED = (
    _EMPTY_CACHE
    + """
from cs233fast._core.compile import cache as kernels
kernels._usable_sets = list
"""
)
# Every estimator that both libraries have, at its defaults, on 400 digits.
_EVERY_ESTIMATOR = """
import warnings
from importlib import import_module
from sklearn.datasets import load_digits
warnings.simplefilter("ignore")
X, y = load_digits(return_X_y=True)
X, y = X[:400] / 16, y[:400] * 1.0
for module, name in {names}:
    model = getattr(import_module(module), name)(**{{"radius": 4.0}} if "Radius" in name else {{}})
    model.fit(X[:300], y[:300])
    for method in ("predict", "transform", "kneighbors"):
        getattr(model, method, len)(X[300:])
"""
_TIMED = ["KernelRidge"] if SMALL else list(ESTIMATORS)


def _set_up(name: str, module: str = "cs233fast") -> str:
    """Use the defaults, unless they cannot serve the digits."""
    needed = {"Radius": {"radius": 40.0}, "CNN": {"image_shape": (8, 8)}}
    settings = next((each for start, each in needed.items() if name.startswith(start)), {})
    return _IMPORTS.format(module=module, name=name, settings=settings)


def _script(name: str, module: str = "cs233fast") -> str:
    return _set_up(name, module) + _FIRST_USE


def _seconds(*arguments: str) -> float:
    command = [sys.executable, *arguments]
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def _ratio(name: str, n_turns: int) -> float:
    return _take_turns(
        (_script(name), _script(name, f"sklearn.{ESTIMATORS[name].sklearn}")), n_turns
    )


def every_estimator(library: str) -> str:
    shared = [name for name in _TIMED if ESTIMATORS[name].sklearn]
    names = [(f"{library}.{ESTIMATORS[name].sklearn}", name) for name in shared]
    return _EVERY_ESTIMATOR.format(names=names)


def _take_turns(scripts: tuple[str, str], n_turns: int) -> float:
    """Return the fastest run of our script over that of scikit-learn's."""
    turns = [[_seconds("-c", script) for script in scripts] for _ in range(sized(n_turns, 1))]
    ours, theirs = map(min, zip(*turns, strict=True))
    return float(ours / theirs)


def _raw_seconds(code: str, setup: str) -> float:
    """Time what a `timeraw_` method returns, as asv does."""
    timer = "import sys, timeit; print(timeit.timeit(*sys.argv[1:], number=1))"
    return float(subprocess.check_output([sys.executable, "-c", timer, code, setup]).split()[-1])


def measure(n_turns: int) -> list[Record]:
    return [
        {
            "estimator": name,
            "ratio": _ratio(name, n_turns) if ESTIMATORS[name].sklearn else None,
            "cold": _raw_seconds(*ColdStart().timeraw_first_use(name)),
        }
        for name in _TIMED
    ]


def measure_warming() -> float:
    return _raw_seconds(*Warming().timeraw_everything())


def timeraw_import() -> str:
    return "import cs233fast"


class WarmStart:
    params, param_names = _TIMED, ("estimator",)
    timeout, repeat, rounds = 300, 3, 1

    def setup(self, name: str) -> None:
        _seconds("-c", _script(name))

    def timeraw_whole_script(self, name: str) -> str:
        return _script(name)


class WarmStartBesideScikitLearn:
    params, param_names = [name for name in _TIMED if ESTIMATORS[name].sklearn], ("estimator",)
    timeout, unit = 300, "ratio"

    def track_ratio(self, name: str) -> float:
        return _ratio(name, 7)


class FirstRun:
    """With an empty cache, so it measures the code that is shipped, or else compiling."""

    timeout, unit = 3000, "ratio"

    def track_every_estimator_beside_scikit_learn(self) -> float:
        ours = ("" if SMALL else _EMPTY_CACHE) + every_estimator("cs233fast")
        return _take_turns((ours, every_estimator("sklearn")), 3)


class ColdStart:
    params, param_names = _TIMED, ("estimator",)
    timeout, repeat, rounds = 300, 1, 1

    def timeraw_first_use(self, name: str) -> tuple[str, str]:
        return _FIRST_USE, _NOTHING_SHIPPED + _set_up(name)


class Warming:
    """Shipped code leaves it nothing to do, so build with CS233FAST_KERNELS=none."""

    timeout, repeat, rounds = 900, 1, 1

    def timeraw_everything(self) -> tuple[str, str]:
        return (
            "from cs233fast.__main__ import main; main(['warm'])",
            "" if SMALL else _EMPTY_CACHE,
        )
