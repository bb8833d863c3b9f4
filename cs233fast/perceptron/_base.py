"""What both perceptrons share: their epochs, and the account of how those went."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from cs233fast._base.classifiers import OneVsRestClassifier
from cs233fast._kernels.perceptron.epochs import Record, Schedule
from cs233fast._validation.caller import warn
from cs233fast._validation.parameters import check_flag, check_integer


class BasePerceptron(OneVsRestClassifier):
    max_iter: int
    shuffle: bool
    random_state: int | np.random.RandomState | None

    def _schedule(self) -> Schedule:
        max_iter = check_integer("max_iter", self.max_iter, 1, 2**62)
        if not check_flag("shuffle", self.shuffle):
            return Schedule(max_iter, None)
        seed = check_random_state(self.random_state).randint(2**62, dtype=np.int64)
        return Schedule(max_iter, int(seed))

    def _remember_epochs(self, records: list[Record]) -> None:
        self.mistakes_per_epoch_ = [record.mistakes_per_epoch for record in records]
        self.n_mistakes_ = np.array([counts.sum() for counts in self.mistakes_per_epoch_])
        self.stop_reason_ = np.array([record.stop_reason for record in records])
        self.n_iter_ = max(map(len, self.mistakes_per_epoch_))

    def _warn_about(self, records: list[Record]) -> None:
        causes = {
            "cycle": "its state repeats, so more epochs cannot help",
            "max_iter": f"max_iter={self.max_iter} was reached; the data may not be separable",
        }
        for reason, cause in causes.items():
            left = [r.mistakes_per_epoch[-1] for r in records if r.stop_reason == reason]
            if left:
                warn(
                    f"The perceptron did not converge on {len(left)} of {len(records)} binary "
                    f"problem(s), with {sum(left)} mistake(s) in the last epoch: {cause}.",
                    ConvergenceWarning,
                )
