"""Every fast path, with inputs that reach it, to be held against the reference on this CPU."""

import itertools
import math
import platform
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import cs233fast
import cs233ref
from cs233fast import geometry
from cs233fast._core.compile.target import VECTOR_BITS
from cs233fast._core.parallel.threads import in_processes
from cs233fast.check import _adapters as ours
from cs233fast.check import _inputs as inputs
from cs233fast.check._cases import Family, cases
from cs233fast.check._compare import Comparison
from cs233fast.check._inputs import Kind
from cs233fast.check._report import Report
from cs233fast.check._subjects import SUBJECTS
from cs233fast.check._subjects.kmeans import CENTRE_TIE, LABEL_TIE
from cs233fast.check._subjects.pca import ROTATION, SIGNS
from cs233fast.check._subjects.perceptron import NEAR_ZERO
from cs233fast.check._subjects.svm import ANOTHER_OPTIMUM
from cs233fast.check._verify import verify

_TAME = [inputs.ordinary, inputs.normal, inputs.ties, inputs.duplicates, inputs.zero_rows]
_MOVED = [*_TAME, inputs.offset, inputs.huge, inputs.tiny, inputs.mixed_units]
_OVERFLOWING = (inputs.beyond_float32, inputs.huge_cells)  # in float32
_METRICS = {"euclidean": 2, "manhattan": 2, "chebyshev": 2, "cosine": 2, "minkowski": 3}
_METHODS = {
    "scan": list(_METRICS),
    "direct": list(_METRICS),
    "kd_tree": [name for name in _METRICS if name != "cosine"],
    "filtered": ["euclidean", "cosine"],
    "projected": ["euclidean", "cosine"],
}


class Path(NamedTuple):
    """A fast path must agree with the reference, but for the freedoms that it is `allowed`."""

    name: str
    variant: str
    function: Callable[..., Any]
    kinds: Sequence[Kind] = inputs.KINDS
    rows: tuple[int, int] | None = None
    columns: tuple[int, int] | None = None
    options: dict[str, Any] | None = None
    allowed: tuple[str, ...] = ()
    within: float = math.inf
    n_cases: int = 42
    against: str = "reference"

    def check(self, seed: int) -> Report:
        families = [
            Family(kind.__name__, kind, self.rows, self.columns, dtype=dtype)
            for kind in self.kinds
            for dtype in (np.float64, np.float64 if kind in _OVERFLOWING else np.float32)
        ]
        families = [families[i] for i in np.random.default_rng(seed).permutation(len(families))]
        subject = SUBJECTS[self.name]
        comparison = Comparison(subject, self.function, self.options, self.allowed, self.within)
        title = f"{self.name} {self.variant}".strip()
        return comparison.report(title, cases(subject, families, self.n_cases, seed))


class LargeFit(NamedTuple):
    """Some methods start only at sizes that the reference is too slow for, so `verify` judges."""

    name: str
    variant: str
    model: Any
    shape: tuple[int, int]
    n_classes: int = 3
    against: str = "definition"

    def check(self, seed: int) -> Report:
        rng = np.random.default_rng(seed)
        X = (inputs.compressible(rng, *self.shape) + inputs.normal(rng, *self.shape)).astype("f4")
        y = (X[:, 0] + rng.normal(size=len(X))).argsort().argsort() * self.n_classes // len(X)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return verify(self.model.fit(X, y), X, y)


def this_cpu() -> str:
    return f"{platform.machine()}, with vectors of {VECTOR_BITS} bits"


def check_each(paths: Sequence[Path | LargeFit], seed: int) -> Iterator[Report]:
    """Most of a first run is compiling, so each algorithm gets a process while there are cores."""
    by_module = itertools.groupby(paths, lambda path: getattr(cs233ref, path.name).__module__)
    tasks = [partial(_check_group, list(group), seed) for _, group in by_module]
    return itertools.chain.from_iterable(in_processes(tasks))


def _check_group(paths: Sequence[Path | LargeFit], seed: int) -> list[Report]:
    return [path.check(seed) for path in paths]


def fast_paths() -> Iterator[Path | LargeFit]:
    yield from _distances()
    yield from _neighbours()
    yield from _margins()
    yield from _linear_models()


def _distances() -> Iterator[Path]:
    sizes: dict[str, Any] = {"rows": (1, 50), "columns": (1, 34)}
    for metric, p in _METRICS.items():
        options = {"metric": metric, "p": p}
        yield Path(
            "pairwise_distances", metric, cs233fast.pairwise_distances, options=options, **sizes
        )
    for metric in ("linear", "poly", "rbf", "sigmoid"):
        kinds = _MOVED if metric == "rbf" else _TAME
        yield Path(
            "pairwise_kernels",
            metric,
            cs233fast.pairwise_kernels,
            kinds,
            options={"metric": metric},
            **sizes,
        )
    doubles = partial(_in_float64, cs233fast.polynomial_features)
    yield Path("polynomial_features", "", doubles, _TAME)


