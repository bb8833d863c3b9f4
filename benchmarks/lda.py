"""Time, peak memory and training error of LDA."""

from benchmarks._suite import _Suite
from cs233fast import LinearDiscriminantAnalysis

PROBLEMS = {
    "tall": (LinearDiscriminantAnalysis(), (50_000, 300, 10)),
    "wide": (LinearDiscriminantAnalysis(), (300, 5000, 5)),
    "shrunk": (LinearDiscriminantAnalysis(shrinkage="auto"), (50_000, 100, 10)),
}


class Discriminants(_Suite):
    problems, params = PROBLEMS, tuple(PROBLEMS)
