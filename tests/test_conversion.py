"""`to_sklearn` gives a model that needs only scikit-learn, and has the same answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import cs233fast as fast
from cs233fast.exceptions import UnsupportedError
from estimators import VARIANTS, answers, classes, fitted, make, quietly
from support import skip_on_older_scikit_learn

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
IMPOSSIBLE = {
    "CNNClassifier": "no convolutional network",
    "KernelPerceptron": "no kernel perceptron",
    "KMeans-cosine": "Euclidean",
    "KNeighborsClassifier-weighted": "class weights",
}
X, y = classes(90, 5)
QUERIES = classes(40, 5, seed=1)[0]


@pytest.fixture(autouse=True)
def known_release():
    skip_on_older_scikit_learn("have other private attributes")


def assert_converts(model, queries):
    saved = pickle.dumps(model.to_sklearn())
    assert b"cs233fast" not in saved
    found = answers(theirs := pickle.loads(saved), queries)
    for method, expected in answers(model, queries).items():
        if method == "predict_proba" and isinstance(model, fast.SVC):  # libsvm couples roughly
            assert_allclose(found[method], expected, atol=0.01)
        elif method in found:
            assert_allclose(found[method], expected, 1e-7, 1e-7, err_msg=method)
    return theirs


@pytest.mark.parametrize("variant", sorted(VARIANTS.keys() - IMPOSSIBLE.keys()))
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [pd.DataFrame, scipy.sparse.csr_array])
def test_the_answers_are_the_same(variant, n_classes, form):
    if form is pd.DataFrame:
        rows, queries = (form(each).add_prefix("column") for each in (X, QUERIES))
    elif make(variant).__sklearn_tags__().input_tags.sparse:
        rows, queries = (form(each * (np.abs(each) > 0.2)) for each in (X, QUERIES))
    else:
        rows, queries = X, QUERIES
    model = fitted(variant, rows, y % n_classes)
    before = pickle.dumps(model)
    theirs = assert_converts(model, queries)
    assert pickle.dumps(model) == before
    if "-" not in variant:  # its parameters are fit to be used
        with quietly():
            clone(theirs).fit(X, y % n_classes)


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (fast.RidgeClassifier(), (X[:, :3] > 0) * 1),
        (fast.MLPClassifier(max_iter=9, solver="sgd"), (X[:, :3] > 0) * 1),
        (fast.MLPRegressor("poisson", max_iter=9), X[:, :2] ** 2),
        (fast.KNeighborsClassifier(), np.c_[y, y[::-1]]),
        (fast.SVC(kernel="poly", coef0=1, decision_function_shape="ovo"), y),
        (fast.KernelRidge(kernel="rbf", gamma="scale"), X[:, :2]),
        (fast.AdaBoostClassifier(GaussianNB(), n_estimators=3), y),
        (fast.AdaBoostClassifier(fast.DecisionTreeClassifier(max_depth=2), n_estimators=3), y),
    ],
)
def test_other_settings_and_targets(model, targets):
    assert_converts(model.fit(X, targets), QUERIES)


@pytest.mark.parametrize("kind", [fast.SVC, fast.SVR, fast.KernelRidge])
def test_a_precomputed_kernel(kind):
    assert_converts(kind(kernel="precomputed").fit(X @ X.T, y), QUERIES @ X.T)


def test_a_softmax_of_two_classes_keeps_its_probabilities():
    model = fast.LogisticRegression(multi_class="multinomial").fit(X, y > 0)
    assert_allclose(model.to_sklearn().predict_proba(QUERIES), model.predict_proba(QUERIES))


def test_stumps_keep_their_importances():
    model = fast.AdaBoostClassifier().fit(X, y)
    assert_allclose(model.to_sklearn().feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_network_goes_on_with_the_same_optimiser(solver):
    model = fast.MLPClassifier(solver=solver, max_iter=3, random_state=0).fit(X, y)
    theirs = model.to_sklearn().partial_fit(X, y)
    assert_allclose(theirs.coefs_[0], model.partial_fit(X, y).coefs_[0], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        *((make(variant), reason) for variant, reason in IMPOSSIBLE.items()),
        (fast.SVC(kernel=lambda A, B: A @ B.T), "needs a kernel among"),
        (fast.LogisticRegression(multi_class="ovr"), "one-vs-rest"),
        (fast.KNeighborsClassifier(tie_break="nearest"), "tied vote"),
        (fast.NearestNeighbors(metric="gower"), "Gower"),
        (fast.MLPClassifier(class_weight={0: 0}, max_iter=1), "no weight"),
    ],
)
def test_where_there_can_be_none_it_says_why(model, reason):
    with pytest.raises(NotFittedError):
        model.to_sklearn()
    with pytest.raises(UnsupportedError, match=reason):
        model.fit(X, y).to_sklearn()
