import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, ShuffleSplit

from cs233fast import KNeighborsClassifier, KNeighborsClassifierCV
from cs233fast._kernels.neighbors.search import Searcher
from support import skip_on_older_scikit_learn

GRID = [4, 1, 2, 7]


@pytest.fixture
def data():
    """Small integers, so that distances and votes tie, and classes of unequal size."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (45, 3))
    return X, np.array(["ant", "bee", "cat"])[(X[:, 0] + rng.integers(0, 2, 45)) // 2]


def assert_equals_grid_search(X, y, cv, scoring=None, fit_options=None, **settings):
    ours = KNeighborsClassifierCV(GRID, cv=cv, scoring=scoring, **settings)
    theirs = GridSearchCV(
        KNeighborsClassifier(**settings),
        {"n_neighbors": GRID},
        cv=LeaveOneOut() if cv == "loo" else cv,
        scoring=scoring,
        error_score="raise",
    )
    for search in (ours, theirs):
        search.fit(X, y, **(fit_options or {}))
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if not key.endswith("_time"):
            assert_array_equal(ours.cv_results_[key], expected, err_msg=key)
    for name in ("best_index_", "best_params_", "best_score_", "n_splits_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.n_neighbors_ == theirs.best_params_["n_neighbors"]
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"weights": "distance", "metric": "manhattan"},
        {"weights": lambda distances: 1 + distances[:, -1:] - distances},
        {"tie_break": "nearest"},
        {"class_weight": "balanced"},
        {"class_weight": {"cat": 2.5}, "scoring": "accuracy"},
        {"class_weight": {"cat": 0}, "scoring": "accuracy"},
    ],
)
def test_settings(data, cv, settings):
    assert_equals_grid_search(*data, cv, **settings)


@pytest.mark.parametrize("cv", [3, KFold(4, shuffle=True, random_state=0)])
@pytest.mark.parametrize(
    "scoring",
    [
        "balanced_accuracy",
        "neg_log_loss",
        "roc_auc_ovr",
        make_scorer(f1_score, average="macro", pos_label=None),
    ],
)
def test_scorers(data, cv, scoring):
    assert_equals_grid_search(*data, cv, scoring)


@pytest.mark.parametrize("cv", [3, "loo"])
def test_a_scorer_gets_frames_and_a_real_classifier(data, cv):
    def scorer(estimator, X, y):
        shifted = estimator.predict(X[["a", "b", "c"]] + 1) == y.to_numpy()
        return shifted.mean() + estimator.predict_proba(X).max() / estimator.n_neighbors

    X, y = pd.DataFrame(data[0], columns=list("abc")), pd.Series(data[1])
    assert_equals_grid_search(X, y, cv, scorer)


@pytest.mark.parametrize(
    "cv", [LeaveOneOut(), ShuffleSplit(3, random_state=0), [(np.arange(30), np.arange(20, 45))]]
)
def test_splitters(data, cv):
    assert_equals_grid_search(*data, cv)


def test_groups(data):
    assert_equals_grid_search(*data, GroupKFold(3), fit_options={"groups": np.arange(45) % 5})


@pytest.mark.parametrize("cv", [KFold(3), "loo"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_class_of_one_row(data, cv, class_weight):
    X, y = data
    y[7] = "asp"
    assert_equals_grid_search(X, y, cv, class_weight=class_weight)


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_sample_weights(data, cv, class_weight):
    skip_on_older_scikit_learn("score a search without the sample weights")
    options = {"sample_weight": np.random.default_rng(1).uniform(0.5, 2, 45)}
    assert_equals_grid_search(*data, cv, fit_options=options, class_weight=class_weight)


def test_a_weighted_class_may_be_missing_from_a_fold():
    X, y = np.arange(9)[:, None], np.arange(9) // 3
    model = KNeighborsClassifierCV([1], cv=KFold(3), class_weight={0: 2}).fit(X, y)
    assert model.best_score_ == 0  # each fold tests the one class that it never saw


def test_several_outputs(data):
    X, _ = data
    assert_equals_grid_search(X, (X[:, :2] + np.arange(45)[:, None] % 2 > 2).astype(int), 3)


def test_a_dict_of_class_weights_also_weighs_the_default_score(data):
    costs = {"ant": 1, "bee": 1, "cat": 8}

    def scorer(estimator, X, y):
        return estimator.score(X, y, [costs[label] for label in y])

    default, explicit = (
        KNeighborsClassifierCV(GRID, class_weight=costs, scoring=scoring, cv=3).fit(*data)
        for scoring in (None, scorer)
    )
    assert_array_equal(*(model.cv_results_["mean_test_score"] for model in (default, explicit)))


@pytest.mark.parametrize(("cv", "scoring", "expected"), [(3, None, 3), ("loo", "f1_micro", 1)])
def test_the_number_of_searches(data, cv, scoring, expected, monkeypatch):
    calls, nearest = [], Searcher.nearest
    monkeypatch.setattr(Searcher, "nearest", lambda *args: calls.append(1) or nearest(*args))
    KNeighborsClassifierCV(GRID, cv=cv, scoring=scoring).fit(*data)
    assert len(calls) == expected


@pytest.mark.parametrize(("n_rows", "cv", "largest"), [(45, 5, 30), (20, 3, 13), (20, "loo", 19)])
def test_the_default_grid_is_clipped_to_the_smallest_fold(data, n_rows, cv, largest):
    model = KNeighborsClassifierCV(cv=cv).fit(data[0][:n_rows], np.arange(n_rows) % 2)
    assert model.cv_results_["param_n_neighbors"].tolist() == list(range(1, largest + 1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_neighbors": [1, 40]}, "includes 40, but the smallest training fold has only 36"),
        ({"n_neighbors": []}, "at least one"),
        ({"n_neighbors": 5}, "list of candidates"),
        ({"n_neighbors": [0]}, "at least 1"),
        ({"cv": "all"}, "cv must be"),
        ({"cv": []}, "no folds"),
        ({"scoring": ["accuracy"]}, "one scorer"),
        ({"scoring": lambda *_: {"a": 1}}, "one number"),
        ({"scoring": lambda *_: np.nan}, "NaN"),
    ],
)
def test_refusals(data, settings, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifierCV(**settings).fit(*data)


@pytest.mark.parametrize("cv", [5, "loo", KFold(3), GroupKFold(2)], ids=str)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_rows_of_zero_weight_are_in_no_fold(cv):
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(160, 2)), rng.integers(0, 2, 160), np.arange(160) % 7
    weights = np.repeat([0.0, 1], [100, 60])
    model = KNeighborsClassifierCV(GRID, cv=cv)
    expected = model.fit(X[100:], y[100:], groups=groups[100:]).cv_results_["mean_test_score"]
    assert_array_equal(
        model.fit(X, y, weights, groups=groups).cv_results_["mean_test_score"], expected
    )
