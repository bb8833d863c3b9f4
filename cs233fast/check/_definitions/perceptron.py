"""A perceptron has converged when every row is on its own side."""

from typing import Any

import numpy as np

from cs233fast.check._definitions.data import (
    Data,
    is_scikit_learns,
    one_vs_rest,
    plane_scores,
    precision,
    predicts_by_planes,
    predicts_the_best,
    read_planes,
)
from cs233fast.check._definitions.pairwise import Kernel
from cs233fast.check._findings import (
    EPSILON,
    Array,
    Finding,
    Findings,
    holds,
    indices,
    numbers,
)


def verify_perceptron(model: Any, data: Data) -> Findings:
    codes = data.codes(model.classes_)
    signs = one_vs_rest(codes, len(model.classes_))
    coef, biases = read_planes(model, data, signs.shape[1])
    scores, sizes = plane_scores(data.X, coef, biases)
    by_class = data.class_weights(model, weighted=not is_scikit_learns(model))[codes, None]
    counted = (data.weights[:, None] > 0) & ((by_class > 0) | ((signs < 0) & (len(coef) > 1)))
    slack = 16 * precision(model.coef_) * sizes
    yield from _judge_convergence(model, counted & (signs * scores <= -slack))
    yield predicts_by_planes(model, data, coef, biases)


def verify_kernel_perceptron(model: Any, data: Data) -> Findings:
    signs = one_vs_rest(data.codes(model.classes_), len(model.classes_))
    support = indices(model.support_, "support_", data.n_rows, None)
    signed = numbers(model.dual_coef_, "dual_coef_", signs.shape[1], len(support)).T
    biases = numbers(model.intercept_, "intercept_", signs.shape[1])
    counts = signed * signs[support]
    yield holds(
        "dual_coef_ and intercept_ count the mistakes",
        ((counts >= 0) & (counts == counts.round())).all()
        and np.array_equal(counts.sum(axis=0), model.n_mistakes_)
        and np.array_equal(signed.sum(axis=0) * model.fit_intercept, biases),
    )
    scores, sizes = Kernel(model, data).sums(np.arange(data.n_rows), support, signed)
    scores, slack, rows = scores + biases, 1e4 * EPSILON * sizes, data.sample()
    yield from _judge_convergence(model, signs * scores <= -slack)
    yield predicts_the_best(model, data, rows, scores[rows], slack[rows].max(axis=1))


def _judge_convergence(model: Any, mistaken: Array) -> Findings:
    """`mistaken` has a column for each problem. Other libraries' models make no claim."""
    claim, left = "it converged: every row is on its own side", mistaken.sum(axis=0)
    claimed = np.asarray(getattr(model, "stop_reason_", [""] * len(left))) == "converged"
    if hasattr(model, "mistakes_per_epoch_"):
        clean = [epochs[-1] == 0 for epochs in model.mistakes_per_epoch_]
        yield holds("stop_reason_ matches the last epoch", np.array_equal(claimed, clean))
    averaged = getattr(model, "average", False)
    if left[claimed].any() and not averaged:
        yield Finding("wrong", claim, f"it says so, yet makes {left[claimed].sum()} mistake(s)")
    elif left.any():
        excuse = "an average need not avoid them" if averaged else "it does not claim otherwise"
        yield Finding("inconclusive", claim, f"it makes {left.sum()} mistake(s), and {excuse}")
    else:
        yield Finding("agrees", claim)
