"""The linear perceptron."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base import Classifier, Estimator, estimator_class, fitting
from cs233fast._base.linear import LinearMixin, OneVsRestMixin, positive_classes, sign_weights
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.perceptron import penalised
from cs233fast._kernels.perceptron.epochs import Schedule
from cs233fast._kernels.perceptron.primal import Training, train
from cs233fast._kernels.perceptron.state import Problems, Rule
from cs233fast._validation.matrix import as_parameters
from cs233fast._validation.parameters import (
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
    check_positive,
    is_one_of,
)
from cs233fast._validation.reading import LARGEST_VALUE
from cs233fast._validation.targets import all_classes, as_classes, indices_among
from cs233fast._validation.weights import class_weights, weights_or_ones
from cs233fast.exceptions import InvalidError
from cs233fast.perceptron._base import check_schedule, summarise, warn_if_unconverged

_PENALTIES = "l1", "l2", "elasticnet"


@estimator_class
class Perceptron(LinearMixin, OneVsRestMixin, Classifier, Estimator):
    """Rosenblatt's perceptron, one class against the rest.

    From zero, a row with ``t * (w . x + b) <= 0`` adds ``t * x`` to w and t to b. Training stops
    at an epoch with no mistake, at a proof that the classes are not separable, or with a
    `ConvergenceWarning` at a cycle or `max_iter`.

    Parameters
    ----------
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs.
    tol : float, None or "auto", default="auto"
        "auto" is 1e-3 with a penalty or early stopping. Otherwise it seeks that proof, except
        with `shuffle=False`, `average` or `pocket`. None does neither.
    n_iter_no_change : int, default=5
        With a `tol`, also stop once the mean loss has failed to fall by that much for this many
        epochs. That can happen on separable data.
    shuffle : bool, default=True
        Visit the rows in a new order each epoch. All classes share the order.
    random_state : int or RandomState, default=0
    eta0 : float, default=1.0
        Multiplies each update, as the sample and class weights do.
    class_weight : dict or "balanced", default=None
    average : bool, default=False
        Predict with the mean of the weights held after each visit of `max_iter` epochs.
    pocket : bool, default=False
        Predict with the weights of least training error, among each epoch's last and
        longest-lived. An epoch then takes about three times as long.
    warm_start : bool, default=False
        Start `fit` from the weights that the last one ended with. An average or a pocket
        starts afresh.
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to share the classes; None means every core that this process may use.
    penalty : {None, "l2", "l1", "elasticnet"}, default=None
    alpha, l1_ratio : float, default=0.0001 and 0.15
        Each step then shrinks the weights by `eta0` times the gradient of `ElasticNet`'s penalty.
    early_stopping : bool, default=False
    validation_fraction : float, default=0.1
        Hold out that share of the rows, and apply `tol` to the accuracy on them. With this or a
        penalty, only `tol` and `max_iter` end training, and there is no average or pocket.

    Attributes
    ----------
    coef_ : ndarray of shape (n_problems, n_features)
        There is one binary problem for two classes, and otherwise one per class.
    intercept_ : ndarray of shape (n_problems,)
    n_mistakes_ : ndarray of shape (n_problems,)
    mistakes_per_epoch_ : list of n_problems ndarrays
    stop_reason_ : ndarray of shape (n_problems,)
        "converged", "cycle", "max_iter", "inseparable" or "tol".
    n_iter_ : int
        The most epochs that a problem ran.
    t_ : float
        One more than the rows visited.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import Perceptron
    >>> model = Perceptron(shuffle=False).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    >>> model.coef_.tolist(), model.intercept_.tolist(), model.n_mistakes_.tolist()
    ([[3.0, 2.0]], [-4.0], [18])
    """

    _: KW_ONLY
    penalty: str | None = None
    alpha: float = 0.0001
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | str | None = "auto"
    shuffle: bool = True
    verbose: bool | int = False
    eta0: float = 1.0
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    class_weight: Mapping[Any, float] | str | None = None
    warm_start: bool = False
    average: bool = False
    pocket: bool = False

    n_iter_: int = field(init=False)
    n_mistakes_: Array = field(init=False)
    # The state of training, for a model whose weights were set by hand.
    _last: Floats | None = field(default=None, init=False)
    _sums: Floats | float = field(default=0.0, init=False)
    _n_summed: Floats | float = field(default=0.0, init=False)

    @fitting
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train until it stops. Rows of weight zero are passed over."""
        rule, schedule = self._rule(), check_schedule(self)
        # A fixed order, an average and a pocket are defined by `max_iter`, and a penalty has a tol.
        is_plain = bool(self.shuffle) and not (rule.average or rule.pocket)
        schedule = schedule._replace(gives_up=is_plain and is_one_of(self.tol, "auto"))
        matrix = self._as_training(X, check_n_jobs(self.n_jobs))
        classes, codes = as_classes(y, len(matrix))
        start = _zero_weights(classes, matrix)
        if self._starts_warm(classes, matrix):
            start = self._last_weights()
        if coef_init is not None:
            start[:, :-1] = as_parameters(coef_init, "coef_init", start[:, :-1].shape)
        if intercept_init is not None:
            start[:, -1] = as_parameters(intercept_init, "intercept_init", (len(start),))
        problems = self._problems(matrix, classes, codes, sample_weight)
        training = self._train(matrix, problems, start, rule, schedule)
        if not (self._is_penalised() and math.isnan(rule.tol)):  # which has nothing to converge to
            warn_if_unconverged(training.records, self.max_iter)

        self._remember_columns(X, matrix)
        self._remember(classes, training, rule)
        self._remember_weightless(codes, problems.sample_weights)
        self.t_ = 1.0 + self.n_iter_ * len(matrix)
        return self

    @fitting
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one more epoch, on these rows. The first call must list all the `classes`.

        `n_mistakes_`, `t_` and an average carry on from earlier calls.
        """
        rule, schedule = self._rule(), check_schedule(self)._replace(max_iter=1)
        if rule.pocket or self.class_weight == "balanced":
            setting = "pocket=True" if rule.pocket else "class_weight='balanced'"
            raise InvalidError(f"{setting} needs all the rows at once, so partial_fit refuses it.")
        if self.early_stopping:
            raise InvalidError("early_stopping should be False with partial_fit")
        resumed, n_threads = self.__sklearn_is_fitted__(), check_n_jobs(self.n_jobs)
        known = all_classes(classes, self.classes_ if resumed else None)
        if resumed:
            matrix, start = self._as_more_training(X, n_threads), self._last_weights()
        else:
            matrix = self._as_training(X, n_threads)
            start = _zero_weights(known, matrix)
        present, indices = as_classes(y, len(matrix), least=1)
        codes = indices_among(known, present)[indices]
        problems = self._problems(matrix, known, codes, sample_weight)
        training = self._train(matrix, problems, start, rule, schedule)

        if resumed:
            sums, n_summed = training.sums + self._sums, training.n_summed + self._n_summed
            training = training._replace(sums=sums, n_summed=n_summed)
        else:
            self._remember_columns(X, matrix)
        earlier_mistakes, t = getattr(self, "n_mistakes_", 0), getattr(self, "t_", 1.0)
        self._remember(known, training, rule)
        self._forget("_weightless")  # a class may yet have rows in any batch
        self.n_mistakes_, self.t_ = self.n_mistakes_ + earlier_mistakes, t + len(matrix)
        return self

    def _rule(self) -> Rule:
        if self.penalty is not None:
            check_option("penalty", self.penalty, _PENALTIES)
        tol = (1e-3 if self._is_penalised() else None) if is_one_of(self.tol, "auto") else self.tol
        for name, most in (("alpha", math.inf), ("l1_ratio", 1), ("validation_fraction", 1)):
            check_number(name, getattr(self, name), 0, most)
        rule = Rule(
            check_positive("eta0", self.eta0, LARGEST_VALUE),
            self.fit_intercept,
            self.average,
            self.pocket,
            math.nan if tol is None else check_number("tol", tol, 0),
            check_integer("n_iter_no_change", self.n_iter_no_change, 1, 2**62),
        )
        if rule.average and rule.pocket:
            raise InvalidError("average and pocket each choose the final weights. Set only one.")
        if (rule.average or rule.pocket) and self._is_penalised():
            raise InvalidError("average and pocket take no penalty and no early_stopping.")
        return rule

    def _is_penalised(self) -> bool:
        return self.penalty is not None or bool(self.early_stopping)

    def _penalty(self, problems: Problems) -> penalised.Penalty:
        share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(str(self.penalty), 0.0)
        alpha, held_out = float(self.alpha) * (self.penalty is not None), np.empty(0, np.int64)
        if self.early_stopping:
            from sklearn.model_selection import StratifiedShuffleSplit  # slow to import

            splitter = StratifiedShuffleSplit(
                1, test_size=self.validation_fraction, random_state=self.random_state
            )
            try:
                held_out = np.sort(next(splitter.split(problems.codes, problems.codes))[1])
            except ValueError as error:
                raise ValueError(f"early_stopping cannot hold out any rows: {error}") from None
            if not problems.sample_weights[held_out].any():
                raise ValueError("The sample weights for validation set are all zero.")
        return penalised.Penalty(alpha * share, alpha * (1 - share), held_out)

    def _problems(self, matrix: Table, classes: Array, codes: Indices, weights: Any) -> Problems:
        weights = weights_or_ones(weights, len(matrix))
        self._require_memory(matrix, 16)
        by_class = sign_weights(class_weights(self.class_weight, classes, codes, weights))
        if not by_class.any():
            raise ValueError("class_weight leaves every row with a weight of zero.")
        return Problems(codes, weights, positive_classes(len(classes)), by_class)

    def _train(
        self, X: Table, problems: Problems, start: Floats, rule: Rule, schedule: Schedule
    ) -> Training:
        with progress(None, "perceptron", "epoch", self.verbose) as advance:
            rest = schedule, check_n_jobs(self.n_jobs), advance
            if self._is_penalised():
                return penalised.train(X, problems, start, rule, self._penalty(problems), *rest)
            return train(X, problems, start, rule, *rest)

    def _last_weights(self) -> Floats:
        """Return where training left off: `coef_`, unless that is an average or a pocket's."""
        weights = np.column_stack(self._coefficients())
        return weights if self._last is None else as_parameters(self._last, "coef_", weights.shape)

    def _remember(self, classes: Array, training: Training, rule: Rule) -> None:
        weights, counts = training.result, training.n_summed[:, np.newaxis]
        if rule.average:
            weights = np.divide(training.sums, counts, out=weights.copy(), where=counts > 0)
        self.classes_ = classes
        self.coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
        self._last = training.last if rule.average or rule.pocket else None
        self._sums = training.sums if rule.average else 0.0
        self._n_summed = training.n_summed if rule.average else 0.0
        epochs = summarise(training.records)
        self.mistakes_per_epoch_, self.n_mistakes_, self.stop_reason_, self.n_iter_ = epochs


def _zero_weights(classes: Array, matrix: Table) -> Floats:
    shape = len(positive_classes(len(classes))), matrix.shape[1] + 1
    require_memory(64 * math.prod(shape), "Each class's weights", "Use fewer classes or columns.")
    return np.zeros(shape)
