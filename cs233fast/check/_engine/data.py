"""The data that a model was fitted on, and the questions that can be put to the model about it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from cs233fast.check._engine.findings import (
    EPSILON,
    Array,
    Finding,
    Malformed,
    Undecided,
    holds_for_all,
)
from cs233fast.check._engine.results import class_indices, numbers, unrounded

PREDICT = "predict follows from the fitted attributes"
_BLOCK_VALUES = 1 << 22
_MOST_DENSE_VALUES = 1 << 27
_ASKED_ROWS = 500


class Data:
    def __init__(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        self._y, self._sample_weight = y, sample_weight
        self.given: Any = X.tocsr() if scipy.sparse.issparse(X) else _as_points(X)
        self.n_rows: int = self.given.shape[0]

    def __str__(self) -> str:
        if self.given.ndim == 1:
            return f"{self.n_rows:,} objects"
        return f"{self.n_rows:,} x {self.given.shape[1]:,} {self.given.dtype}"

    @cached_property
    def points(self) -> Array:
        """The rows in their own dtype, or the objects that only a kernel can read."""
        if not scipy.sparse.issparse(self.given):
            return np.asarray(self.given)
        if self.n_rows * self.given.shape[1] > _MOST_DENSE_VALUES:
            raise Undecided("the check needs a dense X, and this one is too large")
        return np.asarray(self.given.toarray())

    @cached_property
    def X(self) -> Array:
        if self.points.ndim != 2:
            raise ValueError("X must be a table of numbers, with a row for each sample.")
        X = np.asarray(self.points, np.float64)
        if not np.isfinite(X).all():
            raise ValueError("X contains NaN or infinity.")
        return X

    @cached_property
    def centre(self) -> Array:
        """A point among the rows. Subtracting it keeps an offset from costing digits."""
        return middle(self.X)

    @property
    def single(self) -> bool:
        """Whether a model may have worked in float32."""
        return bool(self.given.dtype.kind == "f" and self.given.dtype.itemsize <= 4)

    @property
    def y(self) -> Array:
        """The targets, with a column for each output."""
        if self._y is None:
            raise ValueError("This model can be verified only with the y that it was fitted on.")
        return self._per_row(unrounded(self._y), "y").reshape(self.n_rows, -1)

    @property
    def weights(self) -> Array:
        given = 1 if self._sample_weight is None else self._sample_weight
        given = np.full(self.n_rows, given) if np.ndim(given) == 0 else given
        return self._per_row(given, "sample_weight").astype(np.float64)

    def codes(self, classes: Any, output: int = 0) -> Array:
        """Return each label's index into a model's classes."""
        try:
            return class_indices(self.y[:, output], "y", np.asarray(classes), self.n_rows)
        except Malformed as fault:
            raise ValueError(f"The model was not fitted on these labels: {fault}.") from None

    def class_weights(self, model: Any, *, weighted: bool = True) -> Array:
        """The rule "balanced" balances the sample weights, or the counts if not `weighted`."""
        rule, classes = getattr(model, "class_weight", None), np.asarray(model.classes_)
        if not isinstance(rule, str):
            return np.array([(rule or {}).get(label, 1) for label in classes.tolist()], np.float64)
        totals = np.bincount(self.codes(classes), self.weights if weighted else None, len(classes))
        return np.where(totals > 0, totals.sum() / (np.count_nonzero(totals) * totals), 0)

    def have_weight(self, model: Any) -> Array:
        """Return which of a model's classes have a row that counts."""
        totals = np.bincount(self.codes(model.classes_), self.weights, len(model.classes_))
        return np.asarray(totals * self.class_weights(model) > 0)

    def require_size(self, fitted: int | None, axis: int = 0) -> None:
        """Refuse data that is evidently not the model's."""
        if fitted is not None and self.given.shape[axis : axis + 1] != (fitted,):
            raise ValueError(
                f"The model was fitted on {fitted:,} {('rows', 'columns')[axis]}, and X has shape "
                f"{self.given.shape}. Pass the data that it was fitted on."
            )

    def sample(self, size: int = _ASKED_ROWS) -> Array:
        """Return some row numbers, the same every time."""
        return np.sort(np.random.default_rng(0).permutation(self.n_rows)[:size])

    def ask(self, model: Any, method: str, queries: Array) -> Any:
        """Call one of the model's methods. Its failure is a finding."""
        if scipy.sparse.issparse(self.given):
            queries = scipy.sparse.csr_matrix(queries)
        try:
            return getattr(model, method)(queries)
        except Exception as error:
            raise Malformed(f"{method} raises {type(error).__name__}: {error}") from error

    def output(self, model: Any, method: str, rows: Array, width: int) -> Array:
        """Return what a method gives for some rows, which should be `width` numbers for each."""
        answer = self.ask(model, method, self.points[rows])
        return numbers(answer, f"{method}'s result", len(rows), width)

    def predicted(self, model: Any, rows: Array | slice, classes: Any) -> Array:
        """Return a classifier's predictions for some rows, as indices into the classes."""
        answer = self.ask(model, "predict", queries := self.points[rows])
        return class_indices(answer, "predict's result", np.asarray(classes), len(queries))

    def _per_row(self, values: Any, name: str) -> Array:
        array = np.asarray(values)
        if array.shape[:1] != (self.n_rows,):
            raise ValueError(f"X has {self.n_rows:,} rows, and {name} has shape {array.shape}.")
        return array


