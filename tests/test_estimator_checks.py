from sklearn.utils.estimator_checks import parametrize_with_checks

from cs233fast import (
    CondensedNearestNeighbour,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
)


def expected_failures(estimator):
    if type(estimator) is not KNeighborsClassifier:
        return {}
    reason = "a weight of 2 doubles a vote, while a repeated row also fills two of the k places"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        KNeighborsClassifierCV(),
        CondensedNearestNeighbour(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
