"""The curves of SGD and Adam, and the state that `partial_fit` goes on from, as attributes."""

import math
from typing import Any

from cs233fast._kernels.neural_network.engine import Engine
from cs233fast._kernels.neural_network.training import History

NAMES = (
    "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_",
    "_no_improvement_count", "_moments", "_n_steps", "_rates",
)  # fmt: skip


def resumed(state: dict[str, Any], engine: Engine, first_rate: float, is_partial: bool) -> History:
    """`partial_fit` goes on with the optimiser. A warm start keeps only the curves."""
    history = History(first_rate, n_visits=state.get("t_", 0))
    history.losses = list(state.get("loss_curve_", ()))
    history.scores = list(state.get("validation_scores_") or ())
    # Another solver, or weights of other shapes that were set by hand, need a new optimiser.
    shapes = [[each.shape for each in moments] for moments in state.get("_moments", ())]
    if is_partial and shapes == [engine.shapes] * engine.n_moments:
        history.n_steps, history.n_stalls = state["_n_steps"], state["_no_improvement_count"]
        if state["_rates"][0] == first_rate:  # otherwise the user has set a new one
            history.rate = state["_rates"][1]
        history.best_loss = math.inf if state["best_loss_"] is None else state["best_loss_"]
        for copy, moments in enumerate(state["_moments"], 1):
            engine.set_weights(moments, copy)
    return history


def attributes(
    history: History, engine: Engine, first_rate: float, holds_out: bool
) -> dict[str, Any]:
    return {
        "t_": history.n_visits,
        "loss_curve_": history.losses,
        "best_loss_": None if holds_out else history.best_loss,
        "validation_scores_": history.scores if holds_out else None,
        "best_validation_score_": history.best_score if holds_out else None,
        "_no_improvement_count": history.n_stalls,
        "_moments": [engine.weights(copy + 1) for copy in range(engine.n_moments)],
        "_n_steps": history.n_steps,
        "_rates": (first_rate, history.rate),
    }
