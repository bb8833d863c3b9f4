"""The errors that a caller may want to catch by name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["ArgumentError", "InvalidError", "NotSeparableError", "UnsupportedError"]


class ArgumentError(ValueError, TypeError):
    """A parameter or a kind of input is refused. No work was done, and the model is unchanged."""


class InvalidError(ArgumentError):
    """The argument makes no sense, in scikit-learn either."""


class UnsupportedError(ArgumentError):
    """cs233fast does not take the argument, but scikit-learn may."""


class NotSeparableError(ValueError):
    """No hyperplane separates two classes, because their convex hulls meet.

    Attributes
    ----------
    weights : ndarray of shape (n_samples,)
        The proof. They are non-negative, add up to 1 within each of the two classes, and give
        both the same weighted mean, to rounding. With a kernel, that is in its feature space.
    classes : ndarray of shape (2,)
    point : ndarray of shape (n_features,) or None
        That mean, if the kernel is linear.
    """

    def __init__(
        self,
        weights: NDArray[np.float64],
        classes: NDArray[Any],
        point: NDArray[np.float64] | None = None,
    ) -> None:
        super().__init__(weights, classes, point)  # so that it survives a trip from a worker
        self.weights, self.classes, self.point = weights, classes, point

    def __str__(self) -> str:
        first, second = self.classes.tolist()
        return (
            f"Classes {first!r} and {second!r} are not separable: their convex hulls meet, so "
            "there is no hard margin. This error's `weights` give a point in both. An SVM with a "
            "finite C allows the overlap."
        ) + ("" if self.point is not None else " If X has offsets or mixed units, rescale it.")
