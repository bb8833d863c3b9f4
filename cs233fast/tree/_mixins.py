"""What a tree and a forest share: reading X, and turning leaves' values into predictions."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from cs233fast._base import Mixin, rowwise
from cs233fast._core.data.arrays import Array, Floats, Indices
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.tree.prediction import Predictor
from cs233fast._validation.features import Categories, as_features
from cs233fast._validation.parameters import check_n_jobs
from cs233fast._validation.targets import side_by_side
from cs233fast.tree._training import Training

NOT_METADATA = {"check_input": UNUSED}


class Trees(Mixin):
    categories_: Categories
    n_outputs_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _predictor(self) -> Predictor:
        raise NotImplementedError

    def _remember_outputs(self, training: Training) -> None:
        self.categories_, self.n_outputs_ = training.categories, training.y.shape[1]
        if len(classes := training.classes) == 1:
            self.classes_: Any = classes[0]
            self.n_classes_: Any = len(classes[0])
        elif classes:
            self.classes_, self.n_classes_ = classes, np.array([*map(len, classes)], np.int64)

    def _as_features(self, X: Any, n_threads: int) -> Table:
        return self._with_known_columns(X, partial(as_features, X, self.categories_, n_threads))

    def _means(self, X: Any) -> Floats:
        return self._walk(Predictor.means, X)

    def _leaves(self, X: Any) -> Indices:
        return self._walk(Predictor.nodes, X)

    def _walk(self, method: Any, X: Any) -> Array:
        n_threads = check_n_jobs(self.n_jobs)
        table = self._as_features(X, n_threads)
        if not self.verbose:  # even a silent bar is a cost to one row
            return np.asarray(method(self._predictor(), table, n_threads))
        with progress(len(table), "predicting", "row", self.verbose) as advance:
            return np.asarray(method(self._predictor(), table, n_threads, advance))


if TYPE_CHECKING:
    TreesMixin = Trees
else:
    TreesMixin = object


class ClassPredictions(TreesMixin):
    __metadata_request__predict = __metadata_request__predict_proba = NOT_METADATA
    _class_weight_forms: ClassVar[tuple[Any, ...]] = ("balanced", list)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @rowwise
    def predict(self, X: ArrayLike, check_input: bool = True) -> Array:
        """Return the likeliest class; ties go to the first. X is checked in any case."""
        return self._labels(self._means(X))

    @rowwise
    def predict_proba(self, X: ArrayLike, check_input: bool = True) -> Any:
        """Return each class's share of the leaf's weight. Several outputs give a list."""
        shares = self._by_output(self._means(X))
        return shares if len(shares) > 1 else shares[0]

    @rowwise
    def predict_log_proba(self, X: ArrayLike) -> Any:
        """Return the logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            logs = self._by_output(np.log(self._means(X)))
        return logs if len(logs) > 1 else logs[0]

    def _all_classes(self) -> list[Array]:
        return [
            np.asarray(each) for each in (self.classes_ if self.n_outputs_ > 1 else [self.classes_])
        ]

    def _by_output(self, values: Floats) -> list[Floats]:
        sizes = [*map(len, self._all_classes())]
        if sum(sizes) != values.shape[1]:
            raise ValueError(f"classes_ must have {values.shape[1]} entries, as the trees do.")
        return np.split(values, np.cumsum(sizes[:-1]), axis=1) if len(sizes) > 1 else [values]

    def _labels(self, values: Floats) -> Array:
        if self.n_outputs_ == 1 and len(self.classes_) == values.shape[1]:
            return np.asarray(np.asarray(self.classes_).take(values.argmax(axis=1)))
        outputs = zip(self._all_classes(), self._by_output(values), strict=True)
        columns = [classes.take(shares.argmax(axis=1)) for classes, shares in outputs]
        return side_by_side(columns)


class ValuePredictions(TreesMixin):
    __metadata_request__predict = NOT_METADATA

    @rowwise
    def predict(self, X: ArrayLike, check_input: bool = True) -> Floats:
        """Return the leaf's mean, or for the absolute error its median. X is always checked."""
        values = self._means(X)
        return values if values.shape[1] > 1 else values[:, 0]
