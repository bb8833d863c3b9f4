"""Both perceptrons. One has converged when every row is on its own side.

A score of zero may count for either label.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import cs233fast
from cs233fast.check._algorithms.kernels import Kernel, gram_matrix, settings_for
from cs233fast.check._engine.data import (
    Data,
    is_scikit_learns,
    linear_scores,
    one_vs_rest,
    precision,
    predicts_linearly,
    predicts_the_best,
    read_coefficients,
)
from cs233fast.check._engine.fast_paths import MODERATE, Path, Paths
from cs233fast.check._engine.findings import (
    EPSILON,
    Array,
    Finding,
    Findings,
    Undecided,
    close,
    freedom,
    holds,
)
from cs233fast.check._engine.results import arrays, indices, numbers
from cs233fast.check._engine.subject import Subject, Trial

_NEAR_ZERO = "scores within rounding of zero"
_MISTAKES, _WEIGHTS = "the mistakes are the reference's", "the weights are the sum of their updates"
_STEP = "the size of the step"
_ROUNDING = 1e-12  # of a score's terms
_SPARE_RUNS = 60

# Given each row's mistakes so far and each epoch's, says if a run may yet end as the function did.
_Viable = Callable[[Array, list[int]], Any]


def _verify_perceptron(model: Any, data: Data) -> Findings:
    codes = data.codes(model.classes_)
    signs = one_vs_rest(codes, len(model.classes_))
    coef, biases = read_coefficients(model, data, signs.shape[1])
    scores, sizes = linear_scores(data.X, coef, biases)
    class_weights = data.class_weights(model, weighted=not is_scikit_learns(model))[codes, None]
    counted = (data.weights[:, None] > 0) & ((class_weights > 0) | ((signs < 0) & (len(coef) > 1)))
    error_bound = 16 * precision(model.coef_) * sizes
    yield from _judge_convergence(model, counted & (signs * scores <= -error_bound))
    yield predicts_linearly(model, data, coef, biases)


def _verify_kernel_perceptron(model: Any, data: Data) -> Findings:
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
    scores, error_bound, rows = scores + biases, 1e4 * EPSILON * sizes, data.sample()
    yield from _judge_convergence(model, signs * scores <= -error_bound)
    yield predicts_the_best(model, data, rows, scores[rows], error_bound[rows].max(axis=1))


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


def _judge_primal(trial: Trial, X: Array, y: Array, max_iter: int) -> Findings:
    w, b, mistakes = arrays(trial.actual, weights=X.shape[1:], bias=(), mistakes=(None,))
    params, mistakes = np.append(w, b), mistakes.tolist()
    rows, wanted = np.c_[X, np.ones(len(X))] * y[:, None], np.trim_zeros(mistakes, "b")
    expected = np.trim_zeros(trial.expected[2], "b")
    same = list(_judge_weights(params, np.append(*trial.expected[:2]), rows))
    if wanted == expected and same[0].verdict != "wrong":
        yield from same
        yield holds(_MISTAKES, True)
        if mistakes != trial.expected[2]:
            yield freedom(_MISTAKES, "the clean epochs that are listed")
        return

    def viable(counts: Array, epochs: list[int]) -> bool:
        so_far = [*wanted, 0][: len(epochs)]
        return epochs[:-1] == so_far[:-1] and epochs[-1] <= so_far[-1]

    # Whole numbers add up exactly, unless the step is a tenth or so.
    whole = bool((X.round() == X).all() and np.abs(X).max() < 1e4)
    searches = (
        _runs(lambda i: rows @ rows[i], y, max_iter, exact, viable)
        for exact in [True, False][not whole :]
    )
    for counts, epochs, which in itertools.chain.from_iterable(searches):
        findings = list(_judge_weights(params, counts @ rows, rows))
        if np.trim_zeros(epochs, "b") == wanted and findings[0].verdict != "wrong":
            yield from (*findings, freedom(_MISTAKES, which))
            return
    pairs = itertools.zip_longest(wanted, expected, fillvalue=0)
    differing = np.flatnonzero([a != b for a, b in pairs])
    if len(differing):
        yield Finding("wrong", _MISTAKES, f"epoch {differing[0] + 1} is the first that differs")
    yield same[0]


def _judge_weights(params: Array, expected: Array, rows: Array) -> Findings:
    """From a start at zero, the size of the step changes no decision."""
    scale = np.abs(rows).max(axis=0) + np.abs(expected)
    finding = close(_WEIGHTS, params, expected, scale)
    step = params @ expected / (expected @ expected)
    if finding.verdict == "wrong" and step > 0:
        scaled = close(_WEIGHTS, params / step, expected, scale)
        if scaled.verdict != "wrong":
            yield from (scaled, freedom(_WEIGHTS, _STEP))
            return
    yield finding


def _judge_dual(trial: Trial, X: Array, y: Array, kernel: Any, max_iter: int) -> Findings:
    found = numbers(trial.actual, "the result", len(X))
    if found.tolist() == trial.expected:
        yield holds(_MISTAKES, True)
        return
    if np.array_equal(found * y, trial.expected):
        yield freedom(_MISTAKES, "counts that carry their labels' signs")
        return
    if found.sum() > 0 and np.allclose(found * sum(trial.expected) / found.sum(), trial.expected):
        yield freedom(_MISTAKES, _STEP)
        return
    gram = (gram_matrix(kernel, X) + 1) * y * y[:, None]
    exact = bool((gram * 1024 == (gram * 1024).round()).all() and np.abs(gram).max() < 1e9)
    runs = _runs(gram.__getitem__, y, max_iter, exact, lambda counts, _: (counts <= found).all())
    for counts, _, which in runs:
        if np.array_equal(counts, found):
            yield freedom(_MISTAKES, which)
            return
    yield Finding("wrong", _MISTAKES, f"they differ after {max_iter} epoch(s)")


def _runs(
    update: Callable[[int], Array], y: Array, max_iter: int, exact: bool, viable: _Viable
) -> Iterator[tuple[Array, list[int], str]]:
    """Yield the mistakes by row and by epoch of each legitimate run, and the freedom it took.

    `update(i)` is what a mistake on row i adds to every row's margin. A margin of zero is a mistake
    always, or for one of the two labels. One that rounding could have changed goes either way.
    """
    update, n_rows = functools.cache(update), len(y)
    for spared, which in ((0, _NEAR_ZERO), (1, "the sign of zero"), (-1, "the sign of zero")):
        branches = [(0, np.zeros((3, n_rows)), [0], False)]
        n_turns = _SPARE_RUNS * n_rows * max_iter
        while branches:
            turn, (margins, sizes, counts), epochs, forced = branches.pop()
            while viable(counts, epochs):
                i = turn % n_rows
                if (n_turns := n_turns - 1) < 0:
                    raise Undecided("there are too many ties to follow")
                mistake = forced or margins[i] < 0 or (margins[i] == 0 and y[i] != spared)
                if not (exact or forced) and abs(margins[i]) < _ROUNDING * sizes[i]:
                    state = np.array([margins, sizes, counts])
                    branches.append((turn, state, epochs.copy(), True))
                    mistake = False
                if mistake:
                    margins, sizes = margins + update(i), sizes + np.abs(update(i)) + 1
                    counts[i] += 1
                    epochs[-1] += 1
                turn, forced = turn + 1, False
                if turn % n_rows == 0:
                    if epochs[-1] == 0 or len(epochs) == max_iter:
                        yield counts, epochs, which
                        break
                    epochs.append(0)


def perceptron(X: Array, y: Array, max_iter: int, **options: Any) -> Any:
    model = cs233fast.Perceptron(max_iter=max_iter, shuffle=False, **options).fit(X, y)
    mistakes = model.mistakes_per_epoch_[0].tolist()
    if model.stop_reason_[0] == "cycle":  # an average looks for no cycle, so it lists every epoch
        whole = cs233fast.Perceptron(max_iter=max_iter, shuffle=False, average=True).fit(X, y)
        mistakes += whole.mistakes_per_epoch_[0].tolist()[len(mistakes) :]
    return model.coef_[0], model.intercept_[0], mistakes


def kernel_perceptron(X: Array, y: Array, kernel: Any, max_iter: int) -> Any:
    model = cs233fast.KernelPerceptron(max_iter=max_iter, shuffle=False, **settings_for(kernel))
    model.fit(X, y)
    if model.stop_reason_[0] == "cycle" and model.n_iter_ < max_iter:
        raise Undecided("it stopped at a cycle, which the reference goes on repeating")
    return np.bincount(model.support_, np.abs(model.dual_coef_[0]), len(X))


def fast_paths() -> Paths:
    path = partial(Path, "perceptron", rows=(4, 40), columns=(1, 34), within=0)
    yield path("", perceptron)
    for option in ("average", "pocket"):
        yield path(option, perceptron, options={option: True})
    yield Path("kernel_perceptron", "", kernel_perceptron, MODERATE, allowed=(_NEAR_ZERO,))


SUBJECTS = [
    Subject("perceptron", _judge_primal, "signs"),
    Subject("kernel_perceptron", _judge_dual, "signs", rows=(4, 14)),
]
DEFINITIONS = {"KernelPerceptron": _verify_kernel_perceptron, "Perceptron": _verify_perceptron}
