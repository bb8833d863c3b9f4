"""What the sweep times: the same call in both libraries, with defaults or a small and large k."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from benchmarks.sweep import objectives, work
from cs233fast._registry import ESTIMATORS


class Problem(NamedTuple):
    X: Any
    y: Any
    queries: Any


class Task(NamedTuple):
    module: str  # in scikit-learn
    run: Callable[..., object]  # of a module and a problem; it may also take n_jobs
    textbook: work.Textbook
    n_classes: int = 2
    power: float = 1  # of the row count, in the time
    takes_jobs: bool = False  # whether scikit-learn can gain from n_jobs
    takes_sparse: bool = True
    objective: Callable[[Any, Any, Any], float] | None = None  # of the model that `run` returns


def _fit_and_use(name: str, module: Any, problem: Problem, **settings: Any) -> object:
    model = getattr(module, name)(**settings).fit(problem.X, problem.y)
    if hasattr(model, "predict") or not hasattr(model, "labels_"):
        (getattr(model, "predict", None) or model.transform)(problem.queries)
    return model


def _distances(metric: str, module: Any, problem: Problem, **settings: Any) -> object:
    return module.pairwise_distances(problem.queries[:100], problem.X, metric, **settings)


def _silhouette(module: Any, problem: Problem, **settings: Any) -> object:
    return module.silhouette_score(problem.X, problem.y, **settings)


def _components(share: float, module: Any, problem: Problem, **settings: Any) -> object:
    wanted = max(round(share * min(problem.X.shape)), 2)
    return _fit_and_use("PCA", module, problem, n_components=wanted, **settings)


def _model(name: str, textbook: work.Textbook, **settings: Any) -> Task:
    return Task(str(ESTIMATORS[name].sklearn), partial(_fit_and_use, name, **settings), textbook)


def _classifiers(label: str, task: Task) -> dict[str, Task]:
    return {f"{label}, {k} classes": task._replace(n_classes=k) for k in (2, 20)}


TASKS: dict[str, Task] = {
    **{
        f"k-NN, k = {k}": _model("KNeighborsClassifier", work.queries(), n_neighbors=k)._replace(
            n_classes=5, takes_jobs=True
        )
        for k in (3, 80)
    },
    **{
        f"distances, {metric}": Task(
            "metrics", partial(_distances, metric), work.queries(100), takes_jobs=True
        )
        for metric in ("euclidean", "manhattan")
    },
    **{
        f"k-means, k = {k}": _model(
            "KMeans", work.passes(10, lambda k: k), n_clusters=k, max_iter=10, tol=0, random_state=0
        )._replace(n_classes=k)
        for k in (3, 50)
    },
    "k-means, defaults": _model("KMeans", work.passes())._replace(n_classes=8, power=1.2),
    "Perceptron, defaults": _model("Perceptron", work.passes())._replace(n_classes=5),
    **_classifiers(
        "Perceptron",
        _model("Perceptron", work.passes(5), max_iter=5, tol=None)._replace(takes_jobs=True),
    ),
    **_classifiers("SVC", _model("SVC", work.all_pairs)._replace(power=1.8)),
    **_classifiers(
        "LinearSVC",
        _model("LinearSVC", work.passes())._replace(power=1.2, objective=objectives.squared_hinge),
    ),
    **_classifiers(
        "logistic",
        _model("LogisticRegression", work.passes())._replace(objective=objectives.logistic),
    ),
    "logistic, L1": _model(
        "LogisticRegression", work.passes(), l1_ratio=1, solver="liblinear"
    )._replace(power=1.2, objective=objectives.l1_logistic),
    "AdaBoost, defaults": _model("AdaBoostClassifier", work.trees(50, 1, 1)),
    **_classifiers("AdaBoost", _model("AdaBoostClassifier", work.trees(5, 1, 1), n_estimators=5)),
    "tree, regression": _model("DecisionTreeRegressor", work.trees(1, 1))._replace(
        n_classes=20, power=1.2
    ),
    **_classifiers(
        "forest",
        _model("RandomForestClassifier", work.trees(10), n_estimators=10)._replace(
            power=1.2, takes_jobs=True
        ),
    ),
    "extra trees, defaults": _model("ExtraTreesClassifier", work.trees(100))._replace(
        n_classes=5, power=1.2
    ),
    **_classifiers("MLP", _model("MLPClassifier", work.passes(5, lambda _: 2 * 100), max_iter=5)),
    **_classifiers(
        "LDA", _model("LinearDiscriminantAnalysis", work.gram)._replace(takes_sparse=False)
    ),
    **_classifiers("RidgeClassifier", _model("RidgeClassifier", work.gram)),
    "PCA, 2 components": Task("decomposition", partial(_components, 0), work.passes(), 5),
    "PCA, half of them": Task(
        "decomposition", partial(_components, 0.5), work.gram, 5, takes_sparse=False
    ),
    "LinearRegression": _model("LinearRegression", work.gram),
    "Lasso": _model("Lasso", work.passes(), alpha=0.01),
    "LassoCV": _model("LassoCV", work.passes(5 * 100))._replace(power=1.2),
    "RidgeCV": _model("RidgeCV", work.gram)._replace(power=1.5),
    "LinearSVR": _model("LinearSVR", work.passes())._replace(
        power=1.2, objective=objectives.absolute_error
    ),
    "silhouette": Task("metrics", _silhouette, work.all_pairs, 5, power=2),
    "SVR": _model("SVR", work.all_pairs)._replace(power=2),
    "DBSCAN": _model("DBSCAN", work.all_pairs)._replace(power=2, takes_jobs=True),
    "KernelRidge": _model("KernelRidge", work.all_pairs, kernel="rbf")._replace(power=2.3),
}


def our_call(task: Task, problem: Problem, **settings: Any) -> Callable[[], object]:
    return partial(task.run, import_module("cs233fast"), problem, **settings)


def their_call(task: Task, problem: Problem, **settings: Any) -> Callable[[], object]:
    return partial(task.run, import_module(f"sklearn.{task.module}"), problem, **settings)
