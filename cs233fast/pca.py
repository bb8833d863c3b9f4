"""Principal component analysis."""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base import Estimator, Transformer, fitting, rowwise
from cs233fast._core.data.arrays import Array, Floats
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.samples import sample_median
from cs233fast._core.parallel.blas import using_blas
from cs233fast._core.parallel.progress import progress, silent
from cs233fast._kernels.linalg.factors import product
from cs233fast._kernels.linalg.far_rows import refuse_far_batch, rotation_for
from cs233fast._kernels.linalg.moments import blocked_qr, merge_qr, project
from cs233fast._kernels.linalg.rotation import RotatedAxes, rotated_if_needed
from cs233fast._kernels.linear.design import Design
from cs233fast._kernels.pca.components import (
    Spectrum,
    Wanted,
    factor_of_gram,
    from_qr,
    has_tiny_variance,
    principal_axes,
)
from cs233fast._validation.matrix import as_matrix, as_parameters
from cs233fast._validation.parameters import (
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
    is_one_of,
)
from cs233fast.exceptions import InvalidError, UnsupportedError

__all__ = ["PCA"]

_SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")
_NORMALIZERS = ("auto", "QR", "LU", "none")


class PCA(Transformer, Estimator):
    """The axes along which the rows vary most. Offsets and small variances do it no harm.

    Parameters
    ----------
    n_components : int or float, default=None
        A number of components, or a share between 0 and 1: the fewest that explain more than that
        much of the variance. None keeps ``min(n_samples, n_features)``.
    whiten : bool, default=False
        Give each output a variance of 1, or leave it 0 if the component has none.
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted as in scikit-learn. X is never modified, and the method is ours and not random.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, each with its largest entry positive.
    explained_variance_ : ndarray of shape (n_components,)
        With ``n_samples - 1`` for the divisor.
    explained_variance_ratio_, singular_values_, mean_, noise_variance_
    n_components_, n_samples_, n_features_in_
        As in scikit-learn.
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import PCA
    >>> model = PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.components_.round(9).tolist(), model.explained_variance_.round(9).tolist()
    ([[0.6, 0.8]], [25.0])
    """

    _rotated: RotatedAxes | None = None  # only with far rows

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @fitting
    @using_blas()
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the components of these rows alone."""
        asked, n_threads = self._check_settings(), check_n_jobs(self.n_jobs)
        matrix = self._as_training(X, n_threads, compact=False)
        wanted = _wanted(asked, min(matrix.shape), "min(n_samples, n_features)")
        with progress(None, "PCA", "row", self.verbose) as advance:
            shift, spectrum, moments, upper = principal_axes(matrix, wanted, n_threads, advance)
            rotated, tiny = None, moments is None and has_tiny_variance(spectrum, len(matrix))
            if tiny and (rotation := rotation_for(matrix, n_threads)):
                shift, spectrum, *_ = principal_axes(
                    rotation.table(matrix), wanted, n_threads, advance
                )
                rotated = RotatedAxes.of(rotation, shift + spectrum.offset, spectrum.axes)
                shift, axes = rotated.as_given()
                spectrum = spectrum._replace(offset=np.zeros(len(shift)), axes=axes)

        self._remember_columns(X, matrix)
        self._remember(shift, spectrum, len(matrix))
        self._moments, self._triangle, self._rotated = moments, upper, rotated
        return self

    @fitting
    @using_blas()
    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add these rows to those seen so far. The result is that of one `fit` on them all.

        Until there are `n_components` rows, there are as many components as rows.
        """
        asked, n_threads = self._check_settings(), check_n_jobs(self.n_jobs)
        if resumed := self.__sklearn_is_fitted__():
            matrix = self._as_more_training(X, n_threads)
            shift = as_parameters(self._shift, "mean_", matrix.shape[1:])
            earlier = self._earlier_rows()
            n_rows = self.n_samples_ + len(matrix)
        else:
            matrix = self._as_training(X, n_threads)
            shift, earlier, n_rows = sample_median(matrix), None, len(matrix)
        wanted = _wanted(asked, matrix.shape[1], "n_features")
        with progress(len(matrix), "PCA", "row", self.verbose) as advance:
            upper = blocked_qr(Design(matrix, shift[np.newaxis]), n_threads, advance=advance)
        upper = upper if earlier is None else merge_qr(earlier, upper)
        spectrum = from_qr(upper, wanted, n_rows)
        if has_tiny_variance(spectrum, n_rows):
            refuse_far_batch(matrix, earlier, shift, n_threads)

        if not resumed:
            self._remember_columns(X, matrix)
        self._remember(shift, spectrum, n_rows)
        self._moments, self._triangle = None, upper
        return self

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Return each row's coordinates along the components; float32 stays float32."""
        n_threads = check_n_jobs(self.n_jobs)
        queries = self._as_queries(X, n_threads, compact=False)
        rows, mean, components = rotated_if_needed(self._rotated, queries, *self._model())
        deviations = self._deviations()
        axes = components.T / np.where(deviations > 0, deviations, math.inf)
        with progress(len(rows), "projecting", "row", self.verbose) as advance:
            return project(rows, mean, axes, queries.dtype, n_threads, advance)

    @rowwise
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return the rows that have these coordinates, and none along the other axes."""
        (mean, components), n_threads = self._model(), check_n_jobs(self.n_jobs)
        coordinates = as_matrix(X, "X", n_threads)
        if coordinates.shape[1] != len(components):
            raise ValueError(
                f"X has {coordinates.shape[1]} columns, but there are {len(components)} components."
            )
        axes, origin = self._deviations()[:, np.newaxis] * components, np.zeros(len(components))
        return project(coordinates, origin, axes, coordinates.dtype, n_threads, silent, mean)

    def get_covariance(self) -> Floats:
        """Return the model's covariance: `noise_variance_` along every axis that was not kept."""
        self._check_fitted()
        return self._matrix_with(*self._variances())

    def get_precision(self) -> Floats:
        """Return the inverse of `get_covariance`."""
        variances, noise = self._positive_variances()
        return self._matrix_with(1 / variances, 1 / noise)

    @rowwise
    def score_samples(self, X: ArrayLike) -> Floats:
        """Return each row's log-likelihood under a Gaussian with `get_covariance`."""
        variances, noise = self._positive_variances()
        queries = self._as_queries(X, check_n_jobs(self.n_jobs))
        rows, mean, components = rotated_if_needed(self._rotated, queries, *self._model())
        require_memory(16 * (rows.size + len(rows) * (len(components) + 1)), "The rows' residuals")
        rows = rows[:] - mean
        coordinates = product(rows, components.T)
        rows -= product(coordinates, components)
        squares = product(np.square(coordinates), 1 / variances)
        squares += np.einsum("ij,ij->i", rows, rows) / noise
        n_others = len(mean) - len(variances)
        log_volume = np.log(variances).sum() + (n_others * math.log(noise) if n_others else 0)
        return np.asarray(-(squares + log_volume + len(mean) * math.log(2 * math.pi)) / 2)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _check_settings(self) -> Wanted | None:
        """Return `n_components`."""
        check_option("svd_solver", self.svd_solver, _SOLVERS)
        check_number("tol", self.tol, 0)
        check_integer("n_oversamples", self.n_oversamples, 1)
        check_option("power_iteration_normalizer", self.power_iteration_normalizer, _NORMALIZERS)
        if not is_one_of(self.iterated_power, "auto"):
            check_integer("iterated_power", self.iterated_power, 0)
        asked: Any = self.n_components
        if asked is None:
            return None
        if isinstance(asked, str):
            kind = UnsupportedError if asked == "mle" else InvalidError
            raise kind(f"n_components={asked!r} is not supported. Give a number or a share.")
        if isinstance(asked, Integral):
            return check_integer("n_components", asked, 1, others=[0])
        if not 0 < check_number("n_components", asked, 0) < 1:
            raise InvalidError(f"A share for n_components must lie between 0 and 1, got {asked}.")
        return float(asked)

    def _remember(self, shift: Floats, spectrum: Spectrum, n_rows: int) -> None:
        offset, axes, singular_values, length, rest = spectrum
        root_divisor, n_others = math.sqrt(max(n_rows - 1, 1)), min(n_rows, len(shift)) - len(axes)
        self._shift, self.mean_, self.n_samples_ = shift, shift + offset, n_rows
        self.components_, self.n_components_ = axes, len(axes)
        self.singular_values_ = singular_values
        self.explained_variance_ = np.square(singular_values / root_divisor)
        self.explained_variance_ratio_ = np.square(singular_values / (length or 1))
        self.noise_variance_ = (rest / root_divisor) ** 2 / n_others if n_others else 0.0

    def _earlier_rows(self) -> Floats:
        """Return a few rows with the same Gram matrix as all those seen."""
        if self._rotated is not None:
            raise ValueError(
                "partial_fit cannot go on from rows of which some are far from the rest. Call fit "
                'on them all, or drop or impute any placeholder for "no data".'
            )
        if self._triangle is not None:
            return self._triangle
        if self.n_components_ == min(self.n_samples_, self.n_features_in_):
            mean = math.sqrt(self.n_samples_) * np.append(1, self._model()[0] - self._shift)
            factor = self.singular_values_[:, np.newaxis] * self.components_
            return np.vstack([mean, np.pad(factor, [(0, 0), (1, 0)])])
        if self._moments is None:
            raise ValueError(
                "fit kept too little of wide data to go on from. Call partial_fit from the start."
            )
        return factor_of_gram(self._moments)

    def _model(self) -> tuple[Floats, Floats]:
        """Return `mean_` and `components_`, checked: users set them by hand."""
        shape = len(self.components_), self.n_features_in_
        mean = as_parameters(self.mean_, "mean_", shape[1:])
        return mean, as_parameters(self.components_, "components_", shape)

    def _deviations(self) -> Floats:
        """Return what a unit of each output is worth."""
        if not self.whiten:
            return np.ones(len(self.components_))
        lengths = as_parameters(self.singular_values_, "singular_values_", (len(self.components_),))
        return lengths / math.sqrt(max(self.n_samples_ - 1, 1))

    def _variances(self) -> tuple[Floats, float]:
        """Return `explained_variance_` and `noise_variance_`, checked."""
        shape = (len(self.components_),)
        variances = as_parameters(self.explained_variance_, "explained_variance_", shape)
        if variances.min(initial=0) < 0:
            raise ValueError("explained_variance_ must not be negative.")
        return variances, check_number("noise_variance_", self.noise_variance_, 0)

    def _positive_variances(self) -> tuple[Floats, float]:
        """Return the variances, and the noise; infinite if there is no axis left for it."""
        self._check_fitted()
        variances, noise = self._variances()
        noise = noise if len(variances) < self.n_features_in_ else math.inf
        if not (noise > 0 and variances.all()):
            raise ValueError("The covariance is singular. Keep fewer components than X has rank.")
        return variances, noise

    def _matrix_with(self, along_components: Floats, along_others: float) -> Floats:
        components = self._model()[1]
        require_memory(
            8 * (self.n_features_in_**2 + components.size), "The covariance", "Use fewer columns."
        )
        matrix = product(components.T * (along_components - along_others), components)
        matrix[np.diag_indices_from(matrix)] += along_others
        return np.asarray(matrix)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def _wanted(asked: Wanted | None, most: int, limit: str) -> Wanted:
    if (asked or 0) > most:
        raise InvalidError(f"n_components={asked} must be between 1 and {limit}={most}.")
    return asked or most
