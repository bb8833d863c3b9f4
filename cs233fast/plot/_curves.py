"""Curves: an error, inertia or variance against k, a component or an iteration."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from cs233fast.kmeans import KMeans
from cs233fast.plot._models import fitted_with, unwrap
from cs233fast.plot._style import BLUE, ORANGE, RED, escape, group_style, new_axes, note_unnamed
from cs233fast.plot._texts import finish

_MOST_MARKERS = 30  # on one curve


def error_against_k(model: Any, *, ax: Axes | None = None) -> Axes:
    """Show each candidate's cross-validated error, its standard error, and the k that was chosen.

    Parameters
    ----------
    model : fitted KNeighborsClassifierCV
        With another `scoring` than accuracy, that score is shown instead.
    ax : Axes, default=None

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from cs233fast import KNeighborsClassifierCV, plot
    >>> model = KNeighborsClassifierCV([1, 7, 50]).fit(*load_iris(return_X_y=True))
    >>> plot.error_against_k(model).get_legend_handles_labels()[1][-1]
    'chosen: k = 7'
    """
    model = fitted_with(model, "n_neighbors_", "KNeighborsClassifierCV")
    results, by_accuracy = model.cv_results_, model.scoring in (None, "accuracy")
    ks, order = np.unique(np.asarray(results["param_n_neighbors"], int), return_index=True)
    scores = results["mean_test_score"][order]
    values = 1 - scores if by_accuracy else scores
    standard_error = results["std_test_score"][order] / np.sqrt(max(model.n_splits_ - 1, 1))
    ax = ax or new_axes()
    _curve(ax, ks, values, f"mean of {model.n_splits_:,} folds")
    band: dict[str, Any] = {"color": BLUE, "alpha": 0.2, "linewidth": 0}
    low, high = values - standard_error, values + standard_error
    ax.fill_between(ks, low, high, label="standard error", **band)
    ax.axvline(model.n_neighbors_, color=RED, ls="--", label=f"chosen: k = {model.n_neighbors_}")
    name = "Error" if by_accuracy else model.scoring if isinstance(model.scoring, str) else "Score"
    return finish(ax, title="Choosing k", xlabel="k", ylabel=name)


def elbow(
    X: ArrayLike,
    n_clusters: Iterable[int] | None = None,
    *,
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Fit `KMeans` for each k, and show its inertia.

    Parameters
    ----------
    X : array-like
    n_clusters : iterable of int, default=None
        None is 1 to 10, or to the number of rows if that is less.
    ax : Axes, default=None
    **settings
        For `KMeans`. Here the defaults are ``n_init=3`` and ``random_state=0``.

    Examples
    --------
    >>> from cs233fast import plot
    >>> plot.elbow([[0], [2], [10], [12]], [1, 2, 4]).lines[0].get_ydata().tolist()
    [104.0, 4.0, 0.0]
    """
    ks = sorted(range(1, min(np.shape(X)[0], 10) + 1) if n_clusters is None else n_clusters)
    if not ks:
        raise ValueError("n_clusters must list at least one number, and X have at least one row.")
    settings = {"n_init": 3, "random_state": 0, **settings}
    inertias = [KMeans(k, **settings).fit(X).inertia_ for k in ks]
    ax = ax or new_axes()
    _curve(ax, ks, inertias, "inertia")
    return finish(ax, title="Elbow curve", xlabel="k", ylabel="Inertia")


def explained_variance(model: Any, *, ax: Axes | None = None) -> Axes:
    """Show each component's share of the variance, and their running total.

    Parameters
    ----------
    model : fitted PCA or LinearDiscriminantAnalysis
    ax : Axes, default=None

    Examples
    --------
    >>> from cs233fast import PCA, plot
    >>> model = PCA().fit([[2, 0], [-2, 0], [0, 1], [0, -1]])
    >>> plot.explained_variance(model).lines[0].get_ydata().round(9).tolist()
    [0.8, 1.0]
    """
    shares = fitted_with(model, "explained_variance_ratio_", "PCA or LDA").explained_variance_ratio_
    ax, numbers = ax or new_axes(), np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, color=ORANGE, label="each")
    _curve(ax, numbers, np.cumsum(shares), "running total")
    ax.set_ylim(0, 1.04)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return finish(ax, title="Explained variance", xlabel="Component", ylabel="Share")


