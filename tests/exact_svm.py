"""Linear SVMs in hundreds of digits, where no row is far enough to hide another."""

import decimal
import math

import numpy as np

as_decimals = np.vectorize(lambda value: decimal.Decimal(float(value)), otypes=[object])


def exact_svm(X, signs, limits, squared=False, free_bias=False):
    """Return the weights, the bias and the objective, by a primal-dual barrier method."""
    largest = max(np.abs(X).max(), 1)
    with decimal.localcontext(prec=60 + 3 * int(math.log10(largest))):
        X, signs, limits = (each[limits > 0] for each in (X, signs, limits))
        A, C = as_decimals(np.c_[X, np.ones(len(X))] * signs[:, None]), as_decimals(limits)
        penalty = as_decimals([1] * X.shape[1] + [not free_bias])
        # The multiplier and surplus; for the plain hinge, C less the multiplier, and the deficit.
        n_pairs, ridge = (1, 1 / (2 * C)) if squared else (2, 0)
        duals, slacks = (
            np.array([C / 2] * n_pairs),
            as_decimals([100.0 * largest / limits] * n_pairs),
        )
        w, sides, length, left = 0 * penalty, as_decimals([[1], [-1]])[:n_pairs], 0, 1
        for _ in range(3000):
            mean = (duals * slacks).sum() / duals.size
            if mean < duals[0].sum() / 10**20 and left * decimal.Decimal(float(largest)) < 1e-20:
                losses = np.maximum(1 - A @ w, 0) ** (1 + squared)
                return w[:-1].astype(float), float(w[-1]), float(w @ (penalty * w) / 2 + C @ losses)
            target = mean * max((1 - length) ** 2, decimal.Decimal("1e-6")) / 2
            stiffness = 1 / ((slacks / duals).sum(axis=0) + ridge)
            wanted = 1 - A @ w - ridge * duals[0] + (sides * target / duals).sum(axis=0)
            matrix = np.diag(penalty) + (A.T * stiffness) @ A
            step = _solved(matrix, (duals[0] + stiffness * wanted) @ A - penalty * w)
            dual_steps = sides * (stiffness * (wanted - A @ step))
            slack_steps = (target - slacks * dual_steps) / duals - slacks
            fastest = max((-dual_steps / duals).max(), (-slack_steps / slacks).max(), 1)
            length = decimal.Decimal("0.9999" if fastest < 1.01 else "0.9") / fastest
            w, left = w + length * step, left * (1 - length)
            duals, slacks = duals + length * dual_steps, slacks + length * slack_steps
    raise AssertionError("the oracle did not converge")


def _solved(matrix, right):
    table = np.c_[matrix, right]
    for k in range(len(table)):
        pivot = table[k] / table[k, k]
        table -= np.outer(table[:, k], pivot)
        table[k] = pivot
    return table[:, -1]
