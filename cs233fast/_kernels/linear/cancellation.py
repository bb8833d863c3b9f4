"""Refusing a classifier whose far rows need scores that float64 cannot hold."""

import numpy as np

from cs233fast._core.data.arrays import Floats, Indices


def allowed_gap(tol: float) -> float:
    """Return the share of the objective by which a model may miss the optimum, and be kept."""
    return min(max(tol, 1e-4), 0.5)


def cancellation_error(duals: Floats, norms: Floats, rows: Indices | None = None) -> ValueError:
    """Name the first row whose term in the weights is huge: its dual variable times its norm."""
    terms = duals * (norms - 1) if duals[norms > 1].any() else norms
    opposed = np.flatnonzero(terms >= terms.max() / 1000)
    return ValueError(
        f"Row {(opposed if rows is None else rows[opposed]).min()} is one of several that lie far "
        "from the rest and contradict each other. Their scores would need huge terms to cancel, "
        "beyond the precision of float64. If they hold a placeholder for missing values, drop or "
        "impute it."
    )
