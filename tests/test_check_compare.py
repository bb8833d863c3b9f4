"""`check.compare` must catch every planted bug, and accuse no correct version."""

import json
import re
import sys
import threading
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_iris

import cs233ref
from cs233fast import check
from cs233fast.check._algorithms.neighbors import DISTANCE_TIE, VOTE_TIE
from cs233fast.check._engine.convergence import UNFINISHED
from cs233fast.check._engine.fast_paths import Path
from cs233fast.check._engine.findings import EARLY_STOP
from cs233fast.check._engine.hard_inputs import EXPLANATIONS, FAMILIES
from cs233fast.check._engine.inputs import offset
from cs233fast.check._engine.registry import subjects
from rivals import CONVERGING, CORRECT, FRAGILE, PLANTED
from rivals.boosting import boost
from rivals.neighbors import in_a_tree, knn, lloyd
from rivals.networks import forward, gradients
from rivals.projections import by_svd
from rivals.textbook.fits import logistic
from rivals.textbook.projections import pca_by_powers
from support import assert_agrees, run_python

SUBJECTS = subjects()
IRIS = load_iris(return_X_y=True)
ALGORITHMS = [
    "pairwise_distances", "nearest_neighbors", "knn_predict", "condense", "kmeans", "perceptron",
    "kernel_perceptron", "svm", "linear_svm", "logistic_regression", "adaboost", "adaboost_predict",
    "pca", "lda", "least_squares", "kernel_ridge",
]  # fmt: skip
SLOW = ["linear_svm", "logistic_regression", "mistake_bound", "separable", "shatters"]


def compare(name, function, most=150):
    n_cases = 30 if name in SLOW else 150
    if "textbook" in getattr(function.func, "__module__", ""):
        n_cases = 16 if SUBJECTS[name].objective else 64
    return check.compare(name, function, n_cases=min(n_cases, most))


def test_every_reference_function_can_be_compared_and_has_rivals():
    assert sorted(SUBJECTS) == sorted(cs233ref.__all__)
    for name in SUBJECTS:
        assert sum(each[0] == name for each in PLANTED.values()) >= (3 if name in ALGORITHMS else 1)
        assert sum(each[0] == name for each in CORRECT.values()) >= (2 if name in ALGORITHMS else 1)


@pytest.mark.parametrize("name", SUBJECTS)
def test_the_reference_agrees_with_itself(name):
    report = check.compare(name, getattr(cs233ref, name), n_cases=15)
    assert (report.verdict, report.freedoms, report.counterexample) == ("agrees", (), None)


def test_no_judge_loads_the_fast_path():
    """The import rules cannot see this, since `cs233fast` loads its estimators on first use."""
    script = """
        import sys, cs233ref
        from cs233fast import check
        for name in cs233ref.__all__:
            assert check.compare(name, getattr(cs233ref, name), n_cases=2)
        print("numba" in sys.modules)
    """
    assert run_python(script) == "False"


@pytest.mark.parametrize(("name", "function", "freedom"), CORRECT.values(), ids=CORRECT)
@pytest.mark.slow
def test_a_correct_version_is_not_accused(name, function, freedom):
    report = compare(name, function)
    report.raise_if_wrong()
    assert report.verdict in ("agrees", "equivalent"), report
    if freedom:
        assert report.verdict == "equivalent"
        assert freedom in str(report)


def arguments_of(report):
    calls = []
    exec(report.counterexample, {"function": lambda *arguments: calls.append(arguments)})
    return calls[0]


@pytest.mark.parametrize(("name", "function", "hard_input"), FRAGILE.values(), ids=FRAGILE)
@pytest.mark.slow
def test_a_version_that_only_hard_inputs_break_is_told_which(name, function, hard_input):
    report = compare(name, function)
    report.raise_if_wrong()
    assert (report.verdict, bool(report)) == ("fragile", True), report
    assert hard_input in report.hard_inputs, report
    assert "right on ordinary data" in str(report)
    own = SUBJECTS[name].hard_input
    explanations = EXPLANATIONS | ({own.name: own.explanation} if own else {})
    assert all(explanations[each] in str(report) for each in report.hard_inputs)
    assert check.compare(name, function, *arguments_of(report)).verdict == "wrong"


def test_every_hard_family_is_explained():
    assert {family.name for family in FAMILIES if family.hard} <= EXPLANATIONS.keys()


