"""A scikit-learn program under the accelerator: the same meaning, with our code doing the work."""

import copy
import gc
import inspect
import pickle
import subprocess
import sys
from importlib import import_module

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, ensemble, linear_model, metrics, neighbors, tree
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import cs233fast
from cs233fast._registry import ESTIMATORS, PUBLIC
from cs233fast.accel import _models, _rules
from estimators import answers, classes
from support import run_python, skip_on_older_scikit_learn

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::UserWarning", "ignore:invalid value encountered in cast"
)
X, y = classes(120, 5)
NAMES = [name for name, entry in ESTIMATORS.items() if entry.sklearn]
DRAWING = "Tree", "Forest", "AdaBoost", "KMeans", "Perceptron", "LinearSVR"  # by other generators
SMALL = {"n_estimators": 4, "random_state": 0, "radius": 9.0, "Cs": [0.1], "eps": 1.5}


@pytest.fixture(autouse=True)
def known_release():
    skip_on_older_scikit_learn("have other private attributes")


@pytest.fixture
def on():
    with cs233fast.accelerate() as acceleration:
        yield acceleration


def theirs(name):
    return getattr(import_module(f"sklearn.{PUBLIC[name].sklearn}"), name)


def make(name):
    model = theirs(name)()
    settings = {key: value for key, value in SMALL.items() if key in model.get_params()}
    settings.pop("eps" if name != "DBSCAN" else "", None)
    return model.set_params(**settings, **{"max_iter": 5} if "MLP" in name else {})


def counts(acceleration, name):
    tally = acceleration.calls()[name]
    return tally.n_here, list(tally.fallbacks)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_estimator_runs_here_and_leaves_a_plain_model(name, dtype):
    rows = pd.DataFrame(X.astype(dtype)).add_prefix("column")
    expected = answers(plain := make(name).fit(rows, y), rows)
    with cs233fast.accelerate() as acceleration:
        found = answers(model := make(name).fit(rows, y), rows)
        saved = pickle.dumps(model)
    assert acceleration.calls()[name].n_here
    assert not acceleration.calls()[name].fallbacks
    assert (type(model), repr(model), b"cs233fast" in saved) == (type(plain), repr(plain), False)
    public = [{key for key in vars(each) if key[0] != "_"} for each in (model, plain)]
    assert public[0] == public[1]
    loaded = answers(pickle.loads(saved), rows)
    for method, values in expected.items():
        assert (found[method].dtype, found[method].shape) == (values.dtype, values.shape), method
        assert_allclose(loaded[method], found[method], atol=2e-3, err_msg=method)
        if not any(part in name for part in DRAWING):
            signs = (
                np.sign(values[0] * found[method][0])
                if "Discriminant" in name and method == "transform"
                else 1
            )
            assert_allclose(found[method] * signs, values, atol=0.03, err_msg=method)


@pytest.mark.parametrize("name", _rules.FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_function_runs_here(name, dtype):
    rows = np.abs(X[:, :2]).astype(dtype)
    arguments = (rows, y) if "silhouette" in name else (rows, rows[:7])
    expected = np.asarray(theirs(name)(*arguments))
    with cs233fast.accelerate() as acceleration:
        found = np.asarray(theirs(name)(*arguments))
    assert counts(acceleration, name) == (1, [])
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, 1e-4, 2e-3)


def test_the_work_is_ours(on):
    """scikit-learn's brute force loses these digits, also in names imported before."""
    rows, query = 1.7e9 + np.arange(40.0)[:, None] * np.ones(20), np.full((1, 20), 1.7e9 + 7.25)
    assert neighbors.NearestNeighbors(n_neighbors=2).fit(rows).kneighbors(query)[1].tolist() == [
        [7, 8]
    ]
    assert rbf_kernel(query, rows).argmax() == metrics.pairwise_distances(query, rows).argmin() == 7


def test_undoing_restores_every_class_and_name():
    def state():
        classes = [dict(vars(theirs(name))) for name in NAMES]
        return (
            classes,
            [cell.cell_contents for cell in rbf_kernel.__closure__],
            dict(joblib.parallel.BACKENDS),
        )

    before, signature = state(), inspect.signature(SVC.fit)
    acceleration = cs233fast.accelerate()
    assert cs233fast.accelerate() is acceleration
    assert state() != before
    assert inspect.signature(SVC.fit) == signature
    expected = (model := SVC().fit(X, y)).predict(X)
    acceleration.undo()
    assert state() == before
    assert_array_equal(model.predict(X), expected)
    assert counts(acceleration, "SVC") == (2, [])


