"""Running a function beside the reference on one case, and finding why it failed."""

import ctypes
import math
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from cs233fast.check._engine.findings import (
    COARSE,
    CONVERGING,
    WELL_FORMED,
    Finding,
    Findings,
    Malformed,
    Undecided,
    gather,
    gravest,
    worst_deviation,
)
from cs233fast.check._engine.hard_inputs import (
    OFFSETS,
    UNSCALED,
    ZERO_DISTANCE,
    near_the_origin,
    off_the_rows,
    rescaled,
)
from cs233fast.check._engine.subject import Case, Subject, Trial

RETURNS, RAISES = "it returns a result", "it raises"


class Outcome(NamedTuple):
    case: Case
    findings: list[Finding]
    trial: Trial
    cause: str = ""  # of a failure, once it is known

    @property
    def gravest(self) -> Finding:
        return gravest(self.findings)

    @property
    def passed(self) -> bool:
        return self.gravest.verdict in ("agrees", "equivalent")

    @property
    def hung(self) -> bool:
        return self.gravest.claim == RETURNS

    @property
    def failed(self) -> bool:
        return self.gravest.verdict == "wrong"


class Raised(Exception):
    """Stands for the exception that the function under test raised."""

    def __init__(self, error: BaseException) -> None:
        self.kind = type(error).__name__
        super().__init__(f"{self.kind}: {error}".removesuffix(": "))


class _Timeout(BaseException):
    """Not an Exception, so that the function under test does not swallow it."""


def run_trial(
    subject: Subject,
    function: Callable[..., Any],
    case: Case,
    options: Mapping[str, Any] | None = None,
    timeout: float | None = None,
) -> Outcome:
    """`options` are keywords for both the function and the reference."""
    options, single = options or {}, getattr(case.get("X"), "dtype", None) == np.float32
    expected: Any = None
    actual: Any = None

    def call(**changes: Any) -> Any:
        values = {**case, **changes}.values()
        arguments = [each.copy() if isinstance(each, np.ndarray) else each for each in values]
        try:
            with _time_limit(timeout):
                return function(*arguments, **options)
        except Undecided:
            raise
        except (Exception, SystemExit) as error:
            raise Raised(error) from error

    def reference(**changes: Any) -> Any:
        try:
            return subject.expect({**case, **changes}, options)
        except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise Undecided(f"the reference has no answer: {error}") from None

    def findings() -> Findings:
        nonlocal expected, actual
        expected = reference()
        try:
            actual = call()
            yield from subject.judge(
                Trial(actual, expected, call, reference, options, single), **_widened(case)
            )
        except Raised as raised:
            actual = raised
            yield Finding("wrong", f"{RAISES} {raised.kind}", _location(raised))
        except _Timeout:
            yield Finding("inconclusive", RETURNS, f"it was stopped after {timeout:g} s")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = gather(findings())
    return Outcome(case, found, Trial(actual, expected, call, reference, options, single))


def _excused(subject: Subject, outcome: Outcome) -> Outcome:
    """Return the outcome, judged again if it failed only because it is still converging."""
    finding = _ask(subject.converging, outcome) if outcome.failed else None
    return outcome._replace(findings=[finding], cause=CONVERGING) if finding else outcome


def _ask(question: Callable[..., Any] | None, outcome: Outcome) -> Any:
    """A result that cannot be read, or a further call that fails, gives no answer."""
    if question is None or outcome.trial.expected is None:
        return None
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with suppress(Malformed, Raised, Undecided, _Timeout):
            return question(outcome.trial, **_widened(outcome.case))
    return None


def _widened(case: Case) -> Case:
    """Judges read points as float64, unless they are for a kernel, which may take any objects."""
    names = (
        set() if "kernel" in case else case.keys() & {"X", "Y", "queries", "centres", "a", "b", "w"}
    )
    return {**case, **{name: np.asarray(case[name], np.float64) for name in names}}


def _location(raised: Raised) -> str:
    """Name the line of the function under test, not one deep inside a library that it called."""
    assert raised.__cause__ is not None
    frames = traceback.extract_tb(raised.__cause__.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    where = f", at line {own[-1].lineno} in {own[-1].name}" if own else ""
    return f"{raised.__cause__}{where}"


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    """Interrupt Python code in this thread. Unlike a signal, this works on any thread."""
    if seconds is None:
        yield
        return
    thread = ctypes.c_ulong(threading.get_ident())
    interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
    timer = threading.Timer(seconds, interrupt, [thread, ctypes.py_object(_Timeout)])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def cause_of(subject: Subject, run: Callable[[Case], Outcome], outcome: Outcome) -> Outcome:
    """Return a failed outcome with its `cause`, which stays empty if nothing excuses it.

    Where a difficulty can be taken out of the case, it is blamed only if the function then passes.
    """

    def passes(case: Case | None, *, unfinished: bool = False, within: float = math.inf) -> bool:
        if case is None or subject.objection(case):
            return False
        easier = _excused(subject, run(case)) if unfinished else run(case)
        return easier.passed and worst_deviation(easier.findings) <= within

    case = outcome.case
    if subject.offset and (moved := near_the_origin(case)):
        if subject.objection(moved):
            return outcome
        easier = run(moved)
        cause = OFFSETS if easier.passed else cause_of(subject, run, easier).cause
        return outcome._replace(cause=OFFSETS if cause == CONVERGING else cause)
    if (unfinished := _excused(subject, outcome)).cause:
        return unfinished
    if passes(off_the_rows(case)):
        return outcome._replace(cause=ZERO_DISTANCE)
    if hazard := _ask(subject.hazard, outcome):
        return outcome._replace(cause=hazard)
    if subject.takes_steps:
        # Rescaling can also shrink a mistake in the objective, so a near miss must vanish.
        fault = outcome.gravest
        diverged = fault.claim == WELL_FORMED or (fault.deviation or 0) > 1
        within = math.inf if diverged else COARSE
        if any(passes(each, unfinished=diverged, within=within) for each in rescaled(case)):
            return outcome._replace(cause=UNSCALED)
    return outcome
