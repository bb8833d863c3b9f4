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
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import cs233fast as fast
from cs233fast import DecisionTreeClassifier, RandomForestRegressor, plot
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
        OneVsRestClassifier(sklearn.svm.SVC(kernel="linear")),
        RFE(fast.SVC(kernel="linear", tol=2e-4), n_features_to_select=1),
        FixedThresholdClassifier(fast.SVC(kernel="linear"), threshold=0.5),
    ],
    ids=["ours", "theirs", "pipeline", "search", "LinearSVC", "rest", "RFE", "threshold"],
)
def test_margins_and_support_vectors_are_where_the_scores_say(model, ax):
    X, y = animals(n_classes=2)
    plot.decision_regions(model.fit(X, y), X, y, ax=ax, resolution=30)
    for side, line in zip((-1, 1), dashed_lines(ax), strict=True):
        assert_allclose(model.decision_function(line), side)
    within = np.where(y == "bee", 1, -1) * model.decision_function(X) < 1.002
    assert sorted(points(ax, "support vector").tolist()) == sorted(X[within].tolist())


@pytest.mark.parametrize(
    "svm",
    [
        sklearn.svm.SVC(kernel="linear"),
        make_pipeline(StandardScaler(), fast.SVC(kernel="linear", tol=2e-4)),
        fast.LinearSVC(loss="hinge"),
    ],
    ids=["theirs", "pipeline", "LinearSVC"],
)
def test_one_against_the_rest_has_a_margin_for_each_class(svm, ax):
    X, y = animals()
    X += 3 * (y[:, None] == WORDS[1:])  # so that no class lies between the others
    model = OneVsRestClassifier(svm).fit(X, y)
    plot.decision_regions(model, X, y, ax=ax, resolution=30)
    for member, line in zip(model.estimators_, dashed_lines(ax), strict=True):
        assert_allclose(member.decision_function(line), 1)
    margins = np.where(y[:, None] == WORDS, 1, -1) * model.decision_function(X)
    within = margins.min(axis=1) < 1.002
    assert sorted(points(ax, "support vector").tolist()) == sorted(X[within].tolist())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda svm, X, y: OneVsOneClassifier(svm),
        lambda svm, X, y: CalibratedClassifierCV(svm, ensemble=False),
        lambda svm, X, y: FrozenEstimator(svm.fit(X, y)),
    ],
    ids=["pairs", "calibrated", "frozen"],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_wrapper_shows_the_margins_of_the_svm_alone(wrap, n_classes):
    X, y = animals(2, n_classes)
    table, svm = pd.DataFrame(X, columns=["a", "b"]), sklearn.svm.SVC(kernel="linear", tol=1e-9)
    alone, wrapped = Figure().subplots(2)
    for model, ax in ((svm, alone), (wrap(svm, table, y), wrapped)):
        plot.decision_regions(model.fit(table, y), table, y, ax=ax, resolution=20)
    assert_allclose(np.vstack(dashed_lines(wrapped)), np.vstack(dashed_lines(alone)), atol=1e-4)
    rings = [sorted(points(ax, "support vector").tolist()) for ax in (alone, wrapped)]
    assert rings[0] == rings[1]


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
    assert_allclose(
        plane.evaluate(None, plane.project, grid), np.dstack(np.meshgrid(*grid)), atol=1e-6
    )
    if projection == "lda":
        mean = plane.rows[y == "ant"].mean(axis=0)
        assert_allclose(
            plane.evaluate(None, lambda rows: rows, plane.project(mean)[:, None])[0, 0],
            mean,
            0,
            1e-6,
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


def condensed(X, y, **settings):
    return plot.prototypes(fast.CondensedNearestNeighbour().fit(X, y), X, y, **settings)


def regions(X, y, **settings):
    model = sklearn.tree.DecisionTreeClassifier(random_state=0).fit(X, y)
    return plot.decision_regions(model, X, y, resolution=8, **settings)


def mistakes(X, y, **settings):
    with quietly():
        model = fast.Perceptron(max_iter=3).fit(X, y)
    return plot.training_curve(model, **settings)


def both_planes(X, y, ax=None):
    drawn = plot.pca_beside_lda(X, y, ax=ax)
    return (drawn if ax is None else ax.child_axes)[1]


@pytest.mark.parametrize("dtype", ["boolean", "Int64", "object", "category"])
@pytest.mark.parametrize("draw", [regions, condensed, both_planes])
def test_nullable_labels_are_written_as_they_were_given(draw, dtype, ax):
    X, y = classes(60, 2, 2)
    y = pd.Series(y == 1, dtype="boolean").astype(dtype)
    if draw is regions and dtype in ("object", "category"):  # which scikit-learn does not take
        model = sklearn.tree.DecisionTreeClassifier().fit(X, y.astype(float))
        plot.decision_regions(model, X, y, ax=ax, resolution=8)
    else:
        ax = draw(X, y, ax=ax)
    assert legend(ax)[:2] == (["0", "1"] if dtype == "Int64" else ["False", "True"])


def test_a_curve_names_nullable_booleans(ax):
    X, y = classes(60, 2, 2)
    assert legend(mistakes(X, pd.Series(y == 1, dtype="boolean"), ax=ax)) == ["True against False"]


@pytest.mark.parametrize("draw", [regions, condensed, mistakes, both_planes])
def test_a_new_figure_grows_to_name_every_class(draw):
    X, y = classes(200, 3, 50)
    names = np.array([f"Species number {k:02} of a long and learned name" for k in range(50)])
    ax = draw(X, names[y])
    figure = ax.figure
    pyplot.close(figure)
    figure.draw_without_rendering()
    assert legend(ax)[:50] == list(names)
    assert min(ax.bbox.size) > 4 * figure.dpi
    assert all(map(figure.bbox.contains, *ax.get_legend().get_window_extent().corners().T))


@pytest.mark.parametrize(
    ("draw", "size"), [(regions, (6.4, 4.8)), (mistakes, (3, 2.5)), (both_planes, (9, 4))]
)
def test_long_texts_give_way_on_the_callers_figure(draw, size):
    X, y = classes(200, 2, 50)
    names = np.array([f"{'long ' * 20}\n{k:02}{' name' * 20}" for k in range(50)])
    figure = Figure(size, layout="constrained")
    panel = figure.subplots()
    ax = draw(pd.DataFrame(X, columns=["line\n" * 40, "wide" * 90]), names[y], ax=panel)
    figure.draw_without_rendering()
    assert tuple(figure.get_size_inches()) == size
    assert (panel.get_position().size > [0.35, 0.6]).all()
    assert all(f"{k:02}" in legend(ax)[k] for k in range(3))
    assert len(set(legend(ax))) == len(legend(ax))
    assert len(legend(ax)) >= 50 or legend(ax)[-5] == f"{51 - len(legend(ax))} more"
    for text in (ax.get_legend(), ax.xaxis.label, ax.yaxis.label):
        assert all(map(figure.bbox.padded(1).contains, *text.get_window_extent().corners().T))


def test_the_legend_counts_the_classes_that_have_no_look_of_their_own():
    ax = Figure((20, 10)).subplots()
    assert legend(condensed(*classes(120, 2, 60), ax=ax))[55:57] == ["55", "4 more repeat these"]


COLLINEAR = {
    "plain": lambda t: t * [1, 2.1, -0.3],
    "two columns": lambda t: t * [1, 2.1],
    "units": lambda t: t * [1e9, 2.1, -0.3e-9],
    "offset": lambda t: t * [1, 2.1, -0.3] + 1e12,
    "float32": lambda t: (t * [1, 2.1, -0.3] + 1e4).astype("f4"),
    "standardised": lambda t: StandardScaler().fit_transform(t * [1, 1.8, 0.8] + [290, 62, 14]),
    "mixed frame": lambda t: pd.DataFrame(t * [1, 2.1, -0.3]).astype({1: "f4"}),
    "wide": lambda t: (t * np.linspace(1, 2, 800) + 1e3).astype("f4"),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", COLLINEAR)
def test_collinear_columns_have_no_second_direction(kind, n_classes):
    t, y = animals(1, n_classes)
    for panel in plot.pca_beside_lda(COLLINEAR[kind](t), y, ax=Figure().subplots(2)):
        across, up = np.vstack([points(panel, word) for word in WORDS[:n_classes]]).T
        assert not up.any()
        assert panel.get_ylabel() == "No spread"
        assert abs(np.corrcoef(across, t[np.argsort(y, kind="stable"), 0])[0, 1]) > 1 - 1e-6


def test_regions_and_cells_of_collinear_columns_are_bands():
    t, y = animals(1)
    X, (left, right) = COLLINEAR["plain"](t), Figure().subplots(2)
    plot.decision_regions(fast.SVC().fit(X, y), X, y, ax=left, resolution=20)
    plot.kmeans_cells(fast.KMeans(3, random_state=0).fit(X), X, ax=right, resolution=20)
    for ax in (left, right):
        colours = ax.collections[0].get_array()
        assert ax.get_ylim() == (-1, 1)
        assert (colours == colours[0]).all()
        assert len(np.unique(colours[0], axis=0)) == 3


@pytest.mark.parametrize("projection", ["pca", "lda"])
@pytest.mark.parametrize(
    "mixing", [[[1, 1, 1], [0, 1e-9, 0]], [[1e15, 0, 0], [0, 1, 2]]], ids=["thin", "units"]
)
def test_a_faint_second_direction_is_still_shown(mixing, projection):
    t, y = animals(2, 2)
    across, up = Plane(t @ mixing, y, projection).points.T
    plane = np.column_stack([across / across.std(), up / up.std(), np.ones(len(t))])
    assert_allclose(plane @ np.linalg.lstsq(plane, t, rcond=None)[0], t, atol=1e-3)


def test_a_constant_column_rounded_two_ways_is_drawn_flat(ax):
    t, y = animals(1)
    regions(np.column_stack([t, np.resize([0.3, 0.1 + 0.2], len(t))]), y, ax=ax)
    assert_allclose(ax.get_ylim(), (-0.7, 1.3))


def test_crammer_and_singers_margin_is_against_the_best_other_class(ax):
    X, y = animals()
    model = sklearn.svm.LinearSVC(multi_class="crammer_singer", max_iter=10**7, random_state=0).fit(
        X, y
    )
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
        (lambda X, y: plot.decision_regions(None, X, X[:, 0] * np.nan), ValueError, "NaN"),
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


def test_a_tree_shows_its_tests_and_predictions():
    rows = pd.DataFrame({"kind": pd.Categorical(list("aabbcc")), "price $": [1, 2, 1, 2, 1, 9.0]})
    model = DecisionTreeClassifier().fit(rows, list("xxyyxz"))
    texts = [text.get_text() for text in plot.tree(model).texts]
    assert "kind in {b}\nx (50%)\n6 rows" in texts
    close = DecisionTreeClassifier().fit(
        [[51.5071], [51.5073], [51.5075], [np.nan]], [0, 1, 1, 0], [1, 2, 2, 1]
    )
    assert any(
        text.get_text().replace("\n", " ").startswith("x[0] ≤ 51.5072 or missing")
        for text in plot.tree(close).texts
    )
    assert any(text.startswith("price \\$ ≤ 5.5") for text in texts)
    assert sum(" row" in text.get_text() for text in plot.tree(model, max_depth=1).texts) == 3


def test_importances_come_largest_first():
    rows = np.random.default_rng(0).normal(size=(200, 30))
    model = RandomForestRegressor(5, random_state=0).fit(rows, 3 * rows[:, 7] + rows[:, 2])
    ax = plot.importances(model, most=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x[7]", "x[2]"]
    assert [bar.get_width() for bar in ax.patches] == model.feature_importances_[[7, 2]].tolist()
    assert len(plot.tree(model[0], max_depth=2).lines) == 6


def test_a_networks_curves_are_its_losses_and_scores(ax):
    model = fitted("MLPClassifier", *animals(), early_stopping=True)
    plot.training_curve(make_pipeline(model), ax=ax)
    assert legend(ax) == ["training loss", "validation score"]
    assert ax.lines[0].get_ydata().tolist() == model.loss_curve_
    assert ax.figure.axes[1].lines[0].get_ydata().tolist() == model.validation_scores_
    with pytest.raises(TypeError, match="SGD or Adam"):
        plot.training_curve(fitted("MLPClassifier-lbfgs", *animals()), ax=ax)


@pytest.mark.parametrize("n_channels", [1, 2, 3])
def test_filters_are_drawn_the_right_way_up(n_channels, ax):
    X, y = animals(20 * n_channels)
    model = fitted("CNNClassifier", X, y, image_shape=(4, 5, n_channels), max_iter=1)
    model.coefs_[0][:] = 0
    model.coefs_[0][0, 2, 0, 0] = 5
    picture = np.asarray(plot.filters(model, ax=ax).images[0].get_array())
    assert np.argwhere(picture[..., 0] > picture[..., 2] + 0.1).tolist() == [[1, 3]]
    assert ax.get_title() == "The first layer: 4 filters"


@pytest.mark.parametrize(
    ("n_columns", "shape", "size"), [(9, None, (9, 9)), (6, None, (9, 8)), (6, (2, 3), (7, 9))]
)
def test_an_mlps_units_are_drawn_as_images(n_columns, shape, size, ax):
    model = fitted("MLPRegressor", *classes(20, n_columns))
    plot.filters(model, image_shape=shape, most=4, ax=ax)
    assert ax.images[0].get_array().shape[:2] == size
    assert "4 of 12 units" in ax.get_title()


def test_a_confusion_matrix_has_a_line_for_each_true_class(ax):
    model = fast.KNeighborsClassifier(1).fit([[0], [1], [2]], WORDS)
    plot.confusion_matrix(model, [[0], [1], [1], [1]], ["ant", "ant", "ant", "bee"], ax=ax)
    counts = {text.get_position()[::-1]: text.get_text() for text in ax.texts}
    assert counts == {(0, 0): "1", (0, 1): "2", (1, 1): "1"}
    assert [label.get_text() for label in ax.get_yticklabels()] == WORDS.tolist()
    assert ax.get_title() == "Accuracy 0.5000"
    with pytest.raises(ValueError, match="must have 3 entries"):
        plot.confusion_matrix(model, [[0]], ["ant"], class_names=["one"], ax=ax)
