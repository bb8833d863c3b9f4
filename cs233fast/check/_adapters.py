"""Our estimators and functions, with the signatures and results of the reference's."""

from typing import Any, cast

import numpy as np

from cs233fast import geometry
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.distance.metrics import make_metric
from cs233fast._kernels.kmeans.scores import Sketched
from cs233fast._kernels.neighbors.filtered import FilteredTiles
from cs233fast._kernels.neighbors.method import Method
from cs233fast._kernels.neighbors.planner import MethodName, Planner
from cs233fast._kernels.neighbors.search import Searcher
from cs233fast._kernels.neighbors.sketch import Scaling, Sketcher
from cs233fast.adaboost import AdaBoostClassifier
from cs233fast.check._findings import Array, Undecided
from cs233fast.condensed import CondensedNearestNeighbour
from cs233fast.kmeans import KMeans
from cs233fast.lda import LinearDiscriminantAnalysis
from cs233fast.least_squares import KernelRidge, LinearRegression, Ridge
from cs233fast.logistic import LogisticRegression
from cs233fast.neighbors import KNeighborsClassifier, KNeighborsRegressor
from cs233fast.pca import PCA
from cs233fast.perceptron import KernelPerceptron, Perceptron
from cs233fast.svm import SVC, LinearSVC


class _Insistent(Planner):
    """Tries one method first, however little it would pay."""

    first: MethodName

    def _suitable(self, n_queries: int, k: int) -> list[MethodName]:
        return [] if self.first == "scan" else list(dict.fromkeys([self.first, "direct"]))

    def _pays(self, name: MethodName) -> bool:
        return True

    def _build(self, name: MethodName, k: int, n_threads: int) -> Method | None:
        if name != "projected":
            return super()._build(name, k, n_threads)
        X, frame = self._X, Scaling.fit(self._X, self._metric.on_unit_rows)
        axes = np.linalg.svd(frame.apply(X[:100]).astype(float))[2][: -(-X.shape[1] // 3)]
        return FilteredTiles(X, self._metric, Sketcher(frame, axes.astype(np.float32)), n_threads)


def searcher_using(method: str, X: Array, metric: str = "euclidean", p: float = 2) -> Searcher:
    searcher = Searcher(X, make_metric(metric, p))
    searcher.planner = planner = _Insistent(searcher.X[:], searcher.metric)
    planner.first = cast(MethodName, method)
    return searcher


def nearest_neighbors(
    method: str, X: Array, queries: Array, k: int, n_threads: int = 2, **metric: Any
) -> Any:
    return searcher_using(method, X, **metric).nearest(queries, k, n_threads)


def radius_neighbors(
    method: str, X: Array, queries: Array, radius: float, n_threads: int = 2, **metric: Any
) -> Any:
    found = searcher_using(method, X, **metric).within(queries, radius, True, n_threads, silent)
    return [np.split(values, found.starts[1:-1]) for values in (found.distances, found.rows)]


def knn_predict(X: Array, y: Array, queries: Array, k: int, **options: Any) -> Any:
    return KNeighborsClassifier(k, **options).fit(X, y).predict(queries)


def knn_predict_proba(X: Array, y: Array, queries: Array, k: int, **options: Any) -> Any:
    return KNeighborsClassifier(k, **options).fit(X, y).predict_proba(queries)


def knn_regress(X: Array, y: Array, queries: Array, k: int, **options: Any) -> Any:
    return KNeighborsRegressor(k, **options).fit(X, y).predict(queries)


def condense(X: Array, y: Array, **options: Any) -> Any:
    return CondensedNearestNeighbour(**options).fit(X, y).sample_indices_


class _SketchingKMeans(KMeans):
    """It treats a few rows as it would many."""

    def _prepare(self, rows: Any, n_threads: int) -> Sketched:
        return Sketched(rows, n_threads)


def kmeans(X: Array, centres: Array, max_iter: int, *, sketches: bool = False) -> Any:
    model = (_SketchingKMeans if sketches else KMeans)(
        len(centres), init=centres, max_iter=max_iter, tol=0
    ).fit(X)
    return model.cluster_centers_, model.labels_


def perceptron(X: Array, y: Array, max_iter: int, **options: Any) -> Any:
    model = Perceptron(max_iter=max_iter, shuffle=False, **options).fit(X, y)
    mistakes = model.mistakes_per_epoch_[0].tolist()
    if model.stop_reason_[0] == "cycle":  # an average looks for no cycle, so it lists every epoch
        whole = Perceptron(max_iter=max_iter, shuffle=False, average=True).fit(X, y)
        mistakes += whole.mistakes_per_epoch_[0].tolist()[len(mistakes) :]
    return model.coef_[0], model.intercept_[0], mistakes


def kernel_perceptron(X: Array, y: Array, kernel: Any, max_iter: int) -> Any:
    model = KernelPerceptron(max_iter=max_iter, shuffle=False, **_settings_for(kernel)).fit(X, y)
    if model.stop_reason_[0] == "cycle" and model.n_iter_ < max_iter:
        raise Undecided("it stopped at a cycle, which the reference goes on repeating")
    return np.bincount(model.support_, np.abs(model.dual_coef_[0]), len(X))


def svm(X: Array, y: Array, kernel: Any, C: float, sample_weight: Any = None) -> Any:
    model = SVC(C=C, tol=1e-8, **_settings_for(kernel)).fit(X, y, sample_weight)
    return np.bincount(model.support_, np.abs(model.dual_coef_[0]), len(X)), model.intercept_[0]


def linear_svm(X: Array, y: Array, C: float, **options: Any) -> Any:
    model = LinearSVC(C=C, tol=1e-8, max_iter=10**6, **options).fit(X, y)
    return model.coef_, model.intercept_


def separable(X: Array, y: Array) -> bool:
    return bool(geometry.separate(X, y))


def logistic_regression(X: Array, y: Array, C: float) -> Any:
    model = LogisticRegression(C=C, tol=1e-7).fit(X, y)
    return model.coef_, model.intercept_


def adaboost(X: Array, y: Array, n_estimators: int, **options: Any) -> Any:
    model = AdaBoostClassifier(n_estimators=n_estimators, **options).fit(X, y)
    return model.estimators_, model.estimator_weights_[: len(model)]


def adaboost_predict(X: Array, y: Array, queries: Array, n_estimators: int) -> Any:
    return AdaBoostClassifier(n_estimators=n_estimators).fit(X, y).predict(queries)


def pca(X: Array, n_components: int) -> Any:
    model = PCA(n_components).fit(X)
    return model.components_, model.explained_variance_


def lda(X: Array, y: Array) -> Any:
    model = LinearDiscriminantAnalysis().fit(X, y)
    axes = model.scalings_.T
    return axes, np.einsum("ki,ij,kj->k", axes, model.between_scatter_, axes) / len(X)


def scatter_matrices(X: Array, y: Array) -> Any:
    model = LinearDiscriminantAnalysis().fit(X, y)
    return model.within_scatter_, model.between_scatter_


def lda_predict_proba(X: Array, y: Array, queries: Array, **options: Any) -> Any:
    return LinearDiscriminantAnalysis(**options).fit(X, y).predict_proba(queries)


def least_squares(X: Array, y: Array, alpha: float = 0) -> Any:
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(X, y)
    return model.coef_, model.intercept_


def kernel_ridge(X: Array, y: Array, kernel: Any, alpha: float) -> Any:
    return KernelRidge(alpha, **_settings_for(kernel)).fit(X, y).dual_coef_


def _settings_for(kernel: Any) -> dict[str, Any]:
    """Turn one of the reference's kernels into an estimator's parameters."""
    keywords = {"metric": "linear", "coef0": 1, **getattr(kernel, "keywords", {})}
    return {"kernel": keywords.pop("metric"), **keywords}
