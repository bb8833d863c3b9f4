"""Putting our work in the place of scikit-learn's, and taking it out again.

Methods are replaced on scikit-learn's own classes, and bodies inside its own functions. So whatever
holds one already, or derives from it, or pickles it, sees no change.
"""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

from cs233fast._registry import ESTIMATORS, PUBLIC
from cs233fast.accel import _calls, _models, _rules, _state, _workers

_ABSENT = object()
_methods: list[tuple[type, str, object]] = []  # what each class had of its own
_functions: list[tuple[Any, Any]] = []  # each one's cell, and what that held


def install() -> None:
    if _methods:  # a worker of joblib keeps them between its tasks
        return
    classes = [_theirs(name) for name, entry in ESTIMATORS.items() if entry.sklearn]
    # All are looked up first, so that none is a replacement inherited from another class.
    replacements = [
        (kind, name, _method(kind, name, getattr(kind, name)))
        for kind in classes
        for name in _rules.methods_of(kind)
    ]
    replacements += [(kind, "to_sklearn", _models.to_sklearn) for kind in classes]
    for kind, name, replacement in replacements:
        _methods.append((kind, name, vars(kind).get(name, _ABSENT)))
        setattr(kind, name, replacement)
    _models.SUPPORTED.update(classes)
    for cell in filter(None, (_body_of(_theirs(name)) for name in _rules.FUNCTIONS)):
        _functions.append((cell, cell.cell_contents))
        cell.cell_contents = _function(cell.cell_contents)
    _workers.install()


def remove() -> None:
    _workers.remove()
    while _functions:
        cell, original = _functions.pop()
        cell.cell_contents = original
    while _methods:
        kind, name, own = _methods.pop()
        delattr(kind, name) if own is _ABSENT else setattr(kind, name, own)
    _models.forget_all()


def _theirs(name: str) -> Any:
    return getattr(import_module(f"sklearn.{PUBLIC[name].sklearn}"), name)


def _method(kind: type, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    call = _calls.fit if name.startswith("fit") else _calls.answer

    @functools.wraps(original)
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        session = _state.active()
        # Boosting and the like fit many small models unchecked, and would only lose time here.
        is_internal = keywords.get("check_input") is False
        if session is None or is_internal or _models.supported_class(self.__class__) is not kind:
            return original(self, *arguments, **keywords)
        return call(session, kind, original, self, *arguments, **keywords)

    return method


def _function(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def function(*arguments: Any, **keywords: Any) -> Any:
        if (session := _state.active()) is None:
            return original(*arguments, **keywords)
        return _calls.function(session, original, *arguments, **keywords)

    return function


def _body_of(function: Any) -> Any:
    """Return the cell in which scikit-learn's check of parameters holds the function proper."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return dict(cells).get("func")
