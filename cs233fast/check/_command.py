"""`cs233fast check`: loading a user's function, and printing reports."""

import dataclasses
import functools
import importlib
import importlib.util
import itertools
import json
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import cs233ref
from cs233fast.check._engine.compare import compare
from cs233fast.check._engine.counterexample import name_of
from cs233fast.check._engine.fast_paths import fast_paths
from cs233fast.check._engine.findings import VERDICTS
from cs233fast.check._engine.registry import subject_named
from cs233fast.check._engine.report import Report

_STATUS = {"agrees": 0, "equivalent": 0, "fragile": 0, "wrong": 1, "inconclusive": 3}
_CANNOT_START = 2


def run_check(name: str | None, target: str | None, seed: int, as_json: bool, strict: bool) -> int:
    """Return the exit status."""
    try:
        if name is not None:
            subject_named(name)
        with _printing_to_stderr():
            function = None if target is None else _load(target)
    except ValueError as error:
        return _refuse(str(error), as_json)
    if name is None or function is None:
        return _check_fast_paths(name, seed, as_json)
    with _printing_to_stderr():
        report = compare(name, function, seed=seed, strict=strict)
    if report.counterexample:
        code = f"{_import_line(str(target), function)}\n{report.counterexample}"
        report = dataclasses.replace(report, counterexample=code)
    print(json.dumps(report.to_dict(), indent=2) if as_json else report)
    return _STATUS[report.verdict]


def _check_fast_paths(name: str | None, seed: int, as_json: bool) -> int:
    from cs233fast._core.compile.target import VECTOR_BITS  # it loads Numba

    cpu = f"{platform.machine()}, with vectors of {VECTOR_BITS} bits"
    paths = [path for path in fast_paths() if name in (None, path.name)]
    if not paths:
        return _refuse(f"{name} has no fast path of its own. Name your function after it.", as_json)
    show: Callable[[str], None] = (
        (lambda _: None) if as_json else functools.partial(print, flush=True)
    )
    show(f"On {cpu}:\n\n{'Function':21}{'Path':26}{'Against':12}{'Verdict':14}Deviation")
    rows, reports = [], []
    for path, report in zip(paths, _check_each(paths, seed), strict=True):
        cells = f"{path.name:21}{path.variant:26}{path.against:12}{report.verdict:14}"
        show(f"{cells}{report.deviation:.0e}" if report.deviation else f"{cells}0")
        rows.append({"name": path.name, "path": path.variant, "against": path.against})
        reports.append(report)
    verdict = max((report.verdict for report in reports), key=VERDICTS.index)
    for report in (report for report in reports if not report):
        show(f"\n{report}")
    show(f"\n{sum(map(bool, reports))} of {len(reports)} pass.")
    if as_json:
        checks = [{**row, **report.to_dict()} for row, report in zip(rows, reports, strict=True)]
        print(json.dumps({"verdict": verdict, "cpu": cpu, "checks": checks}, indent=2))
    return _STATUS[verdict]


def _check_each(paths: list[Any], seed: int) -> Iterator[Report]:
    """Most of a first run is compiling, so each algorithm gets a process while there are cores."""
    from cs233fast._core.parallel.threads import in_processes

    by_module = itertools.groupby(paths, lambda path: getattr(cs233ref, path.name).__module__)
    tasks = [functools.partial(_check_group, list(group), seed) for _, group in by_module]
    return itertools.chain.from_iterable(in_processes(tasks))


def _check_group(paths: list[Any], seed: int) -> list[Report]:
    return [path.check(seed) for path in paths]


def _refuse(message: str, as_json: bool) -> int:
    print(f"cs233fast check: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"verdict": "inconclusive", "error": message}))
    return _CANNOT_START


def _load(target: str) -> Any:
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise ValueError(
            f"Name your function as my_file.py:name or my.module:name, not {target!r}."
        )
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise ValueError(f"There is no file {source}.")
    sys.path.insert(0, str(Path(source).resolve().parent if is_file else Path.cwd()))
    try:
        module = _import_file(source) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise ValueError(f"Importing {source} raises {type(error).__name__}: {error}") from None
    function = functools.reduce(
        lambda owner, part: getattr(owner, part, None), name.split("."), module
    )
    if not callable(function):
        raise ValueError(f"{source} has no function {name}.")
    return function


def _import_line(target: str, function: Any) -> str:
    """Return code that binds the function to the name by which a counterexample calls it."""
    source, _, name = target.rpartition(":")
    module = Path(source).stem if source.endswith(".py") else source
    called = name_of(function, "function")
    line = f"from {module} import {name.partition('.')[0]}"
    return line if called == name else f"{line}\n{called} = {name}"


def _import_file(path: str) -> Any:
    """Import it under a name of its own, which cannot hide a module that is already loaded."""
    specification = importlib.util.spec_from_file_location("_file_under_test", path)
    assert specification is not None
    assert specification.loader is not None
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Keep what the user's code prints, even from C, out of the report."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
