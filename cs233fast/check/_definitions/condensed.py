"""A condensed set is consistent: 1-NN on it gets every training row right."""

from typing import Any

import numpy as np

from cs233fast.check._definitions.data import Data, blocks
from cs233fast.check._definitions.pairwise import Metric
from cs233fast.check._findings import (
    TIE,
    Array,
    Finding,
    Findings,
    Malformed,
    holds,
    indices,
    places,
)


def judge_consistency(
    X: Array, codes: Array, kept: Array, metric: Metric, tie: float = TIE
) -> Finding:
    """Rows that cannot be told from a row of another label are excused."""
    if not len(kept):
        raise Malformed("there are no prototypes")
    missed, to_kept = np.ones(len(X), bool), metric.to(X[kept])
    for rows in blocks(len(X), len(kept)):
        missed[rows] = ~_could_take(codes[rows], to_kept(X[rows]), codes[kept], metric, tie)
    suspects, n_missed = np.flatnonzero(missed), 0
    to_all = metric.to(X) if len(suspects) else to_kept
    for block in blocks(len(suspects), len(X)):
        points, labels = X[suspects[block]], codes[suspects[block], None]
        twins = (to_all(points) <= TIE * metric.floor) & (codes != labels)
        blank = ~points.any(axis=1) & (metric.name == "cosine")
        n_missed += int(np.count_nonzero(~twins.any(axis=1) & ~blank))
    claim = "1-NN on the prototypes gets every row right, unless it has a twin of another label"
    return holds(claim, not n_missed, f"it misses {n_missed} of {len(X)}")


def verify_condensed(model: Any, data: Data) -> Findings:
    kept = indices(model.sample_indices_, "sample_indices_", data.n_rows, None)
    if hasattr(model, "absorbed_indices_"):
        listed = np.sort(np.r_[kept, model.absorbed_indices_])
        if np.array_equal(listed, np.arange(len(listed))):
            data.require_size(len(listed))
    classes = np.unique(data.y[:, 0])
    keywords = {"p": getattr(model, "p", 2), **(getattr(model, "metric_params", None) or {})}
    codes, metric = data.codes(classes), Metric.of(getattr(model, "metric", "l2"), keywords)
    yield judge_consistency(data.X, codes, kept, metric)
    if hasattr(model, "predict"):
        rows = data.sample()
        answer = data.ask(model, "predict", data.points[rows])
        chosen = places(answer, "predict's result", classes, len(rows))
        right = _could_take(chosen, metric.to(data.X[kept])(data.X[rows]), codes[kept], metric)
        claim = "predict gives the label of the nearest prototype"
        yield holds(claim, right.all(), f"not for {np.sum(~right)} of {len(rows)} rows")


def _could_take(
    labels: Array, distances: Array, codes: Array, metric: Metric, tie: float = TIE
) -> Array:
    """Return whether each row has a prototype of its label among its nearest."""
    least = distances.min(axis=1, keepdims=True)
    nearest = distances <= least + tie * (least + metric.floor)
    return np.asarray((nearest & (codes == labels[:, None])).any(axis=1))
