"""One call: made here if it can be, and otherwise on scikit-learn, which raises its own errors."""

import copy
import functools
import inspect
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from cs233fast.accel import _models, _rules, _state
from cs233fast.accel._objections import Declined
from cs233fast.accel._state import Call, Session

Original = Callable[..., Any]
# Only some fits leave these, so a new one must clear them.
_OPTIONAL = {"feature_names_in_", "oob_score_", "oob_prediction_", "oob_decision_function_"}
_signature = functools.cache(inspect.signature)


def fit(
    session: Session, kind: type, original: Original, model: Any, /, *args: Any, **kwargs: Any
) -> Any:
    def here() -> tuple[Any, Any, dict[str, Any]]:
        given = _named(original, model, *args, **kwargs)
        del given["self"]
        if method := _models.overridden(model.__class__):
            raise Declined(f"{type(model).__name__} overrides {method}")
        with _state.suspended():
            ours, state, given = _rules.fitted(kind, model, given)
        for name in vars(model).keys() & _OPTIONAL:
            delattr(model, name)
        vars(model).update(state)
        return model if original.__name__ == "fit" else model.transform(given["X"]), ours, given

    started = time.perf_counter()
    outcome, why = _attempt(here)
    if why:
        return _fall_back(session, kind.__name__, why, started, original, model, *args, **kwargs)
    result, ours, given = outcome
    call, rival = Call(kind.__name__, time.perf_counter() - started), None
    if session.compare and (rival := _aside(clone, model)) is not None:
        call = call._replace(their_seconds=_time(original, rival, *args, **kwargs))
    if session.check:
        call = call._replace(verdict=_verdict(ours, given))
    if _rules.answers_here(kind):
        _models.remember(model, ours, rival)
    session.record(call)
    return result


def answer(
    session: Session, kind: type, original: Original, model: Any, /, *args: Any, **kwargs: Any
) -> Any:
    def here() -> tuple[Any, Any]:
        if method := _models.overridden(model.__class__):
            raise Declined(f"{type(model).__name__} overrides {method}")
        with _state.suspended():
            twin = _models.twin_of(model) or _models.remember(
                model, _rules.rebuilt(kind, model), None
            )
            given = _named(original, model, *args, **kwargs)
            return _rules.answer(model, twin.ours, original.__name__, given), twin.rival

    started = time.perf_counter()
    outcome, why = _attempt(here)
    if why:
        return _fall_back(session, kind.__name__, why, started, original, model, *args, **kwargs)
    call = Call(kind.__name__, time.perf_counter() - started)
    if session.compare:
        rival = model if outcome[1] is None else outcome[1]
        call = call._replace(their_seconds=_time(original, rival, *args, **kwargs))
    session.record(call)
    return outcome[0]


def function(session: Session, original: Original, /, *args: Any, **kwargs: Any) -> Any:
    name, started = original.__name__, time.perf_counter()
    result, why = _attempt(lambda: _rules.computed(name, _named(original, *args, **kwargs)))
    if why:
        return _fall_back(session, name, why, started, original, *args, **kwargs)
    call = Call(name, time.perf_counter() - started)
    session.record(
        call._replace(their_seconds=_time(original, *args, **kwargs)) if session.compare else call
    )
    return result


def _named(original: Original, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Return the arguments that were given, by name."""
    bound = _signature(original).bind(*args, **kwargs)
    return {**dict(zip(bound.arguments, bound.args, strict=False)), **bound.kwargs}


def _attempt(call: Callable[[], Any]) -> tuple[Any, str]:
    """Return the result, or why there is none."""
    try:
        return call(), ""
    except Exception as error:
        first_sentence = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        return None, first_sentence or type(error).__name__


def _fall_back(
    session: Session,
    name: str,
    why: str,
    started: float,
    original: Original,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    try:
        return original(*args, **kwargs)
    finally:
        session.record(Call(name, time.perf_counter() - started, why))


def _aside(call: Original, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call that the program must not notice. If it fails, the result is None."""
    random_state = np.random.get_state()  # noqa: NPY002
    try:
        with _state.suspended(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _attempt(lambda: call(*args, **kwargs))[0]
    finally:
        np.random.set_state(random_state)  # noqa: NPY002


def _time(original: Original, /, *args: Any, **kwargs: Any) -> float | None:
    """scikit-learn may write into its arguments, so they are copied first."""
    models = {id(each): each for each in args if hasattr(each, "fit")}
    args, kwargs = _aside(copy.deepcopy, (args, kwargs), models) or (args, kwargs)
    started = time.perf_counter()
    return None if _aside(original, *args, **kwargs) is None else time.perf_counter() - started


def _verdict(ours: Any, given: dict[str, Any]) -> str:
    from cs233fast.check import verify

    data = given["X"], given.get("y")
    report = _aside(verify, ours, *data, sample_weight=given.get("sample_weight"))
    if report is None:
        return "inconclusive"
    faults = [line for line in report.details if line.startswith("No")]
    return str(report.verdict) + (f": {faults[0]}" if faults else "")
