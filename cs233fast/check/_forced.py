"""Making small inputs take the methods that only large ones would."""

from typing import Any, cast

import numpy as np

from cs233fast._core.data.tables import Dense
from cs233fast._core.parallel.progress import silent
from cs233fast._kernels.distance.metrics import make_metric
from cs233fast._kernels.kmeans.scores import Sketching
from cs233fast._kernels.neighbors.filtered import FilteredTiles
from cs233fast._kernels.neighbors.method import Method
from cs233fast._kernels.neighbors.planner import MethodName, Planner
from cs233fast._kernels.neighbors.radius import within
from cs233fast._kernels.neighbors.search import Searcher
from cs233fast._kernels.neighbors.sketch import Scaling, Sketcher
from cs233fast.check._engine.numerics import Array
from cs233fast.kmeans import KMeans


class _ForcedPlanner(Planner):
    """Tries one method first, however little it would pay."""

    first: MethodName

    def _suitable(self, n_queries: int, k: int) -> list[MethodName]:
        return [] if self.first == "scan" else list(dict.fromkeys([self.first, "direct"]))

    def _worth_building(self, name: MethodName, suitable: list[MethodName]) -> bool:
        return True

    def _build(self, name: MethodName, k: int, n_threads: int) -> Method | None:
        if name != "projected":
            return super()._build(name, k, n_threads)
        X = self._X.dense()
        frame = Scaling.fit(X, self._metric.on_unit_rows)
        axes = np.linalg.svd(frame.apply(X[:100]).astype(float))[2][: -(-X.shape[1] // 3)]
        return FilteredTiles(X, self._metric, Sketcher(frame, axes.astype(np.float32)), n_threads)


def searcher_using(method: str, X: Array, metric: str = "euclidean", p: float = 2) -> Searcher:
    searcher = Searcher(Dense(X), make_metric(metric, p))
    searcher.planner = planner = _ForcedPlanner(searcher.X, searcher.metric)
    planner.first = cast(MethodName, method)
    return searcher


class SketchingKMeans(KMeans):
    """It treats a few rows as it would many."""

    def _prepare(self, rows: Any, n_threads: int) -> Sketching:
        return Sketching(rows, n_threads)


def nearest_neighbors(
    method: str, X: Array, queries: Array, k: int, n_threads: int = 2, **metric: Any
) -> Any:
    return searcher_using(method, X, **metric).nearest(Dense(queries), k, n_threads)


def radius_neighbors(
    method: str, X: Array, queries: Array, radius: float, n_threads: int = 2, **metric: Any
) -> Any:
    found = within(
        searcher_using(method, X, **metric), Dense(queries), radius, True, n_threads, silent
    )
    return [np.split(values, found.starts[1:-1]) for values in (found.distances, found.rows)]
