import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from cs233fast import (
    PCA,
    SVC,
    AdaBoostClassifier,
    CondensedNearestNeighbour,
    KernelPerceptron,
    KernelRidge,
    KMeans,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    LinearDiscriminantAnalysis,
    LinearRegression,
    LinearSVC,
    LogisticRegression,
    NearestNeighbors,
    Perceptron,
    Ridge,
    RidgeClassifier,
)


def expected_failures(estimator):
    reason = {
        KNeighborsClassifier: "a weight of 2 doubles a vote; a repeated row also fills two places",
        KMeans: "the check reorders the rows, so the same random numbers draw other seeds",
        Perceptron: "a weight of 2 doubles an update; a repeated row may need only one",
        SVC: 'gamma="scale" counts a row once, and the solver stops at tol, not at 1e-7',
        LinearSVC: "the solver stops at tol, not at 1e-7",
    }.get(type(estimator))
    kinds = ("dense", "sparse") if estimator._takes_sparse else ("dense",)
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in kinds)
    return dict.fromkeys(checks, reason) if reason else {}


@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        KNeighborsClassifierCV(),
        CondensedNearestNeighbour(),
        KMeans(),
        Perceptron(),
        KernelPerceptron(),
        SVC(),
        SVC(kernel="linear", probability=True),
        SVC(kernel="precomputed"),
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LogisticRegression(),
        AdaBoostClassifier(),
        PCA(),
        LinearDiscriminantAnalysis(),
        LinearRegression(),
        Ridge(),
        RidgeClassifier(),
        KernelRidge(),
    ],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_check(estimator, check):
    check(estimator)
