"""Linear discriminant analysis."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base import Classifier, Estimator, Transformer, fitting, rowwise
from cs233fast._base.linear import LinearMixin, OneVsRestMixin, SoftmaxMixin
from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.memory import require_memory
from cs233fast._core.parallel.blas import using_blas
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.lda.discriminants import Classes, discriminant_axes, ledoit_wolf
from cs233fast._kernels.linalg.factors import column_lengths, product
from cs233fast._kernels.linalg.far_rows import rotation_for
from cs233fast._kernels.linalg.moments import is_wide, project
from cs233fast._kernels.linalg.rotation import RotatedAxes, rotated_if_needed
from cs233fast._validation.caller import warn
from cs233fast._validation.matrix import as_parameters
from cs233fast._validation.parameters import (
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
    check_supported,
    checking_parameter,
)
from cs233fast._validation.reading import as_numbers
from cs233fast._validation.targets import as_classes
from cs233fast.exceptions import InvalidError

__all__ = ["LinearDiscriminantAnalysis"]


class LinearDiscriminantAnalysis(
    SoftmaxMixin, LinearMixin, OneVsRestMixin, Transformer, Classifier, Estimator
):
    """Fisher's discriminant axes, and the classifier for Gaussians that share one covariance.

    A singular covariance is ordinary input: a direction in which no class varies but their means
    do is kept, as a perfect one.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        The method is ours. As in scikit-learn, the last two weigh the class covariances by the
        `priors`, as `shrinkage` does; "svd" pools the rows.
    shrinkage : float or "auto", default=None
        The share, from 0 to 1, by which to move the covariance towards a multiple of the identity;
        or Ledoit and Wolf's choice for each class, in standard units.
    priors : array-like of shape (n_classes,), default=None
        None takes the classes' shares of the rows.
    n_components : int, default=None
        Axes for `transform`: at most, and by default, ``min(n_classes - 1, n_features)``.
    store_covariance : bool, default=False
        Keep `covariance_` even for "svd".
    tol : float, default=1e-4
        In standard units, the deviation below which a direction counts as having none.
    covariance_estimator : None
        Anything else is refused.
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.

    Attributes
    ----------
    scalings_ : ndarray of shape (n_features, n_axes)
        The axes, best first, each with unit variance within the classes.
    within_scatter_, between_scatter_ : ndarray of shape (n_features, n_features)
        Plain sums over the rows, whatever the priors and shrinkage. Together they are the total.
    coef_, intercept_, covariance_, explained_variance_ratio_, means_, priors_, xbar_
    classes_, n_features_in_
        As in scikit-learn's "svd" solver.
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import LinearDiscriminantAnalysis
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [10], [12]], list("aabb"))
    >>> model.transform([[0], [7]]).round(9).tolist(), model.predict([[7]]).tolist()
    ([[-6.0], [1.0]], ['b'])
    """

    _rotated: RotatedAxes | None = None  # only with far rows

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        *,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.verbose = verbose
        self.n_jobs = n_jobs

    @fitting
    @using_blas()
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the axes and the classifier."""
        pooled, n_threads = self._check_settings(), check_n_jobs(self.n_jobs)
        matrix = self._as_training(X, n_threads)
        labels, codes = as_classes(y, len(matrix))
        n_rows, n_features = matrix.shape
        n_components = self._count_components(min(len(labels) - 1, n_features))
        classes = Classes.of(matrix, codes, n_threads)
        priors = self._priors(classes.counts / n_rows)
        wide, rotated = is_wide(matrix, n_rows), None
        within, covariance, axes, variances, singular = self._analyse(classes, priors, pooled)
        centre, means = classes.about(priors)
        lengths = column_lengths(within) if wide and singular else np.abs(within.diagonal()) ** 0.5
        suspect = singular and not self.shrinkage
        if suspect and (rotation := rotation_for(matrix, n_threads, lengths)):
            turned = Classes.of(rotation.table(matrix), codes, n_threads)
            _, _, axes, variances, _ = self._analyse(turned, priors, pooled)
            centre, means = turned.about(priors)
            rotated = RotatedAxes.of(rotation, centre, axes.T)
            axes = rotated.axes.T
        coef, intercept = _coefficients(means @ axes, axes, centre, priors)
        if rotated is not None:
            (centre, given), coef = rotated.as_given(), rotated.rotation.undone(coef)
            axes, intercept = given.T, intercept - coef @ rotated.rotation.bulk.centre

        self._remember_columns(X, matrix)
        self.classes_, self.priors_, self.xbar_ = labels, priors, centre
        self.means_, self.scalings_ = classes.design.shifts + classes.offsets, axes
        self.explained_variance_ratio_ = variances[:n_components] / (variances.sum() or 1)
        self._n_features_out = len(self.explained_variance_ratio_)
        self._within, self._wide = within, wide
        self._between = np.sqrt(classes.counts)[:, None] * classes.about(classes.counts / n_rows)[1]
        self._forget("covariance_")
        if covariance is not None:
            self.covariance_ = covariance
        self.coef_, self.intercept_, self._rotated = coef, intercept, rotated
        return self

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Return each row's coordinates along the axes, about `xbar_`; float32 stays float32."""
        n_threads = check_n_jobs(self.n_jobs)
        rows = self._as_queries(X, n_threads, compact=False)
        centre = as_parameters(self.xbar_, "xbar_", (rows.shape[1],))
        shape = len(centre), np.atleast_2d(self.scalings_).shape[1]
        axes = as_parameters(self.scalings_, "scalings_", shape)
        table, centre, axes = rotated_if_needed(self._rotated, rows, centre, axes.T)
        axes = axes[: self._n_features_out].T
        with progress(len(rows), "projecting", "row", self.verbose) as advance:
            return project(table, centre, axes, rows.dtype, n_threads, advance)

    @property
    def within_scatter_(self) -> Floats:
        self._check_fitted()
        return _products(self._within) if self._wide else self._within

    @property
    def between_scatter_(self) -> Floats:
        self._check_fitted()
        return _products(self._between)

    def __sklearn_is_fitted__(self) -> bool:
        return "scalings_" in vars(self)  # coef_ alone is not enough for transform

    def _check_settings(self) -> bool:
        """Return whether the covariance is that of the pooled rows."""
        estimators = [lambda value: hasattr(value, "fit")]
        check_supported(self, "covariance_estimator", None, estimators, "Use shrinkage.")
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        if self.priors is not None:
            with checking_parameter():
                priors = as_numbers(self.priors, "priors")
            if not (np.isfinite(priors).all() and (priors >= 0).all() and priors.any()):
                raise InvalidError("priors must be non-negative and finite, and not all zero.")
        check_number("tol", self.tol, 0, 1)
        if isinstance(self.shrinkage, str):
            check_option("shrinkage", self.shrinkage, ("auto",))
        elif self.shrinkage is not None:
            check_number("shrinkage", self.shrinkage, 0, 1)
        solver = check_option("solver", self.solver, ("svd", "lsqr", "eigen"))
        return solver == "svd" and self.shrinkage is None

    def _count_components(self, most: int) -> int:
        if self.n_components is None:
            return most
        if self.n_components > most:
            raise InvalidError(
                f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}."
            )
        return int(self.n_components)

    def _priors(self, shares: Floats) -> Floats:
        if self.priors is None:
            return shares
        priors = as_parameters(self.priors, "priors", shares.shape)
        if abs(priors.sum() - 1) > 1e-5:
            warn("The priors do not sum to 1. Renormalizing.", UserWarning)
        return np.asarray(priors / priors.sum())

    def _analyse(
        self, classes: Classes, priors: Floats, pooled: bool
    ) -> tuple[Floats, Floats | None, Floats, Floats, bool]:
        """Return the scatter (wide: the residuals), any covariance, and `discriminant_axes`."""
        n_rows, n_threads = classes.design.n_rows, check_n_jobs(self.n_jobs)
        wide, covariance = is_wide(classes.design.X, n_rows), None
        with progress(n_rows, "LDA", "row", self.verbose) as advance:
            within = classes.residuals() if wide else classes.scatter(None, n_threads, advance)
        if self.store_covariance or not pooled:
            covariance = self._covariance(classes, priors, None if wide else within, n_threads)
        spread = within / (n_rows**0.5 if wide else n_rows) if pooled else np.asarray(covariance)
        n_free, means = n_rows - len(priors), classes.about(priors)[1]
        found = discriminant_axes(spread, wide and pooled, n_free, means, priors, self.tol)
        return within, covariance, *found

    def _covariance(
        self, classes: Classes, priors: Floats, within: Floats | None, n_threads: int
    ) -> Floats:
        require_memory(40 * classes.design.width**2, "The covariance", "Use fewer columns.")
        if isinstance(self.shrinkage, str):
            return ledoit_wolf(classes, priors, n_threads)
        if self.priors is None and within is not None:
            covariance = within / classes.design.n_rows
        else:
            covariance = classes.scatter(priors / classes.counts, n_threads)
        share, level = self.shrinkage or 0, covariance.diagonal().mean()
        return np.asarray((1 - share) * covariance + share * level * np.eye(len(covariance)))


def _coefficients(
    means: Floats, axes: Floats, centre: Floats, priors: Floats
) -> tuple[Floats, Floats]:
    """`means` are the classes' along the axes, where the covariance is the identity."""
    with np.errstate(divide="ignore"):  # a prior of 0 must lose to any finite score
        levels = np.maximum(np.log(priors), -1e300) - np.square(means).sum(axis=1) / 2
    coef = means @ axes.T
    if len(coef) == 2:
        coef, levels = np.diff(coef, axis=0), np.diff(levels)
    return coef, levels - coef @ centre


def _products(rows: Floats) -> Floats:
    require_memory(8 * rows.shape[1] ** 2, "The scatter matrix", "Use fewer columns.")
    return product(rows.T, rows)