@pytest.mark.parametrize(("name", "function"), PLANTED.values(), ids=PLANTED)
@pytest.mark.slow
def test_a_planted_bug_is_caught_with_code_that_shows_it(name, function):
    report = compare(name, function, most=64 if name in ("condense", "adaboost_predict") else 150)
    assert (report.verdict, bool(report)) == ("wrong", False), report
    assert "only precision" not in str(report)
    assert check.compare(name, function, *arguments_of(report)).verdict == "wrong"
    assert np.size(arguments_of(report)[0]) <= (64 if name.startswith("cnn") else 24)


def test_the_first_layer_that_differs_is_named():
    rng, shapes = np.random.default_rng(0), [(3, 3, 1, 2), (3, 3, 2, 2), (8, 5), (5, 3)]
    X, y = rng.normal(size=(4, 8, 7, 1)), [0, 1, 2, 1]
    weights = [rng.normal(size=each) / 3 for each in shapes], [np.ones(each[-1]) for each in shapes]
    for name, function, arguments, remark in [
        ("cnn_forward", partial(forward, order="F"), [X], "forward, layer 3 of 4"),
        ("cnn_forward", partial(forward, boundary="edge"), [X], "forward, layer 1 of 4"),
        ("cnn_forward", partial(forward, axis=0), [X], "forward, layer 4 of 4"),
        ("cnn_gradients", partial(gradients, flip=1), [X, y], "backward, layer 1 of 4"),
        ("cnn_gradients", partial(gradients, slope="logistic"), [X, y], "backward, layer 3 of 4"),
    ]:
        assert f"going {remark} is the first" in str(
            check.compare(name, function, *arguments, *weights)
        )
    with pytest.raises(ValueError, match="do not fit together"):
        check.compare("cnn_forward", forward, X[:, :3], *weights)


@pytest.mark.parametrize("size", [1e5, 1e9])
def test_large_activations_excuse_no_wrong_probabilities(size):
    X, weights = IRIS[0][:4] * size, ([np.ones((4, 2)), np.eye(2, 3)], [np.ones(2), np.ones(3)])
    assert check.compare("mlp_forward", forward, X, *weights)
    assert not check.compare("mlp_forward", lambda *given: forward(*given)[-1] / 2, X, *weights)


def test_a_rare_mistake_is_not_blamed_on_the_hard_input_that_first_shows_it():
    def mine(a, b):
        return np.linalg.norm(a - b) + (np.all(a == a.round()) or len(a) == 9)

    first_five = check.compare("distance", mine, n_cases=5, strict=True)
    assert "It fails on ties." in str(first_five)
    assert check.compare("distance", mine, n_cases=5).verdict == "wrong"


def test_a_descent_that_is_still_converging_is_told_so():
    X, y, name = IRIS[0][::10], IRIS[1][::10], "logistic_regression"
    barely_begun = check.compare(name, partial(logistic, steps=1, rate=0.01), n_cases=4)
    on_own_data = check.compare(name, logistic, X, y, 1)
    for report in (barely_begun, on_own_data):
        assert (report.verdict, report.counterexample) == ("inconclusive", None)
        assert "It is still converging" in str(report)
    assert check.compare(name, partial(logistic, steps=10_000), X - X.mean(axis=0), y, 1)
    never_moves = check.compare(name, partial(logistic, steps=0), X, y, 1)
    assert never_moves.verdict == "wrong"
    assert "converging" not in str(never_moves)
    powers = check.compare("pca", partial(pca_by_powers, steps=2), IRIS[0], 1)
    assert "It is still converging" in str(powers)


@pytest.mark.parametrize(("name", "function"), CONVERGING.values(), ids=CONVERGING)
@pytest.mark.slow
def test_other_optimisers_that_stop_short_are_told_so(name, function):
    report = compare(name, function)
    report.raise_if_wrong()
    assert "It is still converging" in str(report)


def test_strictness_and_our_own_tests_excuse_nothing():
    X, y, name = IRIS[0][::10], IRIS[1][::10], "logistic_regression"
    assert check.compare(name, logistic, X, y, 1, strict=True).verdict == "wrong"
    with pytest.raises(AssertionError, match="the objective is the least"):
        assert_agrees(name, logistic(X, y, 1), X, y, 1, allowed=(EARLY_STOP, UNFINISHED))
    path = Path("knn_predict", "", knn_by_expansion, [offset], allowed=(DISTANCE_TIE, VOTE_TIE))
    assert path.check(0).verdict == "wrong"