def _as_points(X: Any) -> Array:
    if not hasattr(X, "__len__") or len(X) == 0:
        raise ValueError("X must hold at least one row.")
    try:
        table = np.asarray(X)
        table = table.astype(np.float64) if table.dtype.kind == "O" else table
        if table.ndim == 2 and table.dtype.kind in "biuf":
            return table
    except (TypeError, ValueError):
        pass
    return np.fromiter(np.asarray(X) if hasattr(X, "shape") else X, object, len(X))


def middle(X: Array) -> Array:
    return np.asarray(np.median(X[:: -(-len(X) // 1000)], axis=0))


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    size = max(_BLOCK_VALUES // max(width, 1), 1)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def precision(value: Any) -> float:
    """Return the relative rounding of an attribute's own dtype."""
    return 2.0**-23 if np.asarray(value).dtype == np.float32 else EPSILON


def is_scikit_learns(model: Any) -> bool:
    return any(
        kind.__module__.startswith("sklearn.") and "fit" in vars(kind)
        for kind in type(model).__mro__
    )


def ran_out(model: Any) -> bool:
    """Return whether a fit ended at `max_iter`."""
    limit, n_iter = getattr(model, "max_iter", None), getattr(model, "n_iter_", None)
    return limit is not None and n_iter is not None and bool(np.max(n_iter) >= limit > 0)


def one_vs_rest(codes: Array, n_classes: int) -> Array:
    """Return the labels as -1 and 1, with a column for each binary problem."""
    return np.where(codes[:, None] == np.arange(n_classes == 2, n_classes), 1.0, -1.0)


def read_coefficients(model: Any, data: Data, n_outputs: int) -> tuple[Array, Array]:
    """Return `coef_` and `intercept_`, with a row and an entry for each output."""
    biases = model.intercept_ if np.ndim(model.intercept_) else [model.intercept_] * n_outputs
    weights = numbers(model.coef_, "coef_", n_outputs, data.X.shape[1])
    return weights, numbers(biases, "intercept_", n_outputs)


def linear_scores(X: Array, coef: Array, biases: Array) -> tuple[Array, Array]:
    """Return each row's scores, and the size of the terms that were added to give them."""
    centre = middle(X)
    scores, sizes = np.empty((2, len(X), len(coef)))
    for rows in blocks(*X.shape):
        scores[rows] = (X[rows] - centre) @ coef.T + (biases + coef @ centre)
        sizes[rows] = np.abs(X[rows]) @ np.abs(coef.T) + np.abs(biases)
    return scores, sizes


def with_intercept_column(model: Any, X: Array, coef: Array, biases: Array) -> tuple[Array, Array]:
    """Return liblinear's rows and parameters: its bias is the weight of a constant last column."""
    unit = model.intercept_scaling if model.fit_intercept else 1
    return np.c_[X, np.full(len(X), unit * model.fit_intercept)], np.c_[coef, biases / unit]


def by_class(scores: Array) -> Array:
    """A single column scores the second of two classes, against 0 for the first."""
    return np.pad(scores, [(0, 0), (int(scores.shape[1] == 1), 0)])


def predicts_the_best(
    model: Any, data: Data, rows: Array, scores: Array, error_bound: Any
) -> Finding:
    """Hold `predict` to the scores of some rows: one for each class, or for the second of two."""
    scores = by_class(scores) if len(model.classes_) > 1 else scores
    chosen = data.predicted(model, rows, model.classes_)
    rivals = scores[:, data.have_weight(model)]  # a class of no weight need never be predicted
    beaten = rivals.max(axis=1) - scores[np.arange(len(rows)), chosen] > error_bound
    return holds_for_all(PREDICT, beaten)


def predicts_linearly(model: Any, data: Data, coef: Array, biases: Array) -> Finding:
    rows = data.sample()
    scores, sizes = linear_scores(data.X[rows], coef, biases)
    error_bound = 64 * precision(model.coef_) * sizes.max(axis=1)
    return predicts_the_best(model, data, rows, scores, error_bound)


def outliers_hide_a_direction(rows: Array, centred: bool) -> bool:
    """Return whether columns that look dependent are not, once all rows have the same length."""
    rows -= middle(rows) * centred
    typical = middle(np.abs(rows))
    rows /= np.where(typical > 0, typical, np.abs(rows).max(axis=0).clip(1e-300))
    lengths = np.abs(rows).max(axis=1, keepdims=True)
    if not lengths.max() > 1e8:
        return False
    given, balanced = (
        np.linalg.matrix_rank(each / np.abs(each).max(axis=0).clip(1e-300), 1e-10)
        for each in (rows, rows / lengths.clip(1))
    )
    return bool(given < balanced)