def test_a_notebook_loads_and_unloads_it():
    cs233fast.load_ipython_extension(None)
    try:
        assert hasattr(SVC, "to_sklearn")
    finally:
        cs233fast.unload_ipython_extension(None)
    assert not hasattr(SVC, "to_sklearn")


def test_scikit_learns_defaults_hold(on):
    assert linear_model.Perceptron().fit(X, y).n_iter_ < 50
    stump = ensemble.AdaBoostClassifier(n_estimators=1).fit(X, y > 0).estimators_[0]
    on.undo()
    gini = tree.DecisionTreeClassifier(max_depth=1).fit(X, y > 0)
    assert_array_equal(stump.tree_.threshold, gini.tree_.threshold)
    assert_allclose(stump.tree_.impurity, gini.tree_.impurity)


@pytest.mark.parametrize(
    ("model", "extra", "reason"),
    [
        (SVC(kernel=lambda A, B: A @ B.T), {}, "is a function"),
        (SVC(), {"sample_weight": 1 + y}, 'gamma="scale"'),
        (linear_model.Lasso(warm_start=True), {}, "warm_start"),
        (
            ensemble.AdaBoostClassifier(linear_model.SGDClassifier(), random_state=0),
            {},
            "other than",
        ),
    ],
)
def test_what_we_do_not_support_gives_scikit_learns_own_result(model, extra, reason):
    expected = clone(model).fit(X, y, **extra).predict(X)
    with cs233fast.accelerate() as acceleration:
        assert_array_equal(model.fit(X, y, **extra).predict(X), expected)
    assert reason in acceleration.report()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SVC(C=-1).fit(X, y), "The 'C' parameter of SVC"),
        (lambda: SVC().fit(X * np.nan, y), "SVC does not accept missing values"),
        (lambda: SVC().predict(X), "not fitted yet"),
        (lambda: linear_model.LogisticRegression(l1_ratio=1).fit(X, y), "lbfgs supports only"),
        (lambda: neighbors.KNeighborsClassifier().fit(X, y).predict(X[:, :2]), "has 2 features"),
    ],
)
def test_errors_are_scikit_learns(call, message, on):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_unknown_release_is_left_alone(on, monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "9.0.1")
    SVC().fit(X, y)
    assert counts(on, "SVC")[0] == 0


def test_subclasses_are_sped_up_unless_they_change_a_method(on):
    class Labelled(SVC):
        def __init__(self, label="", C=1.0):
            super().__init__(C=C)
            self.label = label

    class Hedging(ensemble.RandomForestClassifier):
        def predict_proba(self, X):
            return np.ones_like(super().predict_proba(X))

    assert clone(Labelled("a")).fit(X, y).label == "a"
    assert counts(on, "SVC") == (1, [])
    assert not Hedging(3).fit(X, y).predict(X).any()
    linear_model.MultiTaskLasso().fit(X, X)
    assert "Lasso" not in on.calls()


def test_changes_after_a_fit_take_effect(on):
    forest = ensemble.RandomForestRegressor(5).fit(X, y)
    for each in forest.estimators_:
        each.fit(X, 0 * y)
    assert not forest.predict(X).any()
    del forest.fit(X, y).estimators_[1:]
    assert_array_equal(forest.predict(X), forest.estimators_[0].predict(X))
    knn = neighbors.KNeighborsClassifier(50).fit(X, y)
    assert copy.deepcopy(knn.set_params(n_neighbors=1)).score(X, y) == knn.score(X, y) == 1
    assert counts(on, "KNeighborsClassifier") == (3, [])
    del forest, knn
    gc.collect()
    assert not _models._twins


def test_set_output_and_metadata_routing_work(on):
    assert list(PCA(2).set_output(transform="pandas").fit_transform(X)) == ["pca0", "pca1"]
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = linear_model.Ridge().set_fit_request(sample_weight=True)
        search = GridSearchCV(ridge.set_score_request(sample_weight=False), {"alpha": [1]}, cv=2)
        found = search.fit(X, y, sample_weight=1 + y).best_estimator_.coef_
    assert_array_equal(found, cs233fast.Ridge().fit(X, y, 1 + y).coef_)


def test_a_pipelines_step_also_predicts_here(on):
    make_pipeline(PCA(3), SVC()).fit(X, y).predict(X)
    assert (counts(on, "PCA"), counts(on, "SVC")) == ((1, []), (2, []))