@pytest.mark.parametrize("excess", [1e-2, 1e-4, 1e-7])
def test_a_message_has_the_digits_that_tell_a_deviation_from_its_limit(excess):
    report = check.compare("distance", lambda a, b: 1 + 1e-5 * (1 + excess), [0], [1])
    deviation, limit = map(
        float, re.search(r"off by (.*); the limit is (.*)\)", str(report)).groups()
    )
    assert deviation > limit == 1e-5


def test_code_for_two_classes_is_told_that_it_is_right_for_two():
    report = check.compare("adaboost", partial(boost, samme=False), n_cases=100)
    assert report.verdict == "wrong"
    assert "right on ordinary data with two classes" in str(report)


def test_the_counterexample_is_the_smallest_and_has_both_results():
    def mine(X, y, queries, k):
        return knn(X, y, queries, k, skip=1)

    report, names = check.compare("knn_predict", mine), {"mine": mine}
    exec(report.counterexample, names)
    arguments = [names[name] for name in ("X", "y", "queries", "k")]
    assert [np.shape(each) for each in arguments] == [(2, 1), (2,), (1, 1), ()]
    assert report.counterexample.splitlines()[-3:] == [
        "mine(X, y, queries, k)",
        f"# expected: {np.array(cs233ref.knn_predict(*arguments)).tolist()}",
        f"# actual:   {np.array(mine(*arguments)).tolist()}",
    ]
    with pytest.raises(AssertionError, match=r"(?s)wrong: mine against .*np\.array"):
        report.raise_if_wrong()
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["verdict"] == "wrong"


def expanded_squares(A, B):
    return np.maximum((A * A).sum(1)[:, None] - 2 * A @ B.T + (B * B).sum(1), 0)


def knn_by_expansion(X, y, queries, k):
    return [np.bincount(y[line.argsort()[:k]]).argmax() for line in expanded_squares(queries, X)]


def pca_in_one_pass(X, k):
    values, axes = np.linalg.eigh(X.T @ X - len(X) * np.outer(X.mean(0), X.mean(0)))
    return axes.T[::-1][:k], values[::-1][:k] / (len(X) - 1)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("knn_predict", knn_by_expansion),
        ("pairwise_distances", lambda X: np.sqrt(expanded_squares(X, X))),
        ("pca", pca_in_one_pass),
    ],
    ids=["knn", "distances", "pca"],
)
def test_losing_only_precision_is_named_as_such(name, function):
    report = check.compare(name, function)
    assert (report.verdict, report.hard_inputs) == ("fragile", ("large offsets",))
    assert "right on ordinary data, and loses only precision at large offsets" in str(report)
    assert check.compare(name, function, strict=True).verdict == "wrong"


def test_the_users_own_data():
    X, y = IRIS[0], np.array(["set", "ver", "vir"])[IRIS[1]]

    def by_tree(X, y, queries, k):
        return [max(y[rows], key=list(y[rows]).count) for rows in in_a_tree(X, queries, k)[1]]

    assert check.compare("knn_predict", by_tree, X[:, :2], y, X[:, :2], 4).verdict == "equivalent"
    assert check.compare("pca", by_svd, X.tolist(), 2)
    far = check.compare("pca", pca_in_one_pass, X + 1.7e9, 2)
    assert far.verdict == "wrong"
    assert "right nearer the origin, and loses only precision at large offsets" in str(far)
    uncentred = check.compare("pca", lambda X, k: by_svd(X, k, centre=False), X + 1.7e9, 2)
    assert uncentred.verdict == "wrong"
    assert "precision" not in str(uncentred)
    assert len(uncentred.counterexample) < 500


def test_data_that_the_reference_cannot_take_is_inconclusive():
    report = check.compare("knn_predict", knn, [[0]], [0], [[1]], 5)
    assert (report.verdict, bool(report)) == ("inconclusive", False)
    assert "at least 5 rows" in str(report)
    report.raise_if_wrong()


def test_data_with_no_clear_answer_accuses_nobody():
    X = np.c_[IRIS[0][:, :2], IRIS[0][:, 0] + IRIS[0][:, 1]]
    assert "has a clear rank" in str(check.compare("least_squares", lambda X, y: 0, X, IRIS[1]))


