import pytest
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import cs233fast
from cs233fast import SVC, KMeans, KNeighborsClassifier, LinearSVC, Perceptron
from estimators import NAMES

SAMPLING = [name for name in NAMES if "Forest" in name or "Trees" in name] + ["AdaBoostRegressor"]


def expected_failures(estimator):
    reason = {
        KNeighborsClassifier: "a weight of 2 doubles a vote; a repeated row also fills two places",
        KMeans: "the check reorders the rows, so the same random numbers draw other seeds",
        Perceptron: "a weight of 2 doubles an update; a repeated row may need only one",
        cs233fast.LinearSVR: "the solver stops at tol, not at 1e-7",
        LinearSVC: "the solver stops at tol, not at 1e-7",
    }.get(type(estimator))
    if isinstance(estimator, SVC) and estimator.probability:
        reason = "the folds that fit the probabilities split repeated rows"
    if getattr(estimator, "bootstrap", isinstance(estimator, cs233fast.AdaBoostRegressor)):
        reason = "a weight is a chance of being drawn, so the same random numbers draw other rows"
    kinds = ("dense", "sparse") if get_tags(estimator).input_tags.sparse else ("dense",)
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in kinds)
    return dict.fromkeys(checks, reason) if reason else {}


@parametrize_with_checks(
    [
        *(
            getattr(cs233fast, name)()
            for name in NAMES
            if name not in (*SAMPLING, "LogisticRegressionCV", "CNNClassifier")
        ),
        *(getattr(cs233fast, name)(n_estimators=10) for name in SAMPLING),
        cs233fast.LogisticRegressionCV(cv=3),  # one check has three rows of each class
        cs233fast.CNNClassifier(16, image_shape=(1, -1)),  # the checks pass flat rows
        SVC(kernel="linear", probability=True),
        SVC(kernel="precomputed"),
        LinearSVC(loss="hinge"),
    ],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_check(estimator, check):
    check(estimator)