def test_a_chosen_number_of_components_is_numpys_integer(on):
    assert type(PCA("mle").fit(X).n_components_) is np.int64


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(np.float32(X)),
        pd.DataFrame(X, dtype="Float32"),
        pd.DataFrame(np.float32(X)).add_prefix("column").assign(flag=y > 0),
    ],
)
def test_a_frame_has_the_dtype_that_scikit_learn_reads_it_in(frame):
    expected = cluster.KMeans(3).fit(frame).cluster_centers_.dtype
    with cs233fast.accelerate():
        model = cluster.KMeans(3).fit(frame)
    assert model.cluster_centers_.dtype == expected
    assert_array_equal(model.predict(frame), model.labels_)


@pytest.mark.parametrize(
    ("model", "rows", "attribute"),
    [
        (linear_model.LinearRegression(), np.c_[X, X[:, :2].sum(axis=1)].round(7), "coef_"),
        (ensemble.RandomForestRegressor(3, oob_score=True, random_state=0), X, "oob_prediction_"),
        (linear_model.Perceptron(shuffle=False), scipy.sparse.csr_matrix(X), "intercept_"),
    ],
)
def test_results_that_would_differ_by_design_are_scikit_learns(model, rows, attribute):
    expected = getattr(clone(model).fit(rows, y), attribute)
    with cs233fast.accelerate():
        assert_array_equal(getattr(model.fit(rows, y), attribute), expected)


def test_a_row_of_zeros_is_at_no_cosine_distance_from_itself(on):
    assert not metrics.pairwise_distances(np.r_[X, 0 * X[:1]], metric="cosine").diagonal().any()


def test_functions_pickle_and_an_inner_block_leaves_the_outer_on(on):
    with cs233fast.accelerate():
        assert pickle.loads(pickle.dumps(rbf_kernel)) is rbf_kernel
    rbf_kernel(X)
    assert counts(on, "rbf_kernel") == (1, [])


def test_sparse_rows_work(on):
    rows = scipy.sparse.csr_matrix(X * (X > 0))
    model = SVC(probability=True).fit(rows, y)
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
    assert_array_equal(model.to_sklearn().predict(rows), model.predict(rows))


def test_comparing_changes_nothing_for_the_program():
    results = []
    for options in ({}, {"compare": True, "check": True}):
        np.random.seed(0)  # noqa: NPY002
        with cs233fast.accelerate(**options) as acceleration:
            results.append([ensemble.RandomForestRegressor(3).fit(X, y).predict(X) for _ in "ab"])
    assert_array_equal(*results)
    with cs233fast.accelerate(compare=True):
        linear_model.LinearRegression(copy_X=False).fit(X=(rows := X + 1), y=y)
    assert_array_equal(rows, X + 1)
    tally = acceleration.calls()["RandomForestRegressor"]
    assert (tally.n_here, dict(tally.verdicts), tally.their_seconds > 0) == (4, {"agrees": 2}, True)


@pytest.mark.slow
def test_joblibs_workers_follow_the_program():
    def is_ours(_):
        return metrics.pairwise_distances([[1e9 + 1]], [[1e9]])[0, 0] == 1

    with cs233fast.accelerate() as acceleration:
        cross_val_score(SVC(), X, y, cv=4, n_jobs=2)
        assert all(joblib.Parallel(2)(map(joblib.delayed(is_ours), range(4))))
    assert counts(acceleration, "SVC") == (8, [])
    assert not any(joblib.Parallel(2)(map(joblib.delayed(is_ours), range(4))))


@pytest.mark.slow
@pytest.mark.parametrize("program", [["script.py"], ["-m", "script"]])
def test_the_command_runs_a_program_as_python_would(program, tmp_path):
    (tmp_path / "beside.py").write_text("C = 2")
    (tmp_path / "script.py").write_text(
        "import beside, os, pickle, sys\nassert os.path.isabs(__file__)\n"
        "assert 'numpy' not in sys.modules\nfrom sklearn.svm import SVC\n"
        "pickle.dump(SVC(C=beside.C).fit([[0], [1]], ['a', 'b']), open('model', 'wb'))\n"
        "print(__name__, sys.argv[1:])\nsys.exit(7)"
    )
    command = [sys.executable, "-m", "cs233fast", "run", "--check", *program, "--", "-m", "--help"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (7, "__main__ ['--', '-m', '--help']\n")
    assert result.stderr.splitlines()[-1].split()[:2] == ["SVC", "1"]
    assert result.stderr.endswith("1 agrees\n")
    script = """
        import pickle, sys
        print(*pickle.load(open("model", "rb")).predict([[1]]), "cs233fast" in sys.modules)
    """
    assert run_python(script, cwd=tmp_path) == "b False"