def training_curve(
    model: Any, X: ArrayLike | None = None, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Show how a fit went: a perceptron's mistakes in each epoch, logistic regression's objective
    or k-means' inertia after each step, the weighted error of each of AdaBoost's rounds, or a
    network's loss in each epoch, with any validation score on a second scale.

    Parameters
    ----------
    model : fitted perceptron, LogisticRegression, KMeans, AdaBoostClassifier or network
    X, y : array-like, default=None
        For AdaBoost only: also show the ensemble's error on these rows after each round.
    ax : Axes, default=None

    Examples
    --------
    >>> from cs233fast import Perceptron, plot
    >>> model = Perceptron(shuffle=False).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    >>> plot.training_curve(model).lines[0].get_ydata().tolist()
    [2, 3, 3, 2, 2, 3, 2, 1, 0]
    """
    final, steps = unwrap(model)
    if (X is None) != (y is None) or not (X is None or hasattr(final, "staged_score")):
        raise ValueError("X and y go together, and only with AdaBoost.")
    xlabel, ylabel, curves = _history(final)
    if X is not None:
        for step in steps:
            X = step.transform(X)
        curves["whole vote"] = 1 - np.array(list(final.staged_score(X, y)))
    ax, is_new = ax or new_axes(), ax is None
    for number, (name, values) in enumerate(curves.items()):
        _curve(ax, np.arange(1, len(values) + 1), values, name, number)
    note_unnamed(ax, len(curves))
    finish(ax, grow=is_new, title=type(final).__name__, xlabel=xlabel, ylabel=ylabel)
    if scores := getattr(final, "validation_scores_", None):
        _add_validation(ax, scores, len(final.loss_curve_))
    return ax


def _add_validation(ax: Axes, scores: list[float], n_epochs: int) -> None:
    name, twin = "validation score", ax.twinx()
    _curve(twin, np.arange(n_epochs - len(scores), n_epochs) + 1, scores, name, 1)
    twin.set_ylabel(name.capitalize())
    ax.legend(handles=[ax.lines[-1], *twin.lines], loc="center right")  # the scale is beside it


def _history(model: Any) -> tuple[str, str, dict[str, Any]]:
    """Return the labels of the x and y axes, and the curves by name."""
    if hasattr(model, "mistakes_per_epoch_"):
        classes = list(map(escape, model.classes_))
        names = classes if len(classes) > 2 else [f"{classes[1]} against {classes[0]}"]
        return "Epoch", "Mistakes", dict(zip(names, model.mistakes_per_epoch_, strict=True))
    if hasattr(model, "loss_history_"):
        return "Newton step", "Objective for each row", {"objective": model.loss_history_}
    if hasattr(model, "inertia_history_"):
        return "Iteration", "Inertia", {"inertia": model.inertia_history_}
    if hasattr(model, "loss_curve_"):
        return "Epoch", "Loss", {"training loss": model.loss_curve_}
    kinds = (
        "perceptron, logistic regression, k-means or AdaBoost of cs233fast, or network trained by "
        "SGD or Adam"
    )
    errors = fitted_with(model, "estimator_errors_", kinds).estimator_errors_
    return "Round", "Error", {"each round, weighted": errors[: len(model.estimators_)]}


def _curve(ax: Axes, counts: ArrayLike, values: ArrayLike, name: str, number: int = 0) -> None:
    every = -(-np.size(values) // _MOST_MARKERS)
    ax.plot(counts, np.asarray(values), markersize=4, markevery=every, **group_style(number, name))
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )
