"""What the networks share: reading X, a call of training, and the way forward."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.tables import STREAMED_VALUES, Streamed, Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.neural_network import unpacked
from cs233fast._kernels.neural_network.engine import Engine
from cs233fast._kernels.neural_network.layout import ACTIVATIONS, Architecture
from cs233fast._kernels.neural_network.state import OUTPUTS
from cs233fast._kernels.neural_network.training import (
    Diverged,
    Problem,
    Settings,
    descend,
    minimise,
)
from cs233fast._validation.caller import warn
from cs233fast._validation.matrix import working_dtype
from cs233fast._validation.parameters import check_n_jobs, check_option, is_one_of
from cs233fast._validation.rounding import peak_of
from cs233fast.exceptions import InvalidError
from cs233fast.neural_network import _history
from cs233fast.neural_network._parameters import (
    ParametersMixin,
    check_settings,
    check_sizes,
    rule_for,
)
from cs233fast.neural_network._weights import checked_weights, first_weights

Random = Callable[[], np.random.RandomState]
_Method = TypeVar("_Method", bound=Callable[..., Any])
_AUTO_BATCH = 200
_LARGE_VALUE = 100  # standardised data stays well below it


def _is_stochastic(model: Any) -> bool:
    if is_one_of(model.solver, "lbfgs"):
        raise AttributeError(
            "partial_fit is only available for stochastic optimizers. lbfgs is not stochastic."
        )
    return True


def if_stochastic(method: _Method) -> _Method:
    return cast(_Method, available_if(_is_stochastic)(method))


class Network(ParametersMixin):
    """A subclass reads y, in `_read_targets`, and scores the rows held out, in `_scorer`."""

    hidden_layer_sizes: Any
    activation: str
    coefs_: list[Array]
    intercepts_: list[Array]
    n_outputs_: int
    out_activation_: str

    def _settings(self) -> Settings:
        return check_settings(self)

    def _read_targets(
        self, y: Any, sample_weight: Any, n_rows: int, resumes: bool, classes: Any
    ) -> tuple[Floats, Floats | None]:
        """Return the targets and weights. Set `n_outputs_` and `out_activation_`."""
        raise NotImplementedError

    def _scorer(self, targets: Floats, weights: Floats | None) -> Callable[[Floats], float]:
        raise NotImplementedError

    def _read_rows(self, X: Any, n_threads: int, is_known: bool) -> Table:
        if is_known:
            return self._with_known_columns(X, functools.partial(self._table, X, n_threads))
        table = self._table(X, n_threads)
        self._remember_columns(X, table)
        return table

    def _table(self, X: Any, n_threads: int, **options: Any) -> Table:
        return self._as_streamed(X, n_threads, False, **options)

    def _as_streamed(self, X: Any, n_threads: int, compact: bool, **options: Any) -> Table:
        """Many small integers, such as pixels, are converted a few batches at a time."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.flags.c_contiguous
        if is_plain and X.dtype.kind in "biu" and X.itemsize <= 4 and X.size > STREAMED_VALUES:
            return Streamed(X, working_dtype(X.dtype, compact))
        return self._as_training(X, n_threads, compact, **options)

    def _architecture(self) -> Architecture:
        """Return the one that the parameters and the data ask for."""
        return Architecture(self._dense_shapes(self.n_features_in_), self.activation)

    def _dense_shapes(self, n_inputs: int) -> tuple[tuple[int, ...], ...]:
        hidden = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        return tuple(itertools.pairwise([n_inputs, *hidden, self.n_outputs_]))

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, is_partial: bool, classes: Any = None
    ) -> Self:
        settings, n_threads = self._settings(), check_n_jobs(self.n_jobs)
        if is_partial and self.early_stopping:
            raise InvalidError("partial_fit does not support early_stopping=True")
        # Before any fit, there may be weights that were set by hand.
        has_start = (is_partial or self.warm_start) and "coefs_" in vars(self)
        earlier = vars(self).copy() if has_start and "loss_" in vars(self) else {}
        table = self._read_rows(X, n_threads, bool(earlier))
        targets, weights = self._read_targets(y, sample_weight, len(table), bool(earlier), classes)
        self._require_memory(table, 64)
        architecture = self._architecture()
        start = checked_weights(self, architecture) if has_start else []
        dtype = np.result_type(table.dtype, *start)
        rule = rule_for(settings.rule, OUTPUTS.index(self.out_activation_), dtype)
        settings = settings._replace(rule=rule, max_iter=1 if is_partial else settings.max_iter)

        rows = np.arange(len(table), dtype=np.int64)
        rows = rows if weights is None else rows[weights > 0]
        engine = Engine(architecture, table, dtype, self._batch(len(rows)), n_threads, rule)
        random = functools.cache(lambda: check_random_state(self.random_state))  # slow to seed
        engine.set_weights(start or first_weights(architecture, random()))
        problem = self._problem(rows, targets, weights, random)
        unit = "epoch" if rule.solver else "iteration"
        self._forget(*_history.NAMES)
        try:
            with progress(settings.max_iter, "network", unit, self.verbose) as advance:
                if rule.solver:
                    history = _history.resumed(earlier, engine, settings.rate, is_partial)
                    outcome = descend(engine, problem, settings, history, random, advance)
                    kept = _history.attributes(history, engine, settings.rate, self._holds_out())
                else:
                    outcome = minimise(engine, problem, settings, advance)
                    kept = {"t_": earlier.get("t_", 0)}
        except Diverged as error:
            raise self._divergence(table, problem, f"{unit} {max(error.args[0], 1)}") from None

        self.__dict__.update(kept)
        n_layers = len(architecture.shapes)
        self.coefs_, self.intercepts_ = outcome.weights[:n_layers], outcome.weights[n_layers:]
        self.n_layers_, self.loss_, self.n_iter_ = n_layers + 1, outcome.loss, outcome.n_iter
        if outcome.shortfall and not is_partial:
            warn(outcome.shortfall, ConvergenceWarning)
        return self

    def _holds_out(self) -> bool:
        return self.early_stopping and self.solver != "lbfgs"

    def _batch(self, n_rows: int) -> int:
        if self.solver == "lbfgs":
            return n_rows
        n_rows = max(n_rows - math.ceil(self.validation_fraction * n_rows) * self._holds_out(), 1)
        if isinstance(self.batch_size, str):
            return min(_AUTO_BATCH, n_rows)
        if self.batch_size > n_rows:
            warn(f"Got `batch_size` larger than sample size. It will be clipped to {n_rows}.")
        return min(int(self.batch_size), n_rows)

    def _problem(
        self, rows: Indices, targets: Floats, weights: Floats | None, random: Random
    ) -> Problem:
        held_out = rows[:0]
        if self._holds_out():
            from sklearn.model_selection import train_test_split  # slow to import

            is_binary = self.out_activation_ == "logistic" and self.n_outputs_ == 1
            split = functools.partial(train_test_split, test_size=self.validation_fraction)
            try:
                labels = targets[rows] > 0 if is_binary else None
                rows, held_out = split(rows, random_state=random(), stratify=labels)
            except ValueError as error:
                raise ValueError(
                    f"early_stopping cannot hold out validation_fraction: {error}"
                ) from None
            if len(held_out) < 2:
                raise ValueError(
                    "The validation set is too small. Increase 'validation_fraction' or the size "
                    "of your dataset."
                )
        score = self._scorer(targets[held_out], None if weights is None else weights[held_out])
        return Problem(rows, targets, weights, held_out, score)

    def _divergence(self, X: Table, problem: Problem, when: str) -> ValueError:
        peak = peak_of(np.array(X.column_ranges(1)))
        target = 0 if self.out_activation_ == "softmax" else peak_of(problem.targets)
        cause = "the steps are too long. Lower learning_rate_init"
        if self.solver == "lbfgs":
            cause = "the weights, alpha or sample_weight are extreme"
        if max(peak, target) > _LARGE_VALUE:
            name = "X" if peak >= target else "y"
            cause = f"{name} has values as large as {max(peak, target):.3g}. Standardise it"
            cause += ", or lower learning_rate_init" * (self.solver != "lbfgs")
        return ValueError(
            f"The loss or the weights became NaN or infinite in {when}, so the model is left as it "
            f"was. The likely cause is that {cause}."
        )

    def _outputs(self, X: Any) -> tuple[Floats, np.dtype[Any]]:
        """Return the last layer's scores, and the dtype in which they were found."""
        n_threads = check_n_jobs(self.n_jobs)
        check_option("activation", self.activation, ACTIVATIONS)
        table, architecture = self._read_rows(X, n_threads, True), self._fitted_architecture()
        weights = checked_weights(self, architecture)
        dtype = np.result_type(table.dtype, *weights)
        with progress(len(table), "predicting", "row", self.verbose) as advance:
            if unpacked.is_faster(architecture, table):
                scores = unpacked.scores(architecture, weights, table, dtype, n_threads, advance)
            else:
                n_rows = min(len(table), architecture.rows_per_piece())
                engine = Engine(architecture, table, dtype, n_rows, n_threads)
                engine.set_weights(weights)
                scores = engine.scores(np.arange(len(table), dtype=np.int64), advance)
        return refuse_overflow(scores), dtype

    def _fitted_architecture(self) -> Architecture:
        """Return the one that the weights have, whatever has become of the parameters."""
        return Architecture(self._fitted_shapes(self.n_features_in_, 0), self.activation)

    def _fitted_shapes(self, n_inputs: int, first: int) -> tuple[tuple[int, ...], ...]:
        hidden = [max(np.size(biases), 1) for biases in self.intercepts_[first:-1]]
        return tuple(itertools.pairwise([n_inputs, *hidden, self.n_outputs_]))


if TYPE_CHECKING:
    NetworkMixin = Network
else:
    NetworkMixin = object


def refuse_overflow(outputs: Array) -> Array:
    if not (is_finite := np.isfinite(outputs)).all():
        raise ValueError(
            f"The network's output for row {is_finite.all(axis=1).argmin()} is NaN or infinite. "
            "That row's values are too large, or coefs_ holds such a number."
        )
    return outputs
