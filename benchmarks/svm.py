"""Time, peak memory and accuracy of the support vector machines."""

from benchmarks._data import overlapping_classes
from cs233fast import SVC, LinearSVC

PROBLEMS: dict[str, tuple[SVC | LinearSVC, tuple[int, int, int]]] = {
    "many pairs": (SVC(C=10), (8000, 16, 20)),  # rows, columns, classes
    "one pair": (SVC(cache_size=20), (20_000, 30, 2)),
    "huge C": (SVC(C=1e6), (2000, 2, 2)),
    "linear kernel": (SVC(kernel="linear"), (200_000, 20, 2)),
    "squared hinge": (LinearSVC(), (50_000, 100, 5)),
    "hinge": (LinearSVC(loss="hinge"), (50_000, 100, 5)),
}


class Machines:
    params = tuple(PROBLEMS)
    param_names = ("problem",)
    timeout = 300

    def setup(self, problem: str) -> None:
        self.model, shape = PROBLEMS[problem]
        self.X, self.y = overlapping_classes(*shape)
        self.model.fit(self.X, self.y).predict(self.X)

    def time_fit(self, problem: str) -> None:
        self.model.fit(self.X, self.y)

    def time_predict(self, problem: str) -> None:
        self.model.predict(self.X)

    def peakmem_fit(self, problem: str) -> None:
        self.model.fit(self.X, self.y)

    def track_training_error(self, problem: str) -> float:
        return float(1 - self.model.score(self.X, self.y))
