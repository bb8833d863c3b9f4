"""Choosing a search method, and building its index once enough queries have come to pay for it.

The choice only ever affects speed.
"""

import os
import threading
from collections import Counter
from typing import Literal

from cs233fast._core.compile.target import SHORT
from cs233fast._core.data.sparse import Sparse
from cs233fast._core.data.tables import Table
from cs233fast._kernels.distance.metrics import Metric
from cs233fast._kernels.neighbors.direct import DirectTiles, KdTree
from cs233fast._kernels.neighbors.filtered import FilteredTiles, has_filter
from cs233fast._kernels.neighbors.filtered_scan import FilteredScan
from cs233fast._kernels.neighbors.inverted_index import InvertedIndex
from cs233fast._kernels.neighbors.method import Method
from cs233fast._kernels.neighbors.projection import find_projection, projection_may_pay
from cs233fast._kernels.neighbors.scan import Scan, has_tiles
from cs233fast._kernels.neighbors.sketch import Scaling, Sketcher

MethodName = Literal[
    "kd_tree", "projected", "filtered", "filtered_scan", "direct", "scan", "inverted_index"
]

# A term is one column of one pair of rows. Each pair also costs as much as 8 to 16 more terms.
_TRIVIAL_WORK = 1 << 19  # terms that a scan adds while an indexed search is still setting up
_LEAST_FILTERED_TERMS = 1 << 14  # per query; fewer are added faster than it is sketched
_QUERIES_PER_INDEX = 48  # scans that cost as much as building an index
_FEWEST_WIDE_COLUMNS = 64  # with fewer, a tile saves too little of a pair's cost to put that off
_FEWEST_TO_SKETCH = 20  # queries whose scan costs as much as sketching the rows


class Planner:
    def __init__(self, X: Table, metric: Metric) -> None:
        self._X, self._metric = X, metric
        self._fallback: tuple[MethodName, Method] = (
            ("inverted_index", InvertedIndex(Sparse.of(X), metric))
            if X.is_sparse
            else ("scan", Scan(X.dense(), metric))
        )
        self._indexes: dict[MethodName, Method | None] = {}
        self._n_asked: Counter[MethodName] = Counter()
        self._locks: dict[int, threading.Lock] = {}  # by process: a fork may copy a held lock

    def choose(
        self,
        n_queries: int,
        k: int,
        n_threads: int,
        failed: MethodName | None = None,
        by_radius: bool = False,
    ) -> tuple[MethodName, Method]:
        """Return the method for a batch of queries, or for those that `failed` left unanswered."""
        names = [] if self._X.is_sparse else self._suitable(n_queries, k)
        if failed is not None:
            names = names[names.index(failed) + 1 :] if failed in names else []
        if failed is not None or by_radius:  # it would pass too many rows, or use one thread
            names = [name for name in names if name != "filtered_scan"]
        for name in names:
            if (method := self._indexes.get(name)) is not None:  # once built, it needs no lock
                return name, method
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                self._n_asked[name] += n_queries
                if name not in self._indexes and self._worth_building(name, names):
                    self._indexes[name] = self._build(name, k, n_threads)
                method = self._indexes.get(name)
            if method is not None:
                return name, method
        return self._fallback

    def _suitable(self, n_queries: int, k: int) -> list[MethodName]:
        """Return the indexes that fit, each the fallback of the one before. Then a scan."""
        (n_rows, n_features), metric = self._X.shape, self._metric
        work = n_queries * n_rows * (n_features + 8) * metric.cost
        if n_queries >= SHORT and has_tiles(metric, n_features) and work <= 12 * _TRIVIAL_WORK:
            return []
        if work <= 2 * _TRIVIAL_WORK:
            # Depth-first search needs no set-up, and in few columns is rarely slower than a scan.
            return ["kd_tree"] if metric.minkowski and n_features <= 24 and n_rows >= 2048 else []
        if metric.minkowski and n_features <= 4:
            return ["kd_tree"]
        worth_filtering = 8 * k <= n_rows and n_rows * (n_features + 16) >= _LEAST_FILTERED_TERMS
        if worth_filtering and has_filter(metric, n_features):
            if n_features >= _FEWEST_WIDE_COLUMNS and n_queries >= _FEWEST_TO_SKETCH:
                return ["projected", "filtered", "filtered_scan", "direct"]
            return ["projected", "filtered", "direct"]
        return ["direct"] if metric.minkowski or metric.uses_dot_products else []

    def _worth_building(self, name: MethodName, suitable: list[MethodName]) -> bool:
        if name == "projected":
            return projection_may_pay(self._X.dense(), self._n_asked[name])
        if name == "filtered" and "filtered_scan" in suitable:
            return self._n_asked[name] > FilteredScan.block_rows
        width = self._X.shape[1]
        is_quick = width >= _FEWEST_WIDE_COLUMNS and has_tiles(self._metric, width)
        least = 0 if name == "filtered_scan" else _QUERIES_PER_INDEX * (3 if is_quick else 1)
        return self._n_asked[name] >= least

    def _build(self, name: MethodName, k: int, n_threads: int) -> Method | None:
        X, metric = self._X.dense(), self._metric
        if name == "kd_tree":
            return KdTree(X, metric, n_threads)
        if name == "direct":
            return DirectTiles(X, metric, n_threads)
        scaling = Scaling.fit(X, metric.on_unit_rows)
        if name == "filtered_scan":
            return FilteredScan(X, metric, Sketcher(scaling))
        if name == "filtered":
            return FilteredTiles(X, metric, Sketcher(scaling), n_threads)
        sketcher = find_projection(X, scaling, k, self._n_asked[name])
        return None if sketcher is None else FilteredTiles(X, metric, sketcher, n_threads)
