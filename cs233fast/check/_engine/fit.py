"""What `verify` gives to an algorithm's definition: a model, and the data that it was fitted on."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from cs233fast.check._engine.findings import Claim, Finding, Undecided
from cs233fast.check._engine.numerics import Array, middle
from cs233fast.check._engine.results import Malformed, class_indices, numbers, unrounded

PREDICT = Claim("predict follows from the fitted attributes")
_MOST_DENSE_VALUES = 1 << 27
_SAMPLE_ROWS = 500


class Fit:
    """Data that cannot be the model's raises ValueError. A faulty model raises `Malformed`."""

    def __init__(self, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> None:
        self.model, self._y, self._sample_weight = model, y, sample_weight
        # A tree's columns of categories are read as codes, and its methods are given the labels.
        categories = getattr(model, "categories_", None)
        self.categories: dict[int, list[Any]] = categories if isinstance(categories, dict) else {}
        X = _as_codes(X, self.categories) if self.categories else X
        if hasattr(model, "image_shape_") and np.ndim(X) > 2:
            X = np.reshape(X, (len(X), -1))
        self.given: Any = X.tocsr() if scipy.sparse.issparse(X) else _as_points(X)
        self.n_rows: int = self.given.shape[0]
        # Whether the model may have worked in float32.
        self.single: bool = self.given.dtype.kind == "f" and self.given.dtype.itemsize <= 4
        self.is_scikit_learns = any(
            kind.__module__.startswith("sklearn.") and "fit" in vars(kind)
            for kind in type(model).__mro__
        )

    def __str__(self) -> str:
        name = type(self.model).__name__
        if self.given.ndim == 1:
            return f"{name} on {self.n_rows:,} objects"
        return f"{name} on {self.n_rows:,} x {self.given.shape[1]:,} {self.given.dtype}"

    @cached_property
    def points(self) -> Array:
        """The rows in their own dtype, or the objects that only a kernel can read."""
        if not scipy.sparse.issparse(self.given):
            return np.asarray(self.given)
        if self.n_rows * self.given.shape[1] > _MOST_DENSE_VALUES:
            raise Undecided("the check needs a dense X, and this one is too large")
        return np.asarray(self.given.toarray())

    @cached_property
    def values(self) -> Array:
        """The rows in float64, which may have NaN."""
        if self.points.ndim != 2:
            raise ValueError("X must be a table of numbers, with a row for each sample.")
        return np.asarray(self.points, np.float64)

    @cached_property
    def X(self) -> Array:
        if not np.isfinite(self.values).all():
            raise ValueError("X contains NaN or infinity.")
        return self.values

    @cached_property
    def centre(self) -> Array:
        return middle(self.X)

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

    @cached_property
    def classes(self) -> Array:
        return np.asarray(self.model.classes_)

    @cached_property
    def codes(self) -> Array:
        """Each label's index into the model's classes."""
        return self.encode(self.classes)

    @cached_property
    def signs(self) -> Array:
        """The labels as -1 and 1, with a column for each one-vs-rest problem."""
        positives = np.arange(len(self.classes) == 2, len(self.classes))
        return np.where(self.codes[:, None] == positives, 1.0, -1.0)

    @cached_property
    def sample(self) -> Array:
        """The indices of the rows on which the model's methods are tried."""
        return self.some_rows(_SAMPLE_ROWS)

    @property
    def hit_max_iter(self) -> bool:
        limit, n_iter = (getattr(self.model, name, None) for name in ("max_iter", "n_iter_"))
        return limit is not None and n_iter is not None and bool(np.max(n_iter) >= limit > 0)

    def some_rows(self, count: int) -> Array:
        return np.sort(np.random.default_rng(0).permutation(self.n_rows)[:count])

    def encode(self, classes: Array, output: int = 0) -> Array:
        try:
            return class_indices(self.y[:, output], "y", classes, self.n_rows)
        except Malformed as fault:
            raise ValueError(f"The model was not fitted on these labels: {fault}.") from None

    def class_weights(self, *, by_count: bool = False) -> Array:
        """Return each row's. "balanced" balances the sample weights, or else the counts."""
        rule = getattr(self.model, "class_weight", None) or {}
        if isinstance(rule, str):
            totals = np.bincount(self.codes, None if by_count else self.weights)
            shares = np.where(totals > 0, totals.sum() / (np.count_nonzero(totals) * totals), 0)
        else:
            shares = np.array([rule.get(label, 1) for label in self.classes.tolist()], np.float64)
        return np.asarray(shares[self.codes])

    def require_size(self, fitted: int | None, axis: int = 0) -> None:
        """Refuse data that is evidently not the model's."""
        if fitted is not None and self.given.shape[axis : axis + 1] != (fitted,):
            raise ValueError(
                f"The model was fitted on {fitted:,} {('rows', 'columns')[axis]}, and X has shape "
                f"{self.given.shape}. Pass the data that it was fitted on."
            )

    def attribute(self, name: str, *shape: int | None) -> Array:
        """Read a fitted attribute, which should be finite numbers of this shape."""
        return numbers(getattr(self.model, name), name, *shape)

    def call(self, method: str, queries: Array | None = None, *, of: Any = None) -> Any:
        """Call a method of the model, or `of` a part of it. The default queries are the sample."""
        queries = self.points[self.sample] if queries is None else queries
        if scipy.sparse.issparse(self.given):
            queries = scipy.sparse.csr_matrix(queries)
        if self.categories:
            codes, queries = np.nan_to_num(queries, nan=-1), queries.astype(object)
            for j, labels in self.categories.items():
                queries[:, j] = np.array([*labels, None], object)[codes[:, j].astype(int)]
        try:
            return getattr(self.model if of is None else of, method)(queries)
        except Exception as error:
            raise Malformed(f"{method} raises {type(error).__name__}: {error}") from error

    def output(self, method: str, width: int) -> Array:
        """Return what a method gives for the sample, which should be `width` numbers a row."""
        return numbers(self.call(method), f"{method}'s result", len(self.sample), width)

    def predicted(self, classes: Array) -> Array:
        """Return the predictions for the sample, as indices into the classes."""
        return class_indices(self.call("predict"), "predict's result", classes, len(self.sample))

    def judge_predict(self, scores: Array, error_bound: Any) -> Finding:
        """`predict` must give the class of the highest score, for each row of the sample."""
        scores = by_class(scores) if len(self.classes) > 1 else scores
        chosen = scores[np.arange(len(scores)), self.predicted(self.classes)]
        totals = np.bincount(self.codes, self.weights * self.class_weights(), len(self.classes))
        best = scores[:, totals > 0].max(axis=1)  # a class of no weight need never be predicted
        return PREDICT.fails_for(best - chosen > error_bound)

    def _per_row(self, values: Any, name: str) -> Array:
        array = np.asarray(values)
        if array.shape[:1] != (self.n_rows,):
            raise ValueError(f"X has {self.n_rows:,} rows, and {name} has shape {array.shape}.")
        return array


def by_class(scores: Array) -> Array:
    """A single column scores the second of two classes, against 0 for the first."""
    return np.pad(scores, [(0, 0), (int(scores.shape[1] == 1), 0)])


def _as_codes(X: Any, categories: dict[int, list[Any]]) -> Array:
    is_pandas = hasattr(X, "iloc")
    cells = (
        X.to_numpy(object, True, np.nan)
        if is_pandas
        else np.array(X.rows() if hasattr(X, "rows") else X, object)
    )
    for j, labels in categories.items():
        index = {label: code for code, label in enumerate(labels)}
        cells[:, j] = [index.get(cell, np.nan) for cell in cells[:, j]]
    return np.asarray(cells, np.float64)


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
