"""`check.verify` must pass sound models, ours and scikit-learn's, and fail each that is spoiled."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils import all_estimators
from sklearn.utils.validation import has_fit_parameter

import cs233fast as fast
from cs233fast.check import verify
from estimators import NAMES
from support import run_python

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:.*cannot be told",
    "ignore::FutureWarning:sklearn",
)
THEIRS = dict(all_estimators())
IRIS, WINE = load_iris(return_X_y=True), load_wine(return_X_y=True)
SCALED = scale(WINE[0]), WINE[1]
SETTINGS = {
    "DBSCAN": {"eps": 2.2},
    **{name: {"n_estimators": 8} for name in NAMES if "Forest" in name or "Trees" in name},
    "LinearSVR": {"max_iter": 10**5},
    "MLPRegressor": {"hidden_layer_sizes": (5,), "solver": "lbfgs", "max_iter": 30},
    "CNNClassifier": {"channels": (3, 2), "image_shape": (1, 13), "max_iter": 30},
    "LogisticRegressionCV": {"Cs": [0.01, 0.1, 1]},  # with a large C, scikit-learn stops far short
    **{name: {"alpha": 0.05} for name in ("Lasso", "ElasticNet")},
    **{name: {"radius": 3.0} for name in NAMES if name.startswith("Radius")},
}
VARIANTS = [
    *((name, SETTINGS.get(name, {})) for name in NAMES),
    ("Lasso", {"alpha": 0.01, "positive": True}),
    ("LogisticRegression", {"l1_ratio": 0.5, "solver": "saga", "max_iter": 5000}),
    ("LinearSVC", {"penalty": "l1"}),
    ("SVR", {"kernel": "linear"}),
    ("LinearSVR", {"loss": "squared_epsilon_insensitive", "epsilon": 0.2}),
    ("NearestNeighbors", {"metric": "correlation"}),
    ("KNeighborsClassifier", {"weights": "distance", "metric": "cosine"}),
    ("KNeighborsRegressor", {"weights": lambda d: 1 / (1 + d), "p": 3}),
    ("KMeans", {"n_clusters": 3, "tol": 0}),
    ("SVC", {"kernel": "linear", "class_weight": "balanced"}),
    ("SVC", {"kernel": "poly", "C": 5, "coef0": 1}),
    ("SVC", {"kernel": lambda A, B: A @ B.T}),
    ("LinearSVC", {"loss": "hinge", "C": 0.05, "max_iter": 10**5, "class_weight": {0: 2}}),
    ("LinearSVC", {"fit_intercept": False}),
    ("LogisticRegression", {"class_weight": "balanced", "fit_intercept": False}),
    ("AdaBoostClassifier", {"estimator": GaussianNB(), "n_estimators": 4, "learning_rate": 0.5}),
    ("AdaBoostClassifier", {"estimator": THEIRS["DecisionTreeClassifier"](max_depth=1)}),
    ("DecisionTreeClassifier", {"criterion": "entropy", "class_weight": "balanced"}),
    ("DecisionTreeRegressor", {"criterion": "absolute_error", "min_samples_leaf": 0.05}),
    ("RandomForestClassifier", {"class_weight": "balanced_subsample", "oob_score": True}),
    ("PCA", {"n_components": 0.8, "whiten": True}),
    ("LinearDiscriminantAnalysis", {"priors": [0.5, 0.4, 0.1]}),
    ("LinearDiscriminantAnalysis", {"solver": "eigen", "shrinkage": 0.3}),
    ("LinearDiscriminantAnalysis", {"solver": "lsqr", "shrinkage": "auto"}),
    ("LinearRegression", {"positive": True, "fit_intercept": False}),
    ("RidgeClassifier", {"class_weight": "balanced"}),
    ("KernelRidge", {"kernel": "rbf"}),
    ("MLPClassifier", {"solver": "lbfgs", "activation": "tanh", "alpha": 1.0}),
    ("MLPClassifier", {"early_stopping": True, "solver": "sgd"}),
    ("MLPRegressor", {"loss": "poisson", "solver": "lbfgs", "max_iter": 20}),
]


@pytest.mark.filterwarnings(
    "ignore:divide by zero:RuntimeWarning:sklearn.ensemble._weight_boosting"
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("name", "settings"), VARIANTS, ids=[f"{name}{list(each)}" for name, each in VARIANTS]
)
def test_sound_models_pass(name, settings, dtype):
    X, y = SCALED[0].astype(dtype), SCALED[1]
    for kind in filter(None, (getattr(fast, name), THEIRS.get(name))):
        model = kind(**settings)
        model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
        if name == "Perceptron":
            model.set_params(tol=None)
        weighable = has_fit_parameter(model, "sample_weight")
        # scikit-learn's SVC mixes up the rows of a callable kernel if some have no weight.
        levels = [1, 3, 0.5, 1 if callable(settings.get("kernel")) else 0]
        for weights in [{}, {"sample_weight": np.resize(levels, len(y))}][: 1 + weighable]:
            report = verify(model.fit(X, y, **weights), X, y, **weights)
            assert report, report


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@pytest.mark.parametrize(
    ("name", "settings", "by_class"),
    [
        ("SVC", {"class_weight": "balanced", "gamma": 0.1}, [1, 9, 0.2]),
        ("SVC", {"gamma": "scale"}, [20, 0.1, 0.1]),
        ("RidgeClassifier", {"class_weight": "balanced"}, [1, 9, 0.2]),
        ("RidgeClassifier", {"fit_intercept": False}, [0, 1, 1]),
        ("AdaBoostClassifier", {"n_estimators": 4}, [0, 1, 1]),
    ],
)
def test_each_library_is_held_to_its_own_meaning_of_weights(name, settings, by_class):
    X, y = SCALED
    weights = np.take(by_class, y)
    for kind in (THEIRS[name], getattr(fast, name)):
        model = kind(**settings).fit(X, y, sample_weight=weights)
        assert (report := verify(model, X, y, sample_weight=weights)), report
        assert verify(model, X, y).verdict == "wrong"


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "AdaBoostClassifier", "RidgeClassifier"])
def test_long_integer_labels_stay_distinct(name):
    X, labels = SCALED[0], np.array([5, 2**63 + 1, 2**63 + 2], np.uint64)[SCALED[1]]
    model = getattr(fast, name)().fit(X, labels)
    assert (report := verify(model, X, labels.tolist())), report
    swapped = np.unique(labels)[[0, 2, 1]][SCALED[1]]
    assert verify(model, X, swapped.tolist()).verdict == "wrong"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("seed", range(3))
def test_scikit_learns_network_may_clip_its_loss(seed, dtype):
    X, y = WINE[0].astype(dtype), WINE[1]
    model = THEIRS["MLPClassifier"](solver="lbfgs", max_iter=20, random_state=seed).fit(X, y)
    assert (report := verify(model, X, y)), report


def scaled(attribute, factor):
    return lambda model, X, y: setattr(model, attribute, getattr(model, attribute) * factor)


def changed(attribute, change):
    return lambda model, X, y: setattr(model, attribute, change(getattr(model, attribute)))


def refitted(prepare=lambda X, y: (X, y), **settings):
    """Stands for a model that solved another problem than its parameters say."""

    def spoil(model, X, y):
        claimed = {name: model.get_params()[name] for name in settings}
        model.set_params(**settings).fit(*prepare(X, y)).set_params(**claimed)

    return spoil


def answering(method, change):
    def spoil(model, X, y):
        honest = getattr(model, method)
        setattr(model, method, lambda queries: change(honest(queries)))

    return spoil


def skips_the_nearest(model, X, y):
    honest = partial(model.kneighbors, n_neighbors=6)
    model.kneighbors = lambda queries: [part[:, 1:] for part in honest(queries)]


STRETCHED = refitted(lambda X, y: (X * np.linspace(1, 1.3, X.shape[1]), y))
RELABELLED = refitted(lambda X, y: (X, np.roll(y, 12)))
ROLLED = answering("predict", lambda answers: np.roll(answers, 1))
LINEAR = [scaled("coef_", 1.1), changed("intercept_", lambda b: b + np.arange(np.size(b)) + 0.3)]
SPOILERS = {
    "NearestNeighbors": [
        skips_the_nearest,
        STRETCHED,
        answering("kneighbors", lambda found: (found[0] ** 2, found[1])),
    ],
    "KNeighborsClassifier": [RELABELLED, ROLLED, answering("predict_proba", np.round)],
    "KNeighborsClassifierCV": [RELABELLED, ROLLED, STRETCHED],
    "KNeighborsRegressor": [RELABELLED, ROLLED, answering("predict", np.round)],
    "CondensedNearestNeighbour": [
        changed("sample_indices_", lambda kept: kept[::2]),
        refitted(lambda X, y: (X * np.eye(13)[6], y)),
        ROLLED,
    ],
    "KMeans": [
        changed("labels_", lambda labels: np.r_[(labels[0] + 1) % 8, labels[1:]]),
        scaled("cluster_centers_", 1.05),
        scaled("inertia_", 1.01),
        refitted(max_iter=1),
    ],
    "Perceptron": [scaled("coef_", -1), changed("intercept_", lambda b: b + 50), ROLLED],
    "KernelPerceptron": [scaled("dual_coef_", 2), refitted(gamma=9), ROLLED],
    "SVC": [scaled("dual_coef_", 0.9), LINEAR[1], refitted(C=2), refitted(max_iter=20), ROLLED],
    "LinearSVC": [*LINEAR, refitted(C=0.2), refitted(loss="hinge")],
    "LogisticRegression": [
        *LINEAR,
        refitted(C=2),
        refitted(max_iter=2),
        ROLLED,
        answering("predict_proba", np.round),
    ],
    "AdaBoostClassifier": [
        scaled("estimator_weights_", 0.5),
        refitted(n_estimators=9),
        refitted(criterion="error"),
        refitted(lambda X, y: (X.round(), y)),
    ],
    "AdaBoostRegressor": [scaled("estimator_weights_", 0.5), refitted(loss="square"), ROLLED],
    **{name: [RELABELLED, ROLLED, STRETCHED] for name in NAMES if "Extra" in name},
    "DecisionTreeClassifier": [
        RELABELLED,
        ROLLED,
        refitted(max_depth=2),
        refitted(criterion="entropy"),
    ],
    "DecisionTreeRegressor": [
        STRETCHED,
        ROLLED,
        refitted(min_samples_leaf=9),
        refitted(splitter="random"),
    ],
    "RandomForestClassifier": [RELABELLED, answering("predict_proba", np.round), ROLLED],
    "RandomForestRegressor": [
        STRETCHED,
        ROLLED,
        changed("estimators_", lambda trees: [t.set_params(max_depth=1) for t in trees]),
    ],
    "PCA": [
        scaled("explained_variance_", 1.01),
        changed("components_", np.flipud),
        refitted(n_components=12),
        scaled("explained_variance_ratio_", 1.1),
        changed("mean_", lambda mean: mean + 0.1),
        STRETCHED,
    ],
    "LinearDiscriminantAnalysis": [
        *LINEAR,
        changed("scalings_", np.fliplr),
        refitted(priors=[1 / 3] * 3),
        refitted(shrinkage=0.05),
        changed("xbar_", lambda centre: centre + 0.1),
    ],
    "LinearRegression": [*LINEAR, refitted(positive=True), refitted(fit_intercept=False), ROLLED],
    "Ridge": [*LINEAR, refitted(alpha=2)],
    "RidgeClassifier": [*LINEAR, refitted(class_weight="balanced")],
    "RidgeCV": [*LINEAR, scaled("alpha_", 3)],
    "Lasso": [*LINEAR, refitted(alpha=0.07), refitted(positive=True), ROLLED],
    "ElasticNet": [*LINEAR, refitted(l1_ratio=0.9)],
    "LassoCV": [*LINEAR, changed("mse_path_", np.flipud)],
    "ElasticNetCV": [*LINEAR, scaled("alpha_", 1.5)],
    "LogisticRegressionCV": [*LINEAR, scaled("C_", 2)],
    "SVR": [scaled("dual_coef_", 0.9), LINEAR[1], refitted(epsilon=0.2), refitted(C=0.3), ROLLED],
    "LinearSVR": [*LINEAR, refitted(epsilon=0.2), refitted(loss="squared_epsilon_insensitive")],
    "DBSCAN": [
        refitted(eps=2.3),
        refitted(min_samples=6),
        changed("labels_", lambda labels: labels.clip(max=0)),
        STRETCHED,
    ],
    "RadiusNeighborsClassifier": [RELABELLED, ROLLED, answering("predict_proba", np.round)],
    "RadiusNeighborsRegressor": [RELABELLED, ROLLED, STRETCHED],
    "KNeighborsTransformer": [STRETCHED, answering("transform", lambda graph: graph.power(2))],
    "RadiusNeighborsTransformer": [STRETCHED, answering("transform", lambda graph: graph > 0)],
    "KernelRidge": [scaled("dual_coef_", 1.01), refitted(alpha=2), refitted(kernel="rbf")],
    "MLPClassifier": [ROLLED, answering("predict_proba", np.round), scaled("best_loss_", 0.9)],
    "MLPRegressor": [ROLLED, RELABELLED, refitted(alpha=1), refitted(activation="tanh")],
    "CNNClassifier": [ROLLED, answering("predict_proba", np.sqrt), scaled("loss_", 2)],
}


@pytest.mark.parametrize(
    ("name", "number"), [(name, n) for name in NAMES for n in range(len(SPOILERS[name]))]
)
def test_a_spoiled_model_is_wrong(name, number):
    model = getattr(fast, name)(**SETTINGS.get(name, {}))
    model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {}).fit(
        *SCALED
    )
    SPOILERS[name][number](model, *SCALED)
    report = verify(model, *SCALED)
    assert report.verdict == "wrong", report
    with pytest.raises(AssertionError, match=f"wrong: {name} on 178 x 13 float64"):
        report.raise_if_wrong()


@pytest.mark.parametrize("X", [IRIS[0], load_digits().data], ids=["iris", "digits"])
def test_scikit_learns_pca_is_wrong_only_far_from_the_origin(X):
    near, far = X.astype(np.float32), X.astype(np.float32) + 30_000
    assert verify(THEIRS["PCA"](3).fit(near), near).verdict == "agrees"
    assert verify(THEIRS["PCA"](3).fit(far), far).verdict == "wrong"
    assert verify(fast.PCA(3).fit(far), far).verdict == "agrees"


def test_a_randomized_pca_is_named_as_an_approximation():
    X = np.random.default_rng(0).normal(size=(600, 200))
    assert "randomized" in verify(THEIRS["PCA"](5, random_state=0).fit(X), X).freedoms[0]


@pytest.mark.parametrize(
    "name",
    ["KMeans", "SVC", "LogisticRegression", "LinearDiscriminantAnalysis", "LinearRegression"],
)
def test_offsets_and_units_neither_accuse_nor_excuse(name):
    X, y = SCALED[0] * 10.0 ** np.resize([0, 4, -3], 13) + np.resize([1.7e9, 0, 0], 13), SCALED[1]
    model = getattr(fast, name)().fit(X, y)
    assert verify(model, X, y), verify(model, X, y)
    attribute = {"KMeans": "inertia_", "SVC": "dual_coef_"}.get(name, "coef_")
    scaled(attribute, 1 + 1e-6 if attribute == "coef_" else 1.02)(model, X, y)
    assert verify(model, X, y).verdict == "wrong"


def test_a_thin_column_that_was_ignored_is_noticed():
    X, y = np.c_[1e7 * SCALED[0][:, 1], 1e-7 * SCALED[0][:, 0]], SCALED[1] > 0
    for model in (fast.LinearRegression(), fast.LogisticRegression(C=math.inf)):
        assert verify(model.fit(X, y), X, y)
        assert verify(model.fit(X * [1, 0], y), X, y).verdict == "wrong"


@pytest.mark.parametrize("huge", [1e13, 3.4e38])
def test_a_huge_row_does_not_hide_a_wrong_fit_of_the_others(huge):
    X = np.array([[0, 1], [1, 0], [2, 0], [0, 3], [huge, huge]])
    y = X[:, 0] - X[:, 1]
    model = THEIRS["LinearRegression"]().fit(X, y)
    assert not verify(model, X, y)
    for slope in (1, 2):
        model.coef_, model.intercept_ = np.array([slope, -slope], float), 0.0
        assert bool(verify(model, X, y)) == (slope == 1)


def test_pipelines_searches_frames_and_sparse_rows():
    X, y = pd.DataFrame(WINE[0]).add_prefix("column"), np.array(["a", "b", "c"])[WINE[1]]
    pipeline = make_pipeline(StandardScaler(), make_pipeline(fast.PCA(4), THEIRS["SVC"]()))
    assert str(verify(pipeline.fit(X, y), X, y)).startswith("agrees: SVC on 178 x 4")
    assert verify(GridSearchCV(pipeline, {}, cv=2).fit(X, y), X, y)
    pipeline[-1][-1].C = 0.5
    assert verify(pipeline, X, y).verdict == "wrong"
    assert verify(fast.KNeighborsClassifier().fit(X, y), X, y)
    rows = scipy.sparse.csr_matrix(SCALED[0])
    assert verify(THEIRS["SVC"](kernel="linear").fit(rows, y), rows, y)


def test_a_pipeline_is_not_accused_of_what_its_transformers_do():
    X, y = (part[:400] for part in load_digits(return_X_y=True))
    given = X.copy()
    rounding = make_pipeline(StandardScaler(copy=False), THEIRS["PCA"](20), fast.SVC())
    assert verify(rounding.fit(X.copy(), y), given, y)
    assert (given == X).all()
    cross_fitted = make_pipeline(THEIRS["TargetEncoder"](target_type="continuous"), fast.Ridge())
    assert verify(cross_fitted.fit(X, y), X, y).verdict == "inconclusive"


def test_loose_limits_still_have_an_end():
    X = WINE[0].astype(np.float32)
    thin, whole = fast.PCA(3).fit(X), fast.PCA().fit(X)
    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
    ):
        getattr(thin, name)[2] = getattr(whole, name)[-1]
    assert verify(thin, X).verdict == "wrong"
    X, y = IRIS[0][:100], IRIS[1][:100]
    model = THEIRS["LinearSVC"](C=1e4).fit(X, y)
    model.coef_, model.intercept_ = np.array([[0, 0, 5.0, 0]]), np.array([-12.5])
    assert verify(model, X, y).verdict == "wrong"


@pytest.mark.filterwarnings("error")
def test_a_metric_on_sets():
    X = load_digits().data[:300] > 8
    assert verify(THEIRS["NearestNeighbors"](metric="dice").fit(X), X)


def test_kernels_on_other_objects():
    words, kinds = ["banana", "bandana", "kiwi", "wiki"], list("aaii")
    model = fast.KernelPerceptron(pair_kernel=lambda a, b: len(set(a) & set(b))).fit(words, kinds)
    assert verify(model, words, kinds).verdict == "agrees"
    assert verify(model, words, kinds[::-1]).verdict == "wrong"
    gram = SCALED[0] @ SCALED[0].T
    assert verify(fast.SVC(kernel="precomputed").fit(gram, SCALED[1]), gram, SCALED[1])


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (GaussianNB(), "no definition of GaussianNB"),
        (fast.Perceptron(), "does not claim otherwise"),
        (fast.KMeans(max_iter=1, random_state=0), "max_iter"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_judged_is_inconclusive(model, reason):
    report = verify(model.fit(*IRIS), *IRIS)
    assert (report.verdict, bool(report)) == ("inconclusive", False)
    assert reason in str(report)
    report.raise_if_wrong()


def test_a_malformed_attribute_is_wrong_and_misuse_is_an_error():
    model = fast.LogisticRegression()
    with pytest.raises(NotFittedError):
        verify(model, *IRIS)
    with pytest.raises(ValueError, match="only with the y"):
        verify(model.fit(*IRIS), IRIS[0])
    with pytest.raises(ValueError, match="fitted on 4 columns"):
        verify(model, *WINE)
    with pytest.raises(ValueError, match="fitted on 150 rows"):
        verify(fast.PCA().fit(IRIS[0]), IRIS[0][:50])
    model.coef_[0, 0] = np.nan
    assert "coef_ holds NaN" in str(verify(model, *IRIS))


def test_it_reads_public_attributes_only_and_runs_no_kernel():
    class Public:
        def __init__(self, model):
            self.model = model

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return getattr(self.model, name)

    for name in set(NAMES) - {"KNeighborsClassifierCV"}:
        model = getattr(fast, name)(**SETTINGS[name] if name == "CNNClassifier" else {})
        assert verify(type(name, (Public,), {})(model.fit(*SCALED)), *SCALED), name
    script = """
        import sys, sklearn.decomposition
        from cs233fast import check
        X = [[0, 1], [2, 5], [3, 3]]
        print(check.verify(sklearn.decomposition.PCA().fit(X), X).verdict, "numba" in sys.modules)
    """
    assert run_python(script) == "agrees False"


def test_lda_with_a_placeholder_row_is_not_called_wrong():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y, X[0] = X[:, 0] > X[:, 1], 3.4e38
    model = fast.LinearDiscriminantAnalysis().fit(X, y)
    assert verify(model, X, y).verdict == "inconclusive"