def _neighbours() -> Iterator[Path | LargeFit]:
    sizes: dict[str, Any] = {"rows": (1, 400), "columns": (2, 34), "within": 0}
    for method, metrics in _METHODS.items():
        for metric in metrics:
            options = {"metric": metric, "p": _METRICS[metric]}
            search = partial(ours.nearest_neighbors, method)
            yield Path("nearest_neighbors", f"{method}, {metric}", search, options=options, **sizes)
        yield Path("radius_neighbors", method, partial(ours.radius_neighbors, method), **sizes)
    yield Path("knn_predict", "", ours.knn_predict)
    yield Path("knn_predict_proba", "", ours.knn_predict_proba, options={"weights": "distance"})
    yield Path("knn_regress", "", ours.knn_regress)
    yield Path("condense", "", ours.condense, rows=(1, 100), columns=(1, 17))
    yield LargeFit("condense", "filtered", cs233fast.CondensedNearestNeighbour(), (3000, 24))
    for variant, columns in (
        ("plain", (1, 20)),
        ("short rows", (1, 20)),
        ("long rows", (130, 140)),
    ):
        yield Path(
            "kmeans",
            variant,
            partial(ours.kmeans, sketches=variant != "plain"),
            rows=(1, 70),
            columns=columns,
            allowed=(CENTRE_TIE, LABEL_TIE),
        )
    yield LargeFit("kmeans", "boxes", cs233fast.KMeans(30, tol=0, random_state=0), (30_000, 2))
    yield LargeFit(
        "kmeans", "grouped centres", cs233fast.KMeans(100, tol=0, random_state=0), (4000, 140)
    )


def _margins() -> Iterator[Path | LargeFit]:
    for variant, options in (
        ("", {}),
        ("average", {"average": True}),
        ("pocket", {"pocket": True}),
    ):
        yield Path(
            "perceptron",
            variant,
            ours.perceptron,
            rows=(4, 40),
            columns=(1, 34),
            options=options,
            within=0,
        )
    yield Path("kernel_perceptron", "", ours.kernel_perceptron, _TAME, allowed=(NEAR_ZERO,))
    yield Path("svm", "", ours.svm, _TAME, allowed=(ANOTHER_OPTIMUM,))
    for kernel in ("rbf", "linear"):
        yield LargeFit("svm", kernel, cs233fast.SVC(kernel=kernel), (3000, 20))
    yield LargeFit("svm", "small pairs", cs233fast.SVC(), (600, 20), 8)
    for loss in ("squared_hinge", "hinge"):
        yield Path("linear_svm", loss, ours.linear_svm, _TAME, options={"loss": loss}, n_cases=10)
        yield LargeFit("linear_svm", loss, cs233fast.LinearSVC(loss=loss), (3000, 30))
    yield Path("signed_distance", "", geometry.signed_distance, _MOVED)
    yield Path("margin", "", geometry.margin, _MOVED)
    yield Path("separable", "", ours.separable, _MOVED)
    yield Path("mistake_bound", "", geometry.mistake_bound, _TAME, n_cases=10)
    yield Path("shatters", "", geometry.shatters, _TAME)
    yield Path("distance_contrast", "", geometry.distance_contrast, _MOVED)


def _linear_models() -> Iterator[Path | LargeFit]:
    yield Path("logistic_regression", "", ours.logistic_regression, _TAME)
    yield LargeFit(
        "logistic_regression", "float32 products", cs233fast.LogisticRegression(), (3000, 100), 5
    )
    yield LargeFit("logistic_regression", "wide", cs233fast.LogisticRegression(), (60, 400))
    for criterion in ("error", "gini"):
        options = {"criterion": criterion}
        yield Path("adaboost", f"{criterion}, histograms", ours.adaboost, options=options)
        yield LargeFit(
            "adaboost",
            f"{criterion}, sorted columns",
            cs233fast.AdaBoostClassifier(n_estimators=10, criterion=criterion),
            (2000, 20),
        )
    yield Path("adaboost_predict", "", ours.adaboost_predict)
    for variant, rows in (("tall", (10, 30)), ("wide", (3, 5))):
        yield Path("pca", variant, ours.pca, rows=rows, columns=(6, 9), allowed=(ROTATION, SIGNS))
    yield LargeFit("pca", "float32 products", cs233fast.PCA(3), (8000, 200))
    yield Path("scatter_matrices", "", ours.scatter_matrices, _TAME)
    yield Path("lda", "", ours.lda, _TAME)
    yield Path("lda_predict_proba", "", ours.lda_predict_proba, _TAME)
    for variant, rows in (("tall", (8, 16)), ("wide", (2, 4))):
        yield Path("least_squares", variant, ours.least_squares, _MOVED, rows, (4, 6))
    yield Path("least_squares", "ridge", ours.least_squares, _MOVED, options={"alpha": 1})
    yield LargeFit("least_squares", "float32 products", cs233fast.Ridge(), (3000, 400))
    yield LargeFit("least_squares", "wide float32 products", cs233fast.Ridge(), (400, 900))
    yield Path("kernel_ridge", "", ours.kernel_ridge, _TAME)


def _in_float64(function: Callable[..., Any], X: Any, *others: Any) -> Any:
    return function(X.astype(np.float64), *others)
