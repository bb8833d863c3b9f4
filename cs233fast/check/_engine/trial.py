"""Running a function beside the reference on one case."""

import ctypes
import math
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import cs233ref
from cs233fast.check._engine.cases import GIVEN, Family
from cs233fast.check._engine.findings import (
    Claim,
    Finding,
    Findings,
    Undecided,
    gather,
    quietly,
    worst,
)
from cs233fast.check._engine.numerics import SINGLE_TIE, TIE
from cs233fast.check._engine.results import Malformed, numbers
from cs233fast.check._engine.subject import Case, Subject

RETURNS, RAISES = "it returns a result", "it raises"


class Raised(Exception):
    """Stands for the exception that the function under test raised."""


class _Timeout(BaseException):
    """Not an Exception, so that the function under test does not swallow it."""


@dataclass(eq=False)
class Trial:
    """Making one runs it. The subject's judge gets it, with the `actual` and `expected` results."""

    subject: Subject
    function: Callable[..., Any]
    case: Case
    family: Family = GIVEN
    options: Mapping[str, Any] = field(default_factory=dict)  # keywords for both functions
    timeout: float | None = None
    # Our own code is held to more than a user's: only these freedoms, and this deviation at most.
    allowed: tuple[str, ...] | None = None
    within: float = math.inf

    def __post_init__(self) -> None:
        self.single = getattr(self.case.get("X"), "dtype", None) == np.float32
        self.tie = SINGLE_TIE if self.single else TIE
        self.actual: Any = None
        self.expected: Any = None
        self.cause = ""  # of a failure, once it is known
        self.findings = [self._restricted(finding) for finding in gather(self._run())]

    @property
    def worst(self) -> Finding:
        return worst(self.findings)

    @property
    def passed(self) -> bool:
        return self.worst.verdict in ("agrees", "equivalent")

    @property
    def failed(self) -> bool:
        return self.worst.wrong

    @property
    def hung(self) -> bool:
        return self.worst.claim == RETURNS

    def retry(self, case: Case | None) -> "Trial | None":
        """Run the function on another case, if there is one and it is fair."""
        return None if case is None or self.subject.objection(case) else replace(self, case=case)

    def call(self, **changes: Any) -> Any:
        """Call the function, on copies, with some arguments changed."""
        values = {**self.case, **changes}.values()
        arguments = [*map(_copied, values)]
        try:
            with _time_limit(self.timeout):
                return self.function(*arguments, **self.options)
        except Undecided:
            raise
        except (Exception, SystemExit) as error:
            raise Raised(f"{type(error).__name__}: {error}".removesuffix(": ")) from error

    def call_reference(self, **changes: Any) -> Any:
        values = {**self.case, **changes}.values()
        lists = [each.tolist() if isinstance(each, np.ndarray) else each for each in values]
        try:
            return getattr(cs233ref, self.subject.name)(*lists, **self.options)
        except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise Undecided(f"the reference has no answer: {error}") from None

    def close(self, claim: str, scale: Any = None, coarse: Any = 0, tight: float = TIE) -> Finding:
        """Judge a result that is one number or array, which should be the reference's."""
        actual = numbers(self.actual, "the result", *np.shape(self.expected))
        return Claim(claim).close(actual, self.expected, scale, coarse, tight)

    def ask(self, question: Callable[..., Any] | None) -> Any:
        """Call one of the subject's functions. If the result defeats it, there is no answer."""
        if question is not None and self.expected is not None:
            with quietly(), suppress(Malformed, Raised, Undecided, _Timeout):
                return question(self, **self._float64_case())
        return None

    def _run(self) -> Findings:
        self.expected = self.call_reference()
        try:
            self.actual = self.call()
            yield from self.subject.judge(self, **self._float64_case())
        except Raised as raised:
            self.actual, error = raised, raised.__cause__
            assert error is not None
            yield Finding("wrong", f"{RAISES} {type(error).__name__}", f"{error}{_location(error)}")
        except _Timeout:
            yield Finding("inconclusive", RETURNS, f"it was stopped after {self.timeout:g} s")

    def _float64_case(self) -> Case:
        """Points for a kernel stay as they are, since it may take any objects."""
        names = self.case.keys() & {"X", "Y", "queries", "centres", "a", "b", "w"}
        if "kernel" in self.case:
            return self.case
        return self.case | {name: np.asarray(self.case[name], np.float64) for name in names}

    def _restricted(self, finding: Finding) -> Finding:
        is_allowed = self.allowed is None or finding.remark in self.allowed
        if finding.verdict == "equivalent" and not is_allowed:
            return finding._replace(verdict="wrong", remark=f"only up to {finding.remark}")
        if not finding.wrong and finding.deviation > self.within:
            return finding._replace(verdict="wrong", remark="", limit=self.within)
        return finding


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_copied, value)]
    return value.copy() if isinstance(value, np.ndarray) else value


def _location(error: BaseException) -> str:
    """Name the line of the function under test, not one deep inside a library that it called."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f", at line {own[-1].lineno} in {own[-1].name}" if own else ""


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
