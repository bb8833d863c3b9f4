"""What estimators with a kernel share: reading their points, and keeping the support among them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from cs233fast._base.estimator import Mixin
from cs233fast._base.mixins import csr_result
from cs233fast._core.data.arrays import Array, Floats, Indices, converted
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.sparse import table_of
from cs233fast._core.data.tables import Dense
from cs233fast._kernels.gram.formula import Formula
from cs233fast._kernels.gram.general import formula_gram
from cs233fast._kernels.gram.matrix import FunctionGram, Gram
from cs233fast._validation.kernels import (
    KINDS,
    as_arguments,
    as_objects,
    check_formula,
    checked_blocks,
    checked_pairs,
    is_table,
    resolve_gamma,
)
from cs233fast._validation.matrix import as_indices, as_matrix
from cs233fast._validation.ownership import owned_object
from cs233fast._validation.parameters import check_n_jobs, check_option
from cs233fast._validation.tables import as_sparse, as_table
from cs233fast._validation.weights import as_sample_weight
from cs233fast.exceptions import InvalidError

_CALLABLE_BATCH = 8  # rows that a function on blocks computes in little more time than one


class Training(NamedTuple):
    """The training points, and how to compare them."""

    gram: Gram
    route: str  # "formula", "precomputed", "blocks" or "pairs"
    n_threads: int
    weights: Floats | None


class KernelMixin(Mixin):
    def _block_kernel(self) -> Any:
        return self.kernel

    @property
    def _gamma(self) -> float:
        """Private in scikit-learn, but scripts read it to learn what "scale" came to."""
        return Formula(*self._formula).gamma if self._formula else 0.0

    def __sklearn_is_fitted__(self) -> bool:
        return "support_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        by_pairs = vars(self).get("pair_kernel") is not None
        tags.input_tags.pairwise = self.kernel == "precomputed" and not by_pairs
        return tags

    def _read_training(self, X: Any, sample_weight: Any = None) -> Training:
        route, formula = self._choose_route(), None
        n_threads = self._count_threads(route)
        if route == "formula":
            gamma = resolve_gamma(self.gamma, None, None)
            formula = check_formula(str(self.kernel), gamma, self.degree, self.coef0)
        if route == "pairs" or (route == "blocks" and not is_table(X)):
            points = as_objects(X)
        elif route == "blocks":
            points = as_arguments(X)
        else:
            points = as_table(X, "X", n_threads, compact=True, sparse=True).stored()
        if route == "precomputed" and points.shape[0] != points.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, got {points.shape}.")
        weights = as_sample_weight(sample_weight, points.shape[0])
        if formula is not None:
            # The rows are centred, packed and kept, and each thread does as much for a block.
            table = table_of(points)
            block_size = min(len(table), 192) * table.row_length
            self._require_memory(table, 160, 24 * (points.size + n_threads * block_size))
            if self.kernel != "linear" and (self.gamma is not None or self.kernel != "chi2"):
                formula = formula._replace(gamma=float(resolve_gamma(self.gamma, points, weights)))
        gram = self._gram(route, formula, points).only_for(points, n_threads)
        return Training(gram, route, n_threads, weights)

    def _remember_support(self, X: Any, training: Training, support: Indices) -> None:
        """Record the kernel and the points kept."""
        points = training.gram.points
        if points.dtype == object:
            self._forget("n_features_in_", "feature_names_in_")
        else:
            self._remember_columns(X, table_of(points) if issparse(points) else Dense(points))
        self._route = training.route
        self._formula: tuple[Any, ...] = tuple(training.gram.formula or ())
        self.support_ = support
        if training.route == "precomputed":
            self.support_vectors_: Any = np.empty((0, 0))
        elif issparse(points):
            self.support_vectors_ = csr_result(points[support])
        elif points.dtype == object:
            self.support_vectors_ = np.fromiter(map(owned_object, points[support]), object)
        else:
            dtype = np.float64 if training.route == "formula" else points.dtype
            self.support_vectors_ = converted(points, dtype, support)

    def _read_queries(self, X: Any) -> tuple[Gram, Any, int]:
        """Return the support, the points to compare with it, and the threads to use."""
        n_threads, points = self._count_threads(self._route), self._support_points()
        if points.dtype == object or (self._route == "blocks" and not is_table(X)):
            queries = as_objects(X)
        elif self._route == "blocks":
            queries = self._with_known_columns(X, partial(as_arguments, X))
        else:
            queries = self._query_rows(X, n_threads)
        if self._route == "formula":  # compiled code trusts its shape
            if points.shape[0] and not issparse(points):
                points = as_matrix(points, "support_vectors_")
            if points.shape[1] != queries.shape[1]:
                raise ValueError(f"support_vectors_ must have {queries.shape[1]} columns.")
            require_memory(16 * points.size, "Copies of the support vectors", "Fit fewer rows.")
        if self._route == "precomputed":
            support = as_indices(self.support_, "support_", queries.shape[1])
            return Gram(points, support), queries, n_threads
        formula = Formula(*self._formula) if self._formula else None
        return (
            self._gram(self._route, formula, points).only_for(queries, n_threads),
            queries,
            n_threads,
        )

    def _query_rows(self, X: Any, n_threads: int) -> Any:
        if issparse(X):
            return self._as_query_table(X, n_threads).stored()
        return self._as_queries(X, n_threads)

    def _support_points(self) -> Any:
        points: Any = self.support_vectors_
        if not issparse(points):
            return np.asarray(points)
        return (
            as_sparse(points, "support_vectors_").stored()
            if points.shape[0]
            else np.empty(points.shape)
        )

    def _choose_route(self) -> str:
        if (function := vars(self).get("pair_kernel")) is not None:
            if not callable(function):
                raise InvalidError(f"pair_kernel must be a function, got {function!r}.")
            return "pairs"
        if callable(self.kernel):
            return "blocks"
        name = check_option("kernel", self.kernel, (*KINDS, "precomputed"))
        return name if name == "precomputed" else "formula"

    def _count_threads(self, route: str) -> int:
        """The caller's function may not be safe on several threads."""
        n_threads = check_n_jobs(self.n_jobs)
        return 1 if route in ("blocks", "pairs") else n_threads

    def _gram(self, route: str, formula: Formula | None, points: Array) -> Gram:
        function: Any = vars(self).get("pair_kernel") if route == "pairs" else self._block_kernel()
        if formula is not None:
            return formula_gram(points, formula) if points.shape[0] else Gram(points)
        if route == "precomputed":
            return Gram(points)
        if not callable(function):
            name = "pair_kernel" if route == "pairs" else "kernel"
            raise ValueError(f"This model was fitted with a function for {name}, and needs it.")
        if route == "pairs":
            return FunctionGram(points, checked_pairs(function), 1)
        return FunctionGram(points, checked_blocks(function), _CALLABLE_BATCH)
