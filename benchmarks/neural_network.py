"""Time, peak memory and training error of networks."""

from functools import partial
from typing import Any

import numpy as np

import cs233fast as fast
from benchmarks._suite import _Suite

_classifier = partial(fast.MLPClassifier, max_iter=5, random_state=0)
_convolutional = partial(fast.CNNClassifier, max_iter=2, random_state=0, image_shape=(4, -1))
PROBLEMS = {
    "one layer": (_classifier(), (20_000, 400, 10)),
    "small batches": (_classifier((64, 64), batch_size=32), (20_000, 16, 20)),
    "dropout": (_classifier((256, 256), "tanh", dropout=0.2), (5000, 100, 2)),
    "L-BFGS": (_classifier(solver="lbfgs", max_iter=30), (2000, 50, 5)),
    "regression": (fast.MLPRegressor(max_iter=5, random_state=0), (20_000, 20, 20)),
    "convolution": (_convolutional(), (2000, 400, 10)),
    "few filters": (_convolutional((6, 16), 5), (2000, 400, 10)),
}


class Networks(_Suite):
    problems, params = PROBLEMS, tuple(PROBLEMS)

    def data(self, *shape: int) -> tuple[Any, Any]:
        X, y = super().data(*shape)
        return np.ascontiguousarray(X[:, : X.shape[1] // 4 * 4], np.float32), y
