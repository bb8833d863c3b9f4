"""Time, peak memory and accuracy of the perceptrons."""

import warnings

from benchmarks._data import overlapping_classes
from cs233fast import KernelPerceptron, Perceptron

PROBLEMS = {  # the model, and the rows, columns and classes of its data
    "wide": (Perceptron(max_iter=5), (20_000, 500, 10)),
    "many epochs": (Perceptron(max_iter=20_000), (300, 4, 3)),
    "average": (Perceptron(max_iter=5, average=True), (50_000, 50, 5)),
    "pocket": (Perceptron(max_iter=5, pocket=True), (50_000, 50, 5)),
    "kernel": (KernelPerceptron(max_iter=5), (5000, 20, 4)),
}


class Perceptrons:
    params = tuple(PROBLEMS)
    param_names = ("problem",)
    timeout = 300

    def setup(self, problem: str) -> None:
        warnings.filterwarnings("ignore", "The perceptron did not converge")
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
