"""What each family needs beyond its parameters and public attributes. `ours` is not changed."""

import copy
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_random_state

from cs233fast.exceptions import UnsupportedError

_LIBSVM_KERNELS = "linear", "poly", "rbf", "sigmoid", "precomputed"


def impossible(model: Any, reason: str) -> UnsupportedError:
    return UnsupportedError(f"scikit-learn cannot hold this {type(model).__name__}: {reason}.")


def neighbors(ours: Any, theirs: Any) -> None:
    """Its fit only indexes the rows."""
    state = vars(ours)
    if state.get("_row_weights") is not None or state.get("class_weight") is not None:
        raise impossible(ours, "its votes have no sample or class weights")
    if state.get("tie_break") == "nearest":
        raise impossible(ours, "it gives a tied vote to the first class")
    if ours._fit_X.is_sharded or ours.metric == "gower":
        raise impossible(ours, "it has neither Dask arrays nor Gower's distance")
    y = copy.copy(state.get("_y"))
    if "classes_" in state and y is not None:
        by_output = ours.classes_ if ours.outputs_2d_ else [ours.classes_]
        columns = [classes[codes] for classes, codes in zip(by_output, y.T, strict=True)]
        y = np.column_stack(columns) if ours.outputs_2d_ else columns[0]
    try:
        theirs.fit(ours._fit_X.stored().copy(), y)
    except ValueError as error:
        raise impossible(ours, str(error).rstrip(".")) from None
    if "feature_names_in_" in state:
        theirs.feature_names_in_ = ours.feature_names_in_.copy()


def svm(ours: Any, theirs: Any) -> None:
    if ours.kernel not in _LIBSVM_KERNELS:
        raise impossible(ours, f"a fitted one needs a kernel among {', '.join(_LIBSVM_KERNELS)}")
    is_classifier, none = hasattr(ours, "classes_"), np.empty(0)
    # libsvm scores the first of two classes.
    sign = -1 if is_classifier and len(ours.classes_) == 2 else 1
    theirs._sparse = scipy.sparse.issparse(ours.support_vectors_)
    if theirs._sparse:  # libsvm reads the coefficients' stored values as a full matrix
        dense = (
            ours.dual_coef_.toarray() if scipy.sparse.issparse(ours.dual_coef_) else ours.dual_coef_
        )
        (n_rows, n_vectors), kind = dense.shape, type(ours.support_vectors_)
        columns = np.tile(np.arange(n_vectors, dtype=np.int32), n_rows)
        starts = np.arange(n_rows + 1, dtype=np.int32) * n_vectors
        theirs.dual_coef_ = kind((dense.flatten(), columns, starts), dense.shape)
        vectors = theirs.support_vectors_
        vectors.indices, vectors.indptr = (
            each.astype(np.int32) for each in (vectors.indices, vectors.indptr)
        )
    else:
        theirs.dual_coef_ = np.ascontiguousarray(theirs.dual_coef_)
    theirs._dual_coef_, theirs._intercept_ = sign * theirs.dual_coef_, sign * ours.intercept_
    theirs.support_, theirs._gamma = ours.support_.astype(np.int32), ours._gamma
    theirs._n_support = np.resize(ours.n_support_, max(len(ours.n_support_), 2)).astype(np.int32)
    theirs._probA, theirs._probB = (
        vars(ours).get(key, none).copy() for key in ("probA_", "probB_")
    )
    theirs._effective_probability = bool(len(theirs._probA))
    theirs._num_iter = np.array(ours.n_iter_, np.int32, ndmin=1)
    if is_classifier:
        theirs.n_iter_ = theirs._num_iter
        if not theirs._effective_probability:
            theirs.probability = type(theirs)().probability  # any other value is deprecated


