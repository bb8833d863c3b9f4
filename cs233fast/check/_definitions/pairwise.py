"""Distances and kernels that keep their digits at any offset."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from cs233fast.check._definitions.data import Data, blocks, is_scikit_learns, middle
from cs233fast.check._findings import Array, Undecided

_CANCELLED = 1e-4  # of the squared lengths: a smaller result has lost too many digits
_SCIPY_NAMES = {
    "infinity": "chebyshev",
    "l1": "cityblock",
    "l2": "euclidean",
    "manhattan": "cityblock",
}
_EXPONENTS = {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}


class Metric(NamedTuple):
    name: Any = "euclidean"
    keywords: Any = None

    @classmethod
    def of(cls, name: Any = "euclidean", keywords: dict[str, Any] | None = None) -> "Metric":
        keywords = {key: value for key, value in (keywords or {}).items() if value is not None}
        name = "minkowski" if name == "p" else name
        if name != "minkowski":
            keywords.pop("p", None)
        elif "w" not in keywords and keywords.setdefault("p", 2) in _EXPONENTS:
            name = _EXPONENTS[keywords.pop("p")]
        return cls(_SCIPY_NAMES.get(name, name), keywords)

    @property
    def floor(self) -> float:
        """Cosine distance is a difference from 1, so its rounding does not shrink with it."""
        return 1e-4 if self.name == "cosine" else 0.0

    def between(self, A: Array, B: Array) -> Array:
        """Return every distance, each from its own differences."""
        if self.name == "cosine":
            return np.asarray(np.clip(1 - unit_rows(A) @ unit_rows(B).T, 0, 2))
        try:
            return np.asarray(cdist(A, B, self.name, **(self.keywords or {})))
        except (TypeError, ValueError):
            raise Undecided(f"the metric {self.name!r} is not known") from None

    def to(self, B: Array) -> Callable[[Array], Array]:
        """Return a function from rows to their distances from B, faster but right to 1e-11."""
        if self.name != "euclidean":
            return lambda A: self.between(A, B)
        squares = squared_distances_to(B)
        return lambda A: np.sqrt(squares(A))


def unit_rows(X: Array) -> Array:
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return np.asarray(X / np.where(lengths > 0, lengths, 1))


def squared_distances_to(B: Array) -> Callable[[Array], Array]:
    """Use a matrix product, then measure again each pair whose terms have cancelled."""
    centre = middle(B)
    right = B - centre
    right_squares = np.einsum("ij,ij->i", right, right)

    def squares(A: Array) -> Array:
        left = A - centre
        sizes = np.einsum("ij,ij->i", left, left)[:, None] + right_squares
        result = sizes - left @ right.T * 2
        i, j = np.nonzero(~(result > _CANCELLED * sizes))
        if len(i) > result.size // 8:
            return np.asarray(cdist(A, B, "sqeuclidean"))
        for pairs in blocks(len(i), A.shape[1]):
            result[i[pairs], j[pairs]] = np.square(A[i[pairs]] - B[j[pairs]]).sum(axis=1)
        return np.asarray(result)

    return squares


def _variance(X: Array, weights: Array) -> float:
    """Return the variance of all the values, with each row counted by its weight."""
    values, weights = X[weights > 0], weights[weights > 0]
    values -= values[0, 0]
    values -= np.average(values.mean(axis=1), weights=weights)
    return float(np.average(np.einsum("ij,ij->i", values, values), weights=weights) / X.shape[1])


class Kernel:
    """A model's kernel among its training points, from its parameters."""

    def __init__(self, model: Any, data: Data, *, on_pairs: bool = False) -> None:
        """`on_pairs` says that a callable may take two rows instead of two sets of rows."""
        self._model, self._data, self._on_pairs = model, data, on_pairs
        self._function = getattr(model, "pair_kernel", None) or model.kernel
        self.is_formula = isinstance(self._function, str) and self._function != "precomputed"
        self._gamma = model.gamma
        if self.is_formula and isinstance(model.gamma, str | None):
            weights = np.ones(data.n_rows) if is_scikit_learns(model) else data.weights
            variance = _variance(data.X, weights) if model.gamma == "scale" else 1
            self._gamma = 1 / (data.X.shape[1] * variance) if variance else 1.0

    def sums(self, rows: Array, support: Array, weights: Array) -> tuple[Array, Array]:
        """Return ``kernel(rows, support) @ weights``, and the size of the terms of each sum."""
        sums, sizes = np.zeros((2, len(rows), weights.shape[1]))
        if len(support):
            values_of = self._against(support)
            for block in blocks(len(rows), len(support)):
                values = values_of(rows[block])
                sums[block], sizes[block] = values @ weights, np.abs(values) @ np.abs(weights)
        return sums, sizes

    def _against(self, support: Array) -> Callable[[Array], Array]:
        model, name, data = self._model, self._function, self._data
        if callable(name):
            return lambda rows: self._called(data.points[rows], data.points[support])
        if name == "precomputed":
            return lambda rows: data.X[np.ix_(rows, support)]
        B = data.X[support]
        if name == "rbf":
            squares = squared_distances_to(B)
            return lambda rows: np.exp(-self._gamma * squares(data.X[rows]))
        if name == "linear":
            return lambda rows: data.X[rows] @ B.T
        if name in ("poly", "polynomial"):
            return lambda rows: (self._gamma * (data.X[rows] @ B.T) + model.coef0) ** model.degree
        if name == "sigmoid":
            return lambda rows: np.tanh(self._gamma * (data.X[rows] @ B.T) + model.coef0)
        raise Undecided(f"the kernel {name!r} is not known")

    def _called(self, A: Any, B: Any) -> Array:
        function, keywords = self._function, getattr(self._model, "kernel_params", None) or {}
        A, B = (list(points) if points.dtype == object else points for points in (A, B))
        on_sets = function is self._model.kernel
        if on_sets and self._on_pairs:
            try:
                on_sets = np.shape(function(A[:1], B[:1], **keywords)) == (1, 1)
            except Exception:  # a real fault shows again below
                on_sets = False
        if on_sets:
            return np.asarray(function(A, B, **keywords), np.float64)
        return np.array([[function(a, b, **keywords) for b in B] for a in A], np.float64)
