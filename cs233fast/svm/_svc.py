"""The support vector classifier."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from cs233fast._base import Classifier, Estimator, fitting
from cs233fast._base.kernel import KernelMixin, Training
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.parallel.progress import progress, silent
from cs233fast._kernels.gram.formula import LINEAR
from cs233fast._kernels.svm.decomposition import Settings
from cs233fast._kernels.svm.one_vs_one import Calibration, InseparablePair, Machines, train
from cs233fast._kernels.svm.separation import common_point
from cs233fast._validation.caller import warn
from cs233fast._validation.kernels import check_cache_size
from cs233fast._validation.parameters import check_integer, check_positive
from cs233fast._validation.targets import as_classes
from cs233fast._validation.weights import class_weights, weighted_c, weights_or_ones
from cs233fast.exceptions import NotSeparableError, UnsupportedError
from cs233fast.svm._one_vs_one import OneVsOneMixin


class SVC(OneVsOneMixin, KernelMixin, Classifier, Estimator):
    """The support vector machine, with a soft or hard margin, one class against another.

    Parameters
    ----------
    C : float, default=1.0
        The price of a unit of margin violation. ``math.inf`` allows none: the hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable maps two sets of rows to their block of the Gram matrix.
    degree : int, default=3
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())``, and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        See `pairwise_kernels` for the formulas.
    shrinking : bool, default=True
        Accepted as in scikit-learn. The solver shrinks when that pays.
    probability : bool, default=False
        Fit Platt's sigmoids on five folds, for `predict_proba`. That takes five more fits.
    tol : float, default=1e-3
        The largest `optimality_gap_` to stop at. Stopping above it gives a `ConvergenceWarning`.
    cache_size : float, default=200
        Megabytes for kernel rows, among all the threads.
    class_weight : dict or "balanced", default=None
        Multiplies C, as `sample_weight` does.
    verbose : bool, default=False
        Show progress bars.
    max_iter : int, default=-1
        The most steps for a pair of classes; -1 leaves that to the solver.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A score per class, or per pair of classes.
    break_ties : bool, default=False
        Give a tied vote to the class with the highest "ovr" score, instead of the first.
    random_state : int or RandomState, default=None
        Draws the folds for `probability`, and nothing else.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in scikit-learn. `coef_` exists for the linear kernel, which predicts from it.
    margin_ : ndarray of shape (n_pairs,)
        ``1 / |w|`` in the kernel's feature space, for each pair of classes.
    optimality_gap_ : ndarray of shape (n_pairs,)
        The worst violation of the optimality conditions, in units of the score.
    n_iter_ : ndarray of shape (n_pairs,)
    classes_, class_weight_, fit_status_, shape_fit_, probA_, probB_, n_features_in_
        As in scikit-learn.
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> import math
    >>> from cs233fast import SVC
    >>> model = SVC(kernel="linear", C=math.inf).fit([[0], [1], [5], [9]], [0, 0, 1, 1])
    >>> model.support_.tolist(), model.margin_.tolist(), model.predict([[3.1]]).tolist()
    ([1, 2], [2.0], [1])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a machine for each pair of classes. Rows of weight zero are left out.

        Raises
        ------
        NotSeparableError
            If C is infinite and two classes overlap. It carries the proof.
        ValueError
            If far rows put the optimum beyond float64.
        """
        settings, C = self._settings(), check_positive("C", self.C)
        training = self._read_training(X, sample_weight)
        classes, codes = as_classes(y, len(training.gram.rows))
        by_class = class_weights(self.class_weight, classes, codes, training.weights)
        bounds = weighted_c(C, training.weights, len(codes), by_class[codes])
        for label in classes[np.bincount(codes, bounds > 0) == 0][:1].tolist():
            raise ValueError(f"Every row of class {label!r} has a weight of zero. Drop the class.")
        machines = self._train(training, classes, codes, bounds, settings)
        gaps = np.array([solution.gap for solution in machines.solutions])
        self._warn_about(gaps, machines)

        self._remember_support(X, training, machines.support)
        self._remember_machines(classes, codes, machines)
        self.class_weight_, self.shape_fit_ = by_class, training.gram.points.shape
        self.optimality_gap_, self.fit_status_ = gaps, int(gaps.max() > self.tol)
        self.margin_ = np.array([solution.margin for solution in machines.solutions])
        self.n_iter_ = np.array([solution.n_iter for solution in machines.solutions])
        return self

    def _settings(self) -> Settings:
        self._check_voting()
        self._wants_probabilities()
        max_iter = check_integer("max_iter", self.max_iter, -1)
        if max_iter == 0:
            raise UnsupportedError("max_iter must be at least 1, or -1 for no limit.")
        tol, cache_bytes = check_positive("tol", self.tol, 1.9), check_cache_size(self.cache_size)
        return Settings(tol, None if max_iter == -1 else max_iter, cache_bytes)

    def _train(
        self, training: Training, classes: Array, codes: Indices, bounds: Floats, settings: Settings
    ) -> Machines:
        calibration = None
        if self._wants_probabilities():
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
            calibration = Calibration(seed, weights_or_ones(training.weights, len(codes)))
        settings, gram = settings._replace(n_threads=training.n_threads), training.gram
        n_pairs = len(classes) * (len(classes) - 1) // 2
        try:
            if n_pairs == 1:  # a bar of one pair would never move
                with progress(None, "SVM", "step", self.verbose) as advance:
                    settings = settings._replace(count_steps=advance)
                    return train(gram, codes, bounds, settings, calibration, silent)
            with progress(n_pairs, "SVM", "pair", self.verbose) as advance:
                return train(gram, codes, bounds, settings, calibration, advance)
        except InseparablePair as proof:
            linear = training.formula is not None and training.formula.kind == LINEAR
            point = common_point(gram.points, proof.weights) if linear else None
            raise NotSeparableError(proof.weights, classes[list(proof.classes)], point) from None

    def _warn_about(self, gaps: Floats, machines: Machines) -> None:
        worst = int(gaps.argmax())
        if gaps[worst] > self.tol:
            limited = machines.solutions[worst].n_iter >= self.max_iter > 0
            advice = "Raise max_iter" if limited else "Rescale X, lower C or raise tol"
            warn(
                f"The SVM stopped short of the optimum on {np.count_nonzero(gaps > self.tol)} of "
                f"{len(gaps)} pair(s) of classes: the gap is {gaps[worst]:.3g}, and tol is "
                f"{self.tol:g}. {advice}.",
                ConvergenceWarning,
            )
