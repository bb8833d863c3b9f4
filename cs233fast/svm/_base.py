"""What `SVC` and `SVR` share: their solver's settings, its warning, and sparse attributes."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from cs233fast._base.mixins import csr_result
from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._kernels.svm.decomposition import Settings
from cs233fast._validation.caller import warn
from cs233fast._validation.kernels import check_cache_size
from cs233fast._validation.parameters import check_integer, check_positive
from cs233fast._validation.reading import as_numbers


def check_solver(model: Any, most_tol: float) -> Settings:
    max_iter = check_integer("max_iter", model.max_iter, -1)
    tol = check_positive("tol", model.tol, most_tol)
    cache_bytes = check_cache_size(model.cache_size)
    return Settings(tol, None if max_iter == -1 else max_iter, cache_bytes)


def require_some_weight(sample_weight: Any, labels: Any = None) -> None:
    """Refuse in libsvm's words, which programs match."""
    weights = as_numbers([1] if sample_weight is None else sample_weight, "sample_weight")
    if weights.size and weights.max() <= 0:
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. sample_weight must not be "
            "zero for every row, and none may be negative."
        )
    has_negative = (weights < 0).any() and np.shape(labels) == weights.shape
    if has_negative and len(set(np.asarray(labels)[weights > 0].tolist())) == 1:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. "
            "No sample_weight may be negative."
        )


def warn_about_gaps(gaps: Floats, n_iter: Indices, settings: Settings, problems: str) -> None:
    worst, (tol, max_iter, *_) = int(gaps.argmax()), settings
    if gaps[worst] > tol:
        limited = max_iter is not None and n_iter[worst] >= max_iter
        opening = (
            f"Solver terminated early (max_iter={max_iter}).  Consider pre-processing your data "
            "with StandardScaler or MinMaxScaler. "
        )
        warn(
            f"{opening * bool(limited)}The SVM stopped short of the optimum on "
            f"{np.count_nonzero(gaps > tol)} of {len(gaps)} {problems}: the gap is "
            f"{gaps[worst]:.3g}, and tol is {tol:g}. "
            + ("Raise max_iter." if limited else "Rescale X, lower C or raise tol."),
            ConvergenceWarning,
        )


def in_form_of(X: Any, model: Any) -> None:
    """Scripts call `toarray` on these after a fit on sparse rows, as scikit-learn's are sparse."""
    for name in vars(model).keys() & ("dual_coef_", "coef_") if scipy.sparse.issparse(X) else ():
        setattr(model, name, csr_result(getattr(model, name)))
