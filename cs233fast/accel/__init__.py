"""Speeding up a scikit-learn program without changing it."""

from types import TracebackType
from typing import Self

from cs233fast.accel import _state

__all__ = ["Acceleration", "accelerate"]


def accelerate(*, check: bool = False, compare: bool = False) -> "Acceleration":
    """Do the work of scikit-learn's estimators and pairwise functions here, wherever we can.

    Its classes stay the same objects, so this may come before or after importing them. Anything
    that we do not support runs on scikit-learn. A second call returns the same `Acceleration`.

    Parameters
    ----------
    check : bool, default=False
        Run `check.verify` on each model that is fitted here, for the report.
    compare : bool, default=False
        Repeat each call on scikit-learn, and report its time too.

    Examples
    --------
    >>> import cs233fast
    >>> from sklearn.svm import SVC
    >>> with cs233fast.accelerate() as acceleration:
    ...     model = SVC().fit([[0], [1]], ["a", "b"])
    >>> type(model) is SVC, acceleration.calls()["SVC"].n_here
    (True, 1)
    """
    from cs233fast.accel import _patches  # imports scikit-learn

    with _state.lock:
        if _state.current is None:
            _patches.install()
        earlier = _state.current
        acceleration = _state.current = (
            earlier if isinstance(earlier, Acceleration) else Acceleration()
        )
        acceleration._is_new = acceleration is not earlier
    acceleration.check = acceleration.check or check
    acceleration.compare = acceleration.compare or compare
    return acceleration


class Acceleration(_state.Session):
    """What `accelerate` returns. As a context manager, it restores what was before."""

    def __init__(self) -> None:
        super().__init__()
        self._is_new, self._undoes = True, list[bool]()

    def undo(self) -> None:
        """Give scikit-learn its own methods back. Models fitted meanwhile keep working."""
        from cs233fast.accel import _patches

        with _state.lock:
            if _state.current is self:
                _state.current = None
                _patches.remove()

    def calls(self) -> dict[str, _state.Tally]:
        """Return the tallies so far by estimator or function, with those of joblib's workers."""
        return self.tallies()

    def report(self) -> str:
        """Return those as a table."""
        from cs233fast.accel._report import table

        return table(self.calls(), self.check, self.compare)

    def __enter__(self) -> Self:
        self._undoes.append(self._is_new)
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._undoes.pop():
            self.undo()
