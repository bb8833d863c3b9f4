import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
import sklearn.svm
import sklearn.tree
from matplotlib import pyplot
from matplotlib.collections import QuadMesh
from matplotlib.colors import to_rgba
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import cs233fast as fast
from cs233fast import plot
from cs233fast.plot._plane import Plane
from estimators import NAMES, classes, fitted, make, quietly
from support import run_python

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
WORDS = np.array(["ant", "bee", "cow"])


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def animals(n_columns=2, n_classes=3):
    X, y = classes(60, n_columns, n_classes)
    return X, WORDS[y]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def points(ax, label):
    (found,) = (each for each in ax.collections if each.get_label() == label)
    return np.asarray(found.get_offsets())


def dashed_lines(ax):
    sets = [each for each in ax.collections if isinstance(each, ContourSet) and each.levels[0] == 1]
    return [each.get_paths()[0].vertices for each in sets]


@pytest.mark.parametrize("n_columns", [1, 2, 5])
@pytest.mark.parametrize("name", [name for name in NAMES if is_classifier(make(name))])
def test_regions_for_every_classifier(name, n_columns, ax):
    X, y = animals(n_columns)
    model = fitted(name, X, y)
    assert plot.decision_regions(model, X, y, ax=ax, resolution=20) is ax
    assert legend(ax)[:3] == ["ant", "bee", "cow"]
    assert ("margin" in legend(ax)) == name.endswith("SVC")
    if n_wrong := np.count_nonzero(model.predict(X) != y):
        assert len(points(ax, "misclassified")) == n_wrong


def test_each_region_has_a_tint_of_its_class(ax):
    X, y = animals()
    model = fast.KNeighborsClassifier().fit(X, y)
    plot.decision_regions(model, X, y, ax=ax, resolution=25)
    (mesh,) = (each for each in ax.collections if isinstance(each, QuadMesh))
    corners = np.asarray(mesh.get_coordinates())
    middles = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    colours = {
        each.get_label(): each.get_facecolor()[0]
        for each in ax.collections
        if each.get_label() in WORDS
    }
    tints = [1 - 0.2 * (1 - colours[label]) for label in model.predict(middles)]
    assert_allclose(np.reshape(mesh.get_array(), (-1, 4)), tints)
    assert_allclose(colours["ant"], to_rgba("#0072B2"))
    assert_allclose(points(ax, "bee"), X[y == "bee"])


@pytest.mark.parametrize(
    "model",
    [
        fast.SVC(kernel="linear"),
        sklearn.svm.SVC(kernel="linear"),
        make_pipeline(StandardScaler(), fast.SVC(kernel="linear")),
        GridSearchCV(make_pipeline(StandardScaler(), fast.SVC()), {"svc__kernel": ["linear"]}),
        fast.LinearSVC(loss="hinge"),
    ],
    ids=["ours", "theirs", "pipeline", "search", "LinearSVC"],
)
def test_margins_and_support_vectors_are_where_the_scores_say(model, ax):
    X, y = animals(n_classes=2)
    plot.decision_regions(model.fit(X, y), X, y, ax=ax, resolution=30)
    for side, line in zip((-1, 1), dashed_lines(ax), strict=True):
        assert_allclose(model.decision_function(line), side)
    within = np.where(y == "bee", 1, -1) * model.decision_function(X) < 1.002
    assert sorted(points(ax, "support vector").tolist()) == sorted(X[within].tolist())


