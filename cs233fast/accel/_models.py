"""The model of ours that stands behind one of scikit-learn's.

After a fit here, scikit-learn's object holds all that its own fit would have left, so it can be
saved, copied and edited as ever. Ours is kept apart, and answers only while that is unchanged.
"""

import copy
import functools
import operator
import weakref
from typing import Any, NamedTuple

SUPPORTED: set[type] = set()
_HARMLESS = "fit", "score", "get_params", "set_params"  # to override


class Twin(NamedTuple):
    ours: Any
    rival: Any  # fitted by scikit-learn, with `compare`
    state: list[Any]  # of the model that it stands behind
    reference: "weakref.ref[Any]"


_twins: dict[int, Twin] = {}  # by id, as a model need not be hashable


def remember(model: Any, ours: Any, rival: Any) -> Twin:
    key = id(model)
    reference = weakref.ref(model, lambda _: _twins.pop(key, None))
    _twins[key] = twin = Twin(ours, rival, _state_of(model), reference)
    return twin


def twin_of(model: Any) -> Twin | None:
    twin, state = _twins.get(id(model)), _state_of(model)
    is_current = (
        twin and len(state) == len(twin.state) and all(map(operator.is_, state, twin.state))
    )
    return twin if is_current else None


def forget_all() -> None:
    _twins.clear()


def _state_of(model: Any) -> list[Any]:
    # A pipeline lends a step its context for callbacks, during the fit alone.
    values = (value for name, value in vars(model).items() if "callback" not in name)
    return [*values, *(getattr(each, "tree_", each) for each in vars(model).get("estimators_", ()))]


@functools.lru_cache(maxsize=512)
def supported_class(kind: type) -> type | None:
    """Return the nearest that we know, unless another of scikit-learn's estimators comes first."""
    for each in kind.__mro__:
        if each in SUPPORTED:
            return each
        is_theirs = each.__module__.startswith("sklearn.") and ".tests." not in each.__module__
        if is_theirs and SUPPORTED.intersection(each.__mro__):
            break
    return None


@functools.lru_cache(maxsize=512)
def overridden(kind: type) -> str:
    """Return a method of a user's subclass that scikit-learn might call, and we would not."""
    base = supported_class(kind)
    for each in kind.__mro__[: kind.__mro__.index(base)] if base else ():
        for name, value in vars(each).items():
            is_generated = name.startswith(("__", "set_", "_abc"))
            if (
                hasattr(base, name)
                and name not in _HARMLESS
                and not is_generated
                and callable(value)
            ):
                return name
    return ""


def to_sklearn(self: Any) -> Any:
    """Return a copy. Under the accelerator a model is scikit-learn's own already."""
    return copy.deepcopy(self)
