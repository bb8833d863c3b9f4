"""Multi-layer perceptrons."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cs233fast._base import Classifier, Estimator, Regressor, estimator_class, fitting, rowwise
from cs233fast._core.data.arrays import Array, Floats
from cs233fast._kernels.neural_network.training import Settings
from cs233fast._validation.parameters import check_option
from cs233fast._validation.targets import as_targets, warn_of_column
from cs233fast._validation.weights import as_sample_weight
from cs233fast.neural_network._base import Network, if_stochastic, refuse_overflow
from cs233fast.neural_network._classifier import ClassOutputs
from cs233fast.neural_network._parameters import TrainingParameters

_OUTPUTS = {"squared_error": "identity", "poisson": "exp"}


@estimator_class
class MLPClassifier(ClassOutputs, Network, TrainingParameters, Classifier, Estimator):
    """A multi-layer perceptron that minimises the cross-entropy.

    With the same `random_state` it starts from scikit-learn's weights and visits the rows in its
    order. float32 input trains in float32.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        L-BFGS takes all the rows at once, and suits small data. It passes over the parameters of
        batches, rates and early stopping.
    alpha : float, default=0.0001
        A batch's loss adds ``alpha * |W|^2 / 2``, over the batch's total weight.
    batch_size : int or "auto", default="auto"
        "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For SGD. "invscaling" divides the rate by ``(t_ + 1) ** power_t``. "adaptive" divides it
        by 5 whenever training would stop, until it is at most 1e-6.
    learning_rate_init, power_t : float, default=0.001 and 0.5
    max_iter : int, default=200
        The most epochs, or iterations of L-BFGS.
    shuffle : bool, default=True
    random_state : int or RandomState, default=None
        Decides the first weights, the rows held out, their order and dropout.
    tol : float, default=0.0001
    n_iter_no_change : int, default=10
        Stop after more than this many epochs in a row that fail to beat the best loss by `tol`.
        L-BFGS stops when no entry of the gradient exceeds `tol`, or the loss no longer falls.
    verbose : bool, default=False
        Show a progress bar, with the loss.
    warm_start : bool, default=False
        Start `fit` from `coefs_` and `intercepts_`, with a new optimiser and a new best loss.
    momentum : float, default=0.9
    nesterovs_momentum : bool, default=True
        For SGD.
    early_stopping : bool, default=False
    validation_fraction : float, default=0.1
        Hold out that share of the rows, apply `tol` to the score on them, and keep the weights
        of the best epoch.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999 and 1e-8
        For Adam.
    max_fun : int, default=15000
        The most evaluations of the loss by L-BFGS.
    dropout : float, default=0.0
        In training, each hidden unit's output is zeroed with this probability, and otherwise
        scaled up to keep its mean.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights.
    n_jobs : int, default=None
        None means every core that this process may use. A small network uses fewer.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (n_inputs, n_outputs), and biases.
    loss_, best_loss_ : float
        The last epoch's mean loss, and the least; the latter is None with early stopping.
    loss_curve_ : list of float
    validation_scores_ : list of float, or None
    best_validation_score_ : float or None
        L-BFGS sets only `loss_` of these five.
    n_iter_ : int
        The epochs or iterations of the last call.
    t_ : int
        The rows visited by SGD or Adam.
    n_layers_, n_outputs_ : int
        The inputs count as a layer. Two classes have one output.
    out_activation_ : {"softmax", "logistic"}
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import MLPClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier((8,), "tanh", solver="lbfgs", random_state=0).fit(X, y).predict(X).tolist()
    [0, 1, 1, 0]
    """

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None


@estimator_class
class MLPRegressor(Network, TrainingParameters, Regressor, Estimator):
    """A multi-layer perceptron for one target or several.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        With "poisson" the outputs pass through exp, and no target may be negative.
    hidden_layer_sizes, activation, solver, alpha, batch_size, learning_rate, learning_rate_init
    power_t, max_iter, shuffle, random_state, tol, n_iter_no_change, verbose, warm_start
    momentum, nesterovs_momentum, early_stopping, validation_fraction, beta_1, beta_2, epsilon
    max_fun, dropout, n_jobs
        As in `MLPClassifier`. Early stopping goes by the coefficient of determination.

    Attributes
    ----------
    out_activation_ : {"identity", "exp"}
    coefs_, intercepts_, loss_, best_loss_, loss_curve_, validation_scores_
    best_validation_score_, n_iter_, t_, n_layers_, n_outputs_, n_features_in_, feature_names_in_
        As in `MLPClassifier`.

    Examples
    --------
    >>> from cs233fast import MLPRegressor
    >>> model = MLPRegressor(solver="lbfgs", random_state=0).fit([[-1], [0], [1]], [1, 2, 1])
    >>> model.predict([[0], [1]]).round(1).tolist()
    [2.0, 1.0]
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"

    @fitting
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on one target, or on a column for each of several."""
        return self._fit(X, y, sample_weight, is_partial=False)

    @if_stochastic
    @fitting
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Run one more epoch, on these rows."""
        return self._fit(X, y, sample_weight, is_partial=True)

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return a value for each row, or a column for each of several targets."""
        scores, dtype = self._outputs(X)
        with np.errstate(over="ignore", under="ignore"):
            values = refuse_overflow(self._values(scores).astype(dtype, copy=False))
        return values.ravel() if self.n_outputs_ == 1 else values

    def _values(self, scores: Floats) -> Floats:
        return np.exp(scores) if self.out_activation_ == "exp" else scores

    def _settings(self) -> Settings:
        check_option("loss", self.loss, _OUTPUTS)
        return super()._settings()

    def _read_targets(
        self, y: Any, sample_weight: Any, n_rows: int, resumes: bool, classes: Any
    ) -> tuple[Floats, Floats | None]:
        targets = as_targets(y, n_rows)
        if targets.shape[1:] == (1,):
            warn_of_column()
        targets = targets.reshape(n_rows, -1)
        if resumes and targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y must have {self.n_outputs_} column(s), as in the previous call.")
        if self.loss == "poisson" and targets.min() < 0:
            row = (targets < 0).any(axis=1).argmax()
            raise ValueError(
                f"loss='poisson' needs counts or rates, but y is negative in row {row}."
            )
        self.n_outputs_, self.out_activation_ = targets.shape[1], _OUTPUTS[self.loss]
        return targets, as_sample_weight(sample_weight, n_rows)

    def _scorer(self, targets: Floats, weights: Floats | None) -> Callable[[Floats], float]:
        """scikit-learn's `r2_score` takes longer than an epoch on small data."""

        def mean_square(values: Floats) -> Floats:
            return np.asarray(np.average(np.square(targets - values), axis=0, weights=weights))

        def determination(scores: Floats) -> float:
            with np.errstate(all="ignore"):
                spread = mean_square(np.average(targets, axis=0, weights=weights))
                errors = mean_square(self._values(scores))
                return float(1 - np.where(spread > 0, errors / spread, errors > 0).mean())

        return determination
