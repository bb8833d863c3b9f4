"""Time, peak memory and training error of logistic regression."""

from benchmarks._suite import _Suite
from cs233fast import LogisticRegression

PROBLEMS = {
    "binary": (LogisticRegression(), (300_000, 30, 2)),
    "many classes": (LogisticRegression(), (20_000, 20, 25)),
    "wide": (LogisticRegression(), (3000, 600, 5)),
}


class Logistic(_Suite):
    problems, params = PROBLEMS, tuple(PROBLEMS)