def test_float32_rows_may_be_ranked_in_float32():
    def plain(X, queries, k):
        distances = np.linalg.norm(queries[:, None] - X, axis=2)
        return np.sort(distances)[:, :k], distances.argsort()[:, :k]

    X = IRIS[0].astype(np.float32)
    assert check.compare("nearest_neighbors", plain, X, X, 5).verdict == "equivalent"
    in_float32 = check.compare("kmeans", lambda X, C, n: lloyd(np.float32(X), np.float32(C), n))
    assert "loses only precision" in str(in_float32)


def test_an_empty_cluster_excuses_no_later_step_unless_the_function_is_random():
    X, start, rng = IRIS[0], np.r_[IRIS[0][:3], [[50] * 4]], np.random.default_rng(0)
    assert check.compare("kmeans", lambda X, C, n: lloyd(X, C, 1), X, start, 9).verdict == "wrong"
    assert check.compare("kmeans", partial(lloyd, empty=lambda X, _: rng.choice(X)))


def test_it_names_the_first_iteration_that_differs():
    report = check.compare("kmeans", lambda X, centres, n: lloyd(X, centres, min(n, 2)))
    assert "iteration 3 is the first that differs" in str(report)
    assert "max_iter = 3" in report.counterexample


def test_only_required_arguments_are_passed_by_position_as_copies():
    seen = []

    def spy(*arguments, **keywords):
        seen.append(([type(each) for each in arguments], keywords))
        result = cs233ref.knn_predict(*arguments)
        arguments[0][:] = np.nan
        return result

    assert check.compare("knn_predict", spy).verdict == "agrees"
    assert seen == [([np.ndarray, np.ndarray, np.ndarray, int], {})] * 150


def test_an_exception_is_a_finding():
    def needs_two_rows(X):
        return cs233ref.pairwise_distances(X) if X[1].size else None

    text = str(check.compare("pairwise_distances", needs_two_rows))
    assert "right on ordinary data, but fails on one row" in text
    assert "# actual:   raises IndexError" in text
    assert "in needs_two_rows" in text
    fussy = check.compare("distance", lambda a, b: [np.linalg.norm(a - b)][int(a.max() > 1e6)])
    assert "but fails on large offsets" in str(fussy)
    assert check.compare("dot", lambda a, b: sys.exit(0)).verdict == "wrong"
    assert "TypeError" in str(check.compare("dot", lambda a: 0))


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_result_of_any_wrong_form_is_a_finding(name):
    junk = [None, "text", object(), {}, np.nan, [[1, 2], [3]], (None, None), ([], [], []), [[]] * 4]
    for result in junk:
        assert check.compare(name, lambda *_, r=result: r, n_cases=1).verdict == "wrong", result


def test_a_function_that_never_returns_is_stopped_on_any_thread():
    def endless(a, b):
        while True:
            try:
                a + b
            except Exception:
                continue

    reports = []
    thread = threading.Thread(
        target=lambda: reports.append(check.compare("dot", endless, timeout=0.2))
    )
    thread.start()
    thread.join()
    assert reports[0].verdict == "inconclusive"
    assert "# actual:   does not return" in str(reports[0])


def test_the_same_seed_gives_the_same_report():
    first, again, other = (check.compare("pca", pca_in_one_pass, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_misuse_is_an_error():
    with pytest.raises(ValueError, match="Did you mean 'knn_predict'"):
        check.compare("knn_predicts", knn)
    with pytest.raises(TypeError, match="requires X, y, queries, k"):
        check.compare("knn_predict", knn, *IRIS)
    with pytest.raises(ValueError, match="numbers of rows"):
        check.compare("condense", knn, IRIS[0], IRIS[1][1:])
    with pytest.raises(ValueError, match="labels of -1 and 1"):
        check.compare("perceptron", knn, *IRIS, 3)
    with pytest.raises(ValueError, match="queries must be a 2D array"):
        check.compare("knn_predict", knn, *IRIS, IRIS[0][0], 3)
    with pytest.raises(TypeError, match="callable"):
        check.compare("pca", None)
    with pytest.raises(ValueError, match="X contains NaN"):
        check.compare("pca", by_svd, [[np.nan], [1]], 1)
