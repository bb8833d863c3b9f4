"""For each reference function: the inputs that suit it, and the judge of a rival's result."""

import difflib

from cs233fast.check._subjects import (
    adaboost,
    condensed,
    geometry,
    kmeans,
    lda,
    least_squares,
    logistic,
    neighbors,
    pairwise,
    pca,
    perceptron,
    svm,
)
from cs233fast.check._subjects.subject import Subject

_MODULES = (
    pairwise, neighbors, condensed, kmeans, perceptron, svm, geometry, logistic, adaboost, pca, lda,
    least_squares,
)  # fmt: skip
SUBJECTS: dict[str, Subject] = {each.name: each for module in _MODULES for each in module.SUBJECTS}


def subject_named(name: str) -> Subject:
    if name not in SUBJECTS:
        guesses = difflib.get_close_matches(str(name), SUBJECTS, 1)
        hint = f"Did you mean {guesses[0]!r}? " if guesses else ""
        raise ValueError(f"cs233ref has no {name!r}. {hint}It has: {', '.join(sorted(SUBJECTS))}.")
    return SUBJECTS[name]
