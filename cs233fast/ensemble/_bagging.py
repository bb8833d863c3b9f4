"""What the forests share: growing their trees on samples of the rows, and averaging them."""

from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state

from cs233fast._base import fitting, rowwise
from cs233fast._base.dispatch import in_memory, replicated
from cs233fast._base.mixins import accuracy, csr_result
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import Advance, progress
from cs233fast._kernels.tree.forest import Sampler, grow_forest, out_of_bag
from cs233fast._kernels.tree.prediction import Predictor
from cs233fast._kernels.tree.stored import Stored
from cs233fast._validation.caller import warn
from cs233fast._validation.features import Categories, as_features, categories_in
from cs233fast._validation.parameters import (
    check_flag,
    check_integer,
    check_n_jobs,
    check_positive,
    is_one_of,
)
from cs233fast._validation.targets import side_by_side
from cs233fast.exceptions import InvalidError
from cs233fast.tree._mixins import TreesMixin
from cs233fast.tree._training import Training, check_settings, read_training
from cs233fast.tree._trees import checked_tree

_TREE_BYTES = 3000  # of the least tree, with its estimator
_NOT_A_TREES = ("class_weight", "random_state", "verbose")


class Forest(TreesMixin):
    n_estimators: int
    bootstrap: bool
    oob_score: Any
    random_state: Any
    warm_start: bool
    max_samples: Any
    estimators_: list[Any]
    _sampler: tuple[Any, ...]
    _packed: list[Any]
    _tree_class: ClassVar[Any]
    _per_row_attributes = ("oob_decision_function_", "oob_prediction_", "_sampler")

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees. With `bootstrap`, a row's weight is its chance of being drawn."""
        template, earlier = self._check_parameters()
        n_threads, rule = check_n_jobs(self.n_jobs), vars(self).get("class_weight")
        categories = categories_in(X, self.categories_ if earlier else None)
        rows = replicated(X, partial(as_features, categories=categories), n_threads)
        balances = self.bootstrap and is_one_of(rule, "balanced_subsample")
        given = in_memory(y), in_memory(sample_weight), None if balances else rule
        training = read_training(template, rows.table.shape, categories, *given, in_ensemble=True)
        if earlier:
            self._check_more_training(X, rows.table, training)
        weights = training.weights(training.sample_weight)
        sampler = Sampler(len(rows.table), self._n_draws(len(rows.table), weights), weights)
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)
        if not (seeds := seeds[len(earlier) :].tolist()):
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        with progress(len(seeds), "growing", "tree", self.verbose) as advance:
            trees = rows.share_out(partial(_grow, training, sampler, balances), seeds, advance)

        self._remember_columns(X, rows.table)
        self._remember_outputs(training)
        self.estimator_, self._sampler, self._packed = template, tuple(sampler), [None]
        self.estimators_ = [*earlier, *_members(template, training, seeds, trees)]
        if seeds or not self.oob_score:
            self._forget("oob_score_", "oob_decision_function_", "oob_prediction_")
        if self.oob_score and "oob_score_" not in vars(self):
            pairs = [(each.random_state, each.tree_._stored) for each in self.estimators_]
            with progress(len(pairs), "scoring", "tree", self.verbose) as advance:
                (means,) = rows.share_out(partial(_out_of_bag, sampler), [pairs], advance)
            self._remember_out_of_bag(training, means)
        return self

    def _check_parameters(self) -> tuple[Any, list[Any]]:
        """Return a tree with the forest's parameters, and the trees to keep."""
        n_trees, template = check_integer("n_estimators", self.n_estimators, 1), self._tree_class()
        require_memory(n_trees * _TREE_BYTES, "The trees", "Lower n_estimators.")
        for name in self.estimator_params:
            setattr(template, name, getattr(self, name))
        check_settings(template)
        if not callable(self.oob_score):
            check_flag("oob_score", self.oob_score)
        if isinstance(self.max_samples, Integral):
            check_integer("max_samples", self.max_samples, 1)
        elif self.max_samples is not None:
            check_positive("max_samples", self.max_samples, 1e150)
        if not self.bootstrap and self.max_samples is not None:
            raise InvalidError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise InvalidError("Out of bag estimation only available if bootstrap=True.")
        earlier = vars(self).get("estimators_", []) if self.warm_start else []
        if n_trees < len(earlier):
            raise InvalidError(
                f"n_estimators={n_trees} must be larger or equal to len(estimators_)="
                f"{len(earlier)} when warm_start==True."
            )
        return template, earlier

    def _check_more_training(self, X: Any, table: Table, training: Training) -> None:
        self._with_known_columns(X, lambda **_: table)
        classes = vars(self).get("classes_", [])
        classes = classes if isinstance(classes, list) else [classes]
        if training.y.shape[1] != self.n_outputs_ or not all(
            map(np.array_equal, classes, training.classes)
        ):
            raise ValueError(
                "With warm_start, y must have the outputs and classes that it had before."
            )
        if self.oob_score and len(table) != self._sampler[0]:
            raise ValueError(
                "With warm_start and oob_score, X must have the rows that it had before."
            )

    def _n_draws(self, n_rows: int, weights: Floats | None) -> int:
        if self.max_samples is None:
            return (n_rows if weights is None else int(np.count_nonzero(weights))) * self.bootstrap
        if isinstance(self.max_samples, Integral):
            return int(self.max_samples)
        total = n_rows if weights is None else weights.sum()
        if (n_draws := max(int(self.max_samples * total), 1)) < max(10, n_rows ** (1 / 3)):
            what = "number of samples" if weights is None else "total sum of sample weights"
            warn(
                f"Using the fractional value max_samples={self.max_samples!r} when the {what} is "
                f"{total} results in a low number ({n_draws}) of bootstrap samples. Give a count."
            )
        return n_draws

    def _remember_out_of_bag(self, training: Training, means: Floats) -> None:
        if not (is_known := ~np.isnan(means[:, 0])).all():
            warn(
                f"Some inputs do not have OOB scores: {np.count_nonzero(~is_known)} rows were "
                "drawn for every tree. They are NaN, and left out of oob_score_. Use more trees."
            )
        weights = np.ones(len(means)) if training.sample_weight is None else training.sample_weight
        counted = is_known & (weights > 0)
        if training.classes:
            self.oob_decision_function_ = _by_class_and_output(means, training)
            columns = [*map(np.take, training.classes, training.y[counted].T)]
            y = side_by_side(columns) if len(columns) > 1 else columns[0]
            predicted, score = self._labels(means[counted]), accuracy
        else:
            outputs = slice(None) if self.n_outputs_ > 1 else 0
            self.oob_prediction_, y = means[:, outputs], training.y[counted, outputs]
            predicted, score = means[counted, outputs], r2_score
        if not counted.any():
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            self.oob_score_ = self.oob_score(y, predicted)
        else:
            self.oob_score_ = float(score(y, predicted, sample_weight=weights[counted]))

    def _predictor(self) -> Predictor:
        """The trees are packed once, and again only if the list of them has been edited."""
        trees, packed = [each.tree_ for each in self.estimators_], self._packed[0]
        if packed is None or packed[0] != (trees, self.n_features_in_):
            stored = [checked_tree(tree, self.n_features_in_)._stored for tree in trees]
            if len({(each.n_classes.tobytes(), bool(len(each.codes))) for each in stored}) != 1:
                raise ValueError(
                    "estimators_ must hold trees, all with the same outputs and classes."
                )
            if not all(_is_prefix(each.categories_, self.categories_) for each in self.estimators_):
                raise ValueError("estimators_ must hold trees with the forest's categories_.")
            self._packed[0] = packed = (trees, self.n_features_in_), Predictor(stored)
        predictor: Predictor = packed[1]
        return predictor

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "_packed": [None]} if "_packed" in state else state

    @property
    def estimator(self) -> Any:
        """A tree of the kind that the forest grows, with default parameters."""
        return self._tree_class()

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The forest's parameters that its trees share."""
        return tuple(sorted((vars(self.estimator).keys() & vars(self).keys()) - set(_NOT_A_TREES)))

    @property
    def estimators_samples_(self) -> list[Array]:
        self._check_fitted()
        return [
            Sampler(*self._sampler).draw(each.random_state).astype(np.int32)
            for each in self.estimators_
        ]

    @property
    def feature_importances_(self) -> Floats:
        self._check_fitted()
        totals = np.sum([each.feature_importances_ for each in self.estimators_], axis=0)
        return np.asarray(totals / (totals.sum() or 1))

    @rowwise
    def apply(self, X: ArrayLike) -> Indices:
        """Return the node number of each row's leaf, with a column for each tree."""
        return self._leaves(X)

    def decision_path(self, X: ArrayLike) -> tuple[Any, Indices]:
        """Return the trees' `decision_path` matrices side by side, and where each starts."""
        self._check_fitted()
        pairs = zip(self.estimators_, self._leaves(X).T, strict=True)
        paths = [each.tree_._paths_to(leaves) for each, leaves in pairs]
        starts = np.cumsum([0, *(path.shape[1] for path in paths)])
        return csr_result(scipy.sparse.hstack(paths, "csr")), starts


