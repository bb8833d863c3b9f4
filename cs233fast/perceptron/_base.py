"""What both perceptrons share: the order of their epochs, and the report on them."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from cs233fast._core.data.arrays import Array
from cs233fast._kernels.perceptron.epochs import Record, Schedule
from cs233fast._validation.caller import warn
from cs233fast._validation.parameters import check_integer


def check_schedule(model: Any) -> Schedule:
    max_iter = check_integer("max_iter", model.max_iter, 1, 2**62)
    if not model.shuffle:
        return Schedule(max_iter, None)
    seed = check_random_state(model.random_state).randint(2**62, dtype=np.int64)
    return Schedule(max_iter, int(seed))


def summarise(records: list[Record]) -> tuple[list[Array], Array, Array, int]:
    """Return `mistakes_per_epoch_`, `n_mistakes_`, `stop_reason_` and `n_iter_`."""
    mistakes = [record.mistakes_per_epoch for record in records]
    reasons = np.array([record.stop_reason for record in records])
    return mistakes, np.array([each.sum() for each in mistakes]), reasons, max(map(len, mistakes))


def warn_if_unconverged(records: list[Record], max_iter: int) -> None:
    causes = {
        "cycle": "its state repeats, so more epochs cannot help",
        "max_iter": f"max_iter={max_iter} was reached; the data may not be separable",
    }
    for reason, cause in causes.items():
        if left := [r.mistakes_per_epoch[-1] for r in records if r.stop_reason == reason]:
            warn(
                f"The perceptron did not converge on {len(left)} of {len(records)} binary "
                f"problem(s), with {sum(left)} mistake(s) in the last epoch: {cause}.",
                ConvergenceWarning,
            )
