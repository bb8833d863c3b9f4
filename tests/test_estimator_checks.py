from sklearn.utils.estimator_checks import parametrize_with_checks

from cs233fast import (
    CondensedNearestNeighbour,
    KMeans,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
)


def expected_failures(estimator):
    reason = {
        KNeighborsClassifier: "a weight of 2 doubles a vote; a repeated row also fills two places",
        KMeans: "the check reorders the rows, so the same random numbers draw other seeds",
    }.get(type(estimator))
    return {"check_sample_weight_equivalence_on_dense_data": reason} if reason else {}


@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        KNeighborsClassifierCV(),
        CondensedNearestNeighbour(),
        KMeans(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
