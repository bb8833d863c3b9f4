"""The parameters that all the networks share, and their checks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cs233fast._base import Mixin
from cs233fast._kernels.neural_network.layout import ACTIVATIONS
from cs233fast._kernels.neural_network.state import ADAM, SOLVERS, Rule
from cs233fast._kernels.neural_network.training import SCHEDULES, Settings
from cs233fast._validation.parameters import (
    check_integer,
    check_n_jobs,
    check_number,
    check_option,
    check_positive,
    is_one_of,
)
from cs233fast._validation.reading import LARGEST_VALUE
from cs233fast.exceptions import InvalidError

_MOST_COUNT = 2**62


@dataclass(kw_only=True, eq=False, repr=False, match_args=False)
class TrainingParameters(Mixin):
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 0.0001
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    n_jobs: int | None = None


if TYPE_CHECKING:
    ParametersMixin = TrainingParameters
else:
    ParametersMixin = object


def check_sizes(name: str, sizes: Any) -> list[int]:
    """Take one size for a layer, or any number of them."""
    is_many = (
        isinstance(sizes, Iterable) and not isinstance(sizes, str) and getattr(sizes, "ndim", 1) > 0
    )
    listed = [check_integer(name, size, most=2**31) for size in (sizes if is_many else [sizes])]
    if min(listed, default=1) <= 0:
        raise InvalidError(f"{name} must be > 0, got {listed}.")
    return listed


def check_settings(model: Any) -> Settings:
    """The rule's loss is left to be set."""
    check_sizes("hidden_layer_sizes", model.hidden_layer_sizes)
    check_n_jobs(model.n_jobs)
    check_option("activation", model.activation, ACTIVATIONS)
    solver = SOLVERS.index(check_option("solver", model.solver, SOLVERS))
    if not is_one_of(model.batch_size, "auto"):
        check_integer("batch_size", model.batch_size, 1)
    _check_fraction("validation_fraction", model.validation_fraction)
    beta_1 = _check_fraction("beta_1", model.beta_1)
    momentum = check_number("momentum", model.momentum, 0, 1)
    rule = Rule(
        dropout=_check_fraction("dropout", model.dropout),
        solver=solver,
        momentum=beta_1 if solver == ADAM else momentum,
        nesterov=bool(model.nesterovs_momentum),
        beta_2=_check_fraction("beta_2", model.beta_2),
        epsilon=check_positive("epsilon", model.epsilon, LARGEST_VALUE),
    )
    if rule.dropout and model.solver == "lbfgs":
        raise InvalidError("dropout makes the loss random, so solver='lbfgs' cannot take it.")
    patience = model.n_iter_no_change
    return Settings(
        rule,
        check_number("alpha", model.alpha, 0, LARGEST_VALUE),
        check_positive("learning_rate_init", model.learning_rate_init, LARGEST_VALUE),
        check_option("learning_rate", model.learning_rate, SCHEDULES),
        check_number("power_t", model.power_t, 0, LARGEST_VALUE),
        min(check_integer("max_iter", model.max_iter, 1), _MOST_COUNT),
        min(check_integer("max_fun", model.max_fun, 1), _MOST_COUNT),
        check_number("tol", model.tol, 0),
        math.inf
        if is_one_of(patience, math.inf)
        else check_integer("n_iter_no_change", patience, 1),
        bool(model.shuffle),
    )


def rule_for(rule: Rule, loss: int, dtype: np.dtype[Any]) -> Rule:
    """As in scikit-learn, a reported loss clips probabilities. L-BFGS needs the true one."""
    limits = np.finfo(dtype)
    most_loss = -math.log(limits.eps) if rule.solver else math.inf
    return rule._replace(
        loss=loss, most_loss=most_loss, epsilon=max(rule.epsilon, float(limits.tiny))
    )


def _check_fraction(name: str, value: Any) -> float:
    if check_number(name, value, 0, 1) == 1:
        raise InvalidError(f"{name} must be less than 1.")
    return float(value)
