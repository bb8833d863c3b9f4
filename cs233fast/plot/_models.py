"""What can be read from any library's fitted model, also inside a pipeline or a search."""

import copy
import itertools
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from cs233fast._core.arrays import Array, Floats


def unwrap(model: Any) -> tuple[Any, list[Any]]:
    """Return the estimator that answers, and the transformers that rows pass on their way to it."""
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return model, []
    final, inner = unwrap(model[-1])
    # Samplers act only while fitting, and have no `transform`.
    return final, [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + inner


def fitted_with(model: Any, attribute: str, kinds: str) -> Any:
    final = unwrap(model)[0]
    if not hasattr(final, attribute):
        raise TypeError(f"This picture needs a fitted {kinds}, and got {final!r}.")
    return final


def is_svm(model: Any) -> bool:
    return any(kind.__name__ in ("SVC", "NuSVC", "LinearSVC") for kind in type(model).__mro__)


def leads(model: Any, X: Any) -> Floats:
    """Return, for each row and class, the least of an SVM's scores for it. Its margin is at 1."""
    svm, steps = unwrap(model)
    for step in steps:
        X = step.transform(X)
    n_classes, by_pairs = len(svm.classes_), hasattr(svm, "decision_function_shape")
    if by_pairs:
        svm = copy.copy(svm)
        svm.decision_function_shape = "ovo"
    scores: Floats = svm.decision_function(X)
    if n_classes == 2:
        return np.column_stack([-scores, scores])
    if _against_the_rest(svm):
        return scores
    if not by_pairs:  # Crammer and Singer's scores count against the best of the others
        second, best = np.sort(scores, axis=1)[:, -2:, np.newaxis].transpose(1, 0, 2)
        return np.asarray(scores - np.where(scores == best, second, best))
    least = np.full((n_classes, len(scores)), np.inf)
    for (first, second), pair in zip(
        itertools.combinations(range(n_classes), 2), scores.T, strict=True
    ):
        least[first], least[second] = (
            np.minimum(least[first], pair),
            np.minimum(least[second], -pair),
        )
    return least.T


def support_vectors(model: Any, X: Any, rows: Array, y: Array) -> Array:
    """Return them in the columns of `rows`. There are none if that cannot be done."""
    final, steps = unwrap(model)
    stored = getattr(final, "support_vectors_", None)
    if not steps and isinstance(stored, np.ndarray) and stored.shape[1:] == rows.shape[1:]:
        return stored
    if not is_svm(final):
        return rows[:0]
    # Otherwise they are the rows on or within a margin.
    own, scores = y[:, np.newaxis] == final.classes_, leads(model, X)
    margins = np.where(own, scores, -scores if _against_the_rest(final) else np.inf)
    return np.asarray(rows[(margins <= 1 + 10 * final.tol).any(axis=1)])


def _against_the_rest(svm: Any) -> bool:
    return getattr(svm, "multi_class", None) == "ovr"