def test_a_class_has_its_margin_against_the_nearest_other(ax):
    X, y = np.array([[0.0, 0], [4, 0], [6, 0], [12, 0]]), WORDS[[0, 1, 1, 2]]
    model = fast.SVC(kernel="linear", C=np.inf).fit(X, y)
    plot.decision_regions(model, X, y, ax=ax, resolution=200)
    assert [set(line[:, 0].round(1)) for line in dashed_lines(ax)] == [{0}, {4, 6}, {12}]
    assert model.decision_function_shape == "ovr"


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("projection", ["pca", "lda"])
def test_the_grid_stands_for_rows_in_the_plane(projection, n_classes):
    X, y = animals(6, n_classes)
    plane = Plane(X * [1, 10, 100, 1, 1, 1] + 1e6, y, projection)
    grid = plane.grid(4)
    assert_allclose(plane.ask(None, plane.place, grid), np.dstack(np.meshgrid(*grid)), atol=1e-6)
    if projection == "lda":
        mean = plane.rows[y == "ant"].mean(axis=0)
        assert_allclose(
            plane.ask(None, lambda rows: rows, plane.place(mean)[:, None])[0, 0], mean, 0, 1e-6
        )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_name_the_axes_and_reach_the_model_as_frames(frame, ax):
    X, y = animals()
    table = frame({"length": X[:, 0], "width": X[:, 1]})
    plot.decision_regions(sklearn.tree.DecisionTreeClassifier().fit(table, y), table, y, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("length", "width")


def test_awkward_labels_and_a_class_that_is_not_shown(ax):
    X, y = classes(60, 2)
    y = np.array(["$\\no$", "_hidden", "plain"], object)[y]
    model = fast.LinearDiscriminantAnalysis().fit(X, y)
    plot.decision_regions(model, X[y != "plain"], y[y != "plain"], ax=ax, resolution=20)
    ax.figure.draw_without_rendering()
    assert legend(ax)[:3] == [r"\$\no\$", " _hidden", "plain"]


def test_crammer_and_singers_margin_is_against_the_best_other_class(ax):
    X, y = animals()
    model = sklearn.svm.LinearSVC(multi_class="crammer_singer", max_iter=10**5).fit(X, y)
    plot.decision_regions(model, X, y, ax=ax, resolution=20)
    own, scores = y[:, None] == WORDS, model.decision_function(X)
    within = scores[own] - np.where(own, -np.inf, scores).max(axis=1) < 1.001
    assert_array_equal(points(ax, "support vector"), X[within])


def test_cells_for_a_float32_frame_and_a_step_with_no_inverse(ax):
    table = pd.DataFrame(animals(3)[0].astype("f4"), columns=list("abc"))
    model = make_pipeline(Normalizer(), sklearn.cluster.KMeans(3, random_state=0)).fit(table)
    assert len(points(plot.kmeans_cells(model, table, ax=ax, resolution=20), "centre")) == 3


def test_prototypes(ax):
    X, y = animals()
    model = fast.CondensedNearestNeighbour().fit(X, y)
    assert plot.prototypes(model, X, y, ax=ax) is ax
    kept = model.sample_indices_
    assert_array_equal(points(ax, "cow"), X[kept][y[kept] == "cow"])
    assert sum(len(each.get_offsets()) for each in ax.collections) == len(X)
    assert legend(ax) == [*WORDS, "prototype", "absorbed"]
    with pytest.raises(ValueError, match="fitted on 60 rows"):
        plot.prototypes(model, X[:9], y[:9], ax=ax)


def test_cells_show_a_pipelines_centres_in_the_callers_units(ax):
    X = 100 * animals()[0]
    model = make_pipeline(StandardScaler(), fast.KMeans(3, tol=0, random_state=0)).fit(X)
    assert plot.kmeans_cells(model, X, ax=ax, resolution=20) is ax
    assert_allclose(points(ax, "centre"), [points(ax, f"cluster {k}").mean(0) for k in range(3)])


def test_pca_beside_lda_takes_a_pair_of_axes_or_one(ax):
    X, y = animals(5)
    pair = Figure().subplots(1, 2)
    assert plot.pca_beside_lda(X, y, ax=pair) is pair
    for panel, model in zip(pair, (fast.PCA(2), fast.LinearDiscriminantAnalysis()), strict=True):
        assert_allclose(points(panel, "bee"), model.fit_transform(X, y)[y == "bee"], atol=1e-9)
    assert plot.pca_beside_lda(X, y, ax=ax) is ax
    assert legend(ax.child_axes[1]) == list(WORDS)


def test_error_against_k_sorts_the_candidates(ax):
    model = fast.KNeighborsClassifierCV([9, 1, 3]).fit(*animals())
    assert plot.error_against_k(model, ax=ax) is ax
    errors = 1 - model.cv_results_["mean_test_score"][[1, 2, 0]]
    assert_array_equal(ax.lines[0].get_data(), [[1, 3, 9], errors])


def test_training_curves(ax):
    X, y = animals()
    with quietly():
        perceptron, logistic, boosted = (
            make(name).fit(X, y)
            for name in ("KernelPerceptron", "LogisticRegression", "AdaBoostClassifier")
        )
    assert plot.training_curve(perceptron, ax=ax) is ax
    assert legend(ax) == list(WORDS)
    plot.training_curve(logistic, ax=ax)
    plot.training_curve(boosted, X, y, ax=ax)
    expected = [*perceptron.mistakes_per_epoch_, logistic.loss_history_, boosted.estimator_errors_]
    for line, values in zip(ax.lines[:-1], expected, strict=True):
        assert_array_equal(line.get_ydata(), values)
    assert ax.lines[-1].get_ydata()[-1] == 1 - boosted.score(X, y)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda X, y: plot.training_curve(fast.SVC().fit(X, y)), TypeError, "fitted perceptron"),
        (lambda X, y: plot.training_curve(fast.LogisticRegression(), X, y), ValueError, "AdaBoost"),
        (lambda X, y: plot.explained_variance(fast.PCA()), TypeError, "fitted PCA"),
        (lambda X, y: plot.decision_regions(fast.SVC(), X, y), ValueError, "not fitted"),
        (lambda X, y: plot.decision_regions(None, X, y[:5]), ValueError, "label for each"),
        (lambda X, y: plot.decision_regions(None, X, y, projection="z"), ValueError, "projection"),
        (lambda X, y: plot.elbow(X, []), ValueError, "n_clusters"),
    ],
)
def test_a_refusal_leaves_no_empty_figure(draw, error, message):
    before = pyplot.get_fignums()
    with pytest.raises(error, match=message):
        draw(*animals())
    assert pyplot.get_fignums() == before


def test_without_matplotlib_the_error_gives_the_command():
    script = """
        import sys
        sys.modules["matplotlib"] = None
        try:
            from cs233fast import plot
        except ImportError as error:
            print(error)
    """
    assert run_python(script).endswith("pip install matplotlib")