def _is_prefix(some: Categories, whole: Categories) -> bool:
    """A warm start may have added categories since a tree was grown."""
    return some.keys() == whole.keys() and all(some[j] == whole[j][: len(some[j])] for j in some)


def _grow(
    training: Training,
    sampler: Sampler,
    balances: bool,
    X: Table,
    seeds: list[int],
    n_threads: int,
    advance: Advance,
) -> list[Stored]:
    return grow_forest(training.builder(X, n_threads), sampler, balances, seeds, n_threads, advance)


def _out_of_bag(
    sampler: Sampler, X: Table, forests: list[Any], n_threads: int, advance: Advance
) -> list[Floats]:
    return [out_of_bag(X, sampler, trees, n_threads, advance) for trees in forests]


def _members(template: Any, training: Training, seeds: list[int], trees: list[Stored]) -> list[Any]:
    """As in scikit-learn, a forest's trees predict indices into its classes."""
    training = training._replace(
        classes=[np.arange(len(each), dtype=float) for each in training.classes]
    )
    return [
        template._copy_with(random_state=seed)._remember_tree(training, tree)
        for seed, tree in zip(seeds, trees, strict=True)
    ]


def _by_class_and_output(means: Floats, training: Training) -> Floats:
    if len(sizes := [*map(len, training.classes)]) == 1:
        return means
    padded = np.zeros((len(means), len(sizes), max(sizes)))
    padded[:, np.arange(max(sizes)) < np.array(sizes)[:, np.newaxis]] = means
    return padded.transpose(0, 2, 1)