def logistic(ours: Any, theirs: Any) -> None:
    if ours._link == "one_vs_rest":
        raise impossible(ours, "it has no one-vs-rest logistic regression")
    if ours._link == "symmetric":  # the scores are z and -z
        theirs.coef_, theirs.intercept_ = 2 * ours.coef_, 2 * ours.intercept_
    theirs.n_iter_ = ours.n_iter_.astype(np.int32)
    has_l1 = vars(ours).get("l1_ratio") or ours.penalty in ("l1", "elasticnet")
    if has_l1 and ours.solver != "liblinear":
        theirs.solver = "saga"  # so that it can be fitted again
    for key, default in type(theirs)().get_params().items():
        if default == "warn" and getattr(theirs, key) is None:
            setattr(theirs, key, default)


def perceptron(ours: Any, theirs: Any) -> None:
    if isinstance(ours.tol, str):
        theirs.tol = 1e-3 if ours.penalty or ours.early_stopping else None


def ridge(ours: Any, theirs: Any) -> None:
    if ours.solver not in ("sag", "saga", "lsqr"):
        theirs.n_iter_ = None
    if hasattr(ours, "classes_"):
        is_multilabel = ours._label_values is not None
        if is_multilabel and ours._label_values.tolist() != [0, 1]:
            raise impossible(ours, "it predicts several labels only as 0 and 1")
        theirs._label_binarizer = _binariser(ours.classes_, is_multilabel, neg_label=-1)


def kernel_ridge(ours: Any, theirs: Any) -> None:
    if ours._route == "pairs" and ours.support_vectors_.dtype == object:
        raise impossible(ours, "its rows must be numbers")
    del theirs.support_, theirs.support_vectors_
    theirs.X_fit_ = copy.deepcopy(ours.X_fit_)
    if ours._route == "precomputed":  # of which it reads only the shape
        theirs.X_fit_ = np.broadcast_to(0.0, (len(ours.dual_coef_),) * 2)
    if isinstance(ours.gamma, str):
        theirs.gamma = ours._gamma


def k_means(ours: Any, theirs: Any) -> None:
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    if ours._spherical:
        raise impossible(ours, "its k-means is Euclidean")
    theirs._n_features_out = len(ours.cluster_centers_)
    theirs._n_threads = _openmp_effective_n_threads()


def pca(ours: Any, theirs: Any) -> None:
    theirs._fit_svd_solver = "full"


def discriminants(ours: Any, theirs: Any) -> None:
    theirs._n_features_out = theirs._max_components = ours._n_features_out
    theirs.solver = "svd"  # its other solvers' `transform` does not centre
    theirs.shrinkage = theirs.covariance_estimator = None


def network(ours: Any, theirs: Any) -> None:
    from sklearn.neural_network import _stochastic_optimizers as optimisers

    weights, state = theirs.coefs_ + theirs.intercepts_, vars(ours)
    theirs._random_state = check_random_state(theirs.random_state)
    theirs._best_coefs, theirs._best_intercepts = theirs.coefs_, theirs.intercepts_
    if "classes_" in state:
        theirs._label_binarizer = _binariser(ours.classes_, ours._is_multilabel())
    moments = copy.deepcopy(state.get("_moments", []))
    if len(moments) == 2:
        rule = optimisers.AdamOptimizer(
            weights, ours.learning_rate_init, ours.beta_1, ours.beta_2, ours.epsilon
        )
        rule.t, (rule.ms, rule.vs) = ours._n_steps, moments
    elif moments:
        schedule = ours.learning_rate, ours.momentum, ours.nesterovs_momentum, ours.power_t
        rule = optimisers.SGDOptimizer(weights, ours.learning_rate_init, *schedule)
        rule.learning_rate, rule.velocities = ours._rates[1], moments[0]
    if moments:
        theirs._optimizer, theirs._no_improvement_count = rule, ours._no_improvement_count


def _binariser(classes: Any, is_multilabel: bool, **labels: int) -> Any:
    return LabelBinarizer(**labels).fit(
        np.eye(len(classes), dtype=int) if is_multilabel else classes
    )
