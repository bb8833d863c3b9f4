"""Degenerate input, for everything public: the right answer, or an error that names the cause.

An answer is right if it is finite and `check.verify` does not fault it, or if it equals the answer
for the same values in a plain form.
"""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

import cs233fast
from cs233fast import check, geometry
from cs233fast._registry import PUBLIC
from estimators import (
    BAD_VALUES,
    METHODS,
    NEGATIVE,
    VARIANTS,
    answers,
    arguments_after_x,
    assert_same_answers,
    classes,
    every_variant,
    make,
)
from support import assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, y = classes(24)
COLUMNS = list("abcd")
FRAME, WHOLE = pd.DataFrame(X, columns=COLUMNS), (4 * X).round()

# Each shape of data, and what a refusal of it must mention. None allows no refusal.
SHAPES = {
    "one row": (X[:1], y[:1], "n_samples|1 class|two distinct|1 sample"),
    "two rows": (X[:2], y[:2], "n_samples|n_splits|members in each class"),
    "one column": (X[:, :1], y, None),
    "one class": (X, 0 * y, "1 class"),
    "a class of one row": (X, np.r_[3, y[1:]], None),
    "a class for each row": (X, np.arange(24), "members in each class"),
    "a constant column": (np.c_[X, np.full(24, 0.1)], y, None),
    "a zero column": (np.c_[np.zeros(24), X], y, None),
    "duplicated columns": (np.c_[X, X], y, None),
    "duplicated rows": (np.r_[X, X], np.r_[y, y[::-1]], None),
    "all rows equal": (np.tile(X[0], (24, 1)), y, "chance|distinct|separable"),
    "all zero": (0 * X, y, "chance|direction|distinct|separable"),
    "more columns than rows": (*classes(12, 50), None),
}
PLAIN_FORMS = {
    "big-endian": (X.astype(">f8"), X),
    "big-endian float32": (X.astype(">f4"), X.astype(np.float32)),
    "big-endian integers": (WHOLE.astype(">i4"), WHOLE),
    "masked, with nothing masked": (np.ma.masked_array(X, mask=False), X),
    "nullable floats": (FRAME.astype("Float64"), FRAME),
    "nullable integers": (pd.DataFrame(WHOLE).astype("Int64"), WHOLE),
    "nullable booleans": (pd.DataFrame(X > 0).astype("boolean"), 1.0 * (X > 0)),
    "categories of numbers": (pd.DataFrame(WHOLE).astype("category"), WHOLE),
}
REFUSED_FORMS = {
    "masked": (np.ma.masked_array(X, mask=X[3, 1] == X), "masked value in row 3, column 1"),
    "nullable, missing": (FRAME.astype("Float64").mask(X[3, 1] == X), "NaN in row 3, column 1"),
    "categories of text": (FRAME.assign(b="red").astype({"b": "category"}), "'red' in row 0"),
}
LABELS = {
    "categories": pd.Series(np.array(list("abc"))[y], dtype="category"),
    "categories, one unused": pd.Categorical(y, categories=[9, 2, 1, 0]),
    "booleans": y > 0,
    "nullable booleans": pd.Series(y > 0, dtype="boolean"),
    "nullable integers": pd.Series(y, dtype="Int8"),
    "nullable strings": pd.Series(np.array(list("abc"))[y], dtype="string"),
    "big-endian": y.astype(">i2"),
}
REFUSED_LABELS = {
    "mixed": ([1, "a", 2] * 8, "all strings or all numbers|holds 'a'"),
    "missing": (pd.Series([*y[1:], None], dtype="Int64"), "NaN|missing"),
    "masked": (np.ma.masked_equal(y, 2), "masked value in row 2"),
    "too few": (y[1:], "inconsistent numbers"),
}
WEIGHTS = {
    "some zero": (np.arange(24) % 4 * 1.0, None),
    "a class of zeros": (1.0 * (y > 0), "weight of zero"),
    "all but one zero": (np.eye(24)[0], "weight|chance|n_neighbors|cv cannot split|no folds"),
    "big-endian": (np.arange(1, 25, dtype=">f4"), None),
}
REFUSED_WEIGHTS = {
    "all zero": (np.zeros(24), "zero for every row"),
    "negative": (np.r_[1, -1, np.ones(22)], "negative in row 1"),
    "NaN": (np.r_[1, np.nan, np.ones(22)], "NaN in row 1"),
    "too few": (np.ones(23), "inconsistent numbers"),
}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


def assert_right_or_refused(attempt, cause):
    try:
        attempt()
    except (ValueError, TypeError) as error:
        if not (cause and re.search(cause, str(error))):
            raise


def assert_right(model, X, y, **weights):
    if type(model).__name__.startswith("Radius"):
        model.set_params(radius=max(model.radius, 1.01 * X.shape[1] ** 0.5))  # to reach X + 1
    model.fit(X, y, **weights)
    for name, values in answers(model, np.r_[X, X + 1]).items():
        assert np.isfinite(values).all(), name
    for name, value in vars(model).items():
        assert not has_nan(value), name
    check.verify(model, X, y, **weights).raise_if_wrong()


def has_nan(value):
    return isinstance(value, float | np.ndarray) and bool(np.any(value != value))


@every_variant
@cases(SHAPES)
def test_degenerate_shapes(variant, case):
    assert_right_or_refused(lambda: assert_right(make(variant), *case[:2]), case[2])


@every_variant
@cases(PLAIN_FORMS)
def test_awkward_forms_give_the_plain_answer(variant, case):
    if (
        case is PLAIN_FORMS["categories of numbers"]
        and get_tags(make(variant)).input_tags.allow_nan
    ):
        pytest.skip("trees split these as categories")
    assert_same_answers(*(answers(make(variant).fit(data, y), data) for data in case))


@every_variant
@cases(REFUSED_FORMS)
def test_forms_with_no_answer(variant, case):
    (data, cause), model = case, make(variant)
    if get_tags(model).input_tags.allow_nan and isinstance(data, pd.DataFrame):  # it has trees
        check.verify(
            model.fit(data, y), data if "red" in cause else data.astype(float), y
        ).raise_if_wrong()
        return
    with pytest.raises(ValueError, match=cause):
        model.fit(data, y)
    model.fit(X, y)
    for method in (name for name in METHODS if hasattr(model, name)):
        with pytest.raises(ValueError, match=cause):
            getattr(model, method)(data)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if is_classifier(make(name))])
@cases(LABELS)
def test_labels_come_back_as_given(variant, case):
    labels, codes = np.unique(np.array(list(case)), return_inverse=True)
    expected = labels[make(variant).fit(X, codes).predict(X)]
    assert make(variant).fit(X, case).predict(X).tolist() == expected.tolist()


@pytest.mark.parametrize("variant", [name for name in VARIANTS if is_regressor(make(name))])
@cases({name: labels for name, labels in LABELS.items() if not isinstance(labels[0], str)})
def test_targets_count_as_numbers(variant, case):
    expected = make(variant).fit(X, np.array(list(case), float)).predict(X)
    assert_array_equal(make(variant).fit(X, case).predict(X), expected)


@pytest.mark.parametrize(
    "variant", [name for name in VARIANTS if is_classifier(make(name)) or is_regressor(make(name))]
)
@cases(REFUSED_LABELS)
def test_labels_with_no_answer(variant, case):
    with pytest.raises((ValueError, TypeError), match=case[1]):
        make(variant).fit(X, case[0])


WEIGHED = [
    name for name in VARIANTS if "sample_weight" in inspect.signature(make(name).fit).parameters
]


@pytest.mark.parametrize("variant", WEIGHED)
@cases(WEIGHTS)
def test_degenerate_weights(variant, case):
    assert_right_or_refused(
        lambda: assert_right(make(variant), X, y, sample_weight=case[0]), case[1]
    )


@pytest.mark.parametrize("variant", WEIGHED)
@cases(REFUSED_WEIGHTS)
def test_weights_with_no_answer(variant, case):
    if variant == "DBSCAN" and case is REFUSED_WEIGHTS["negative"]:
        pytest.skip("a negative weight has a meaning there: it inhibits its neighbours")
    with pytest.raises(ValueError, match=case[1]):
        make(variant).fit(X, y, sample_weight=case[0])


@every_variant
def test_unfitted_use(variant):
    model, setting_up = make(variant), ("fit", "partial_fit", "set_", "get_params", "get_metadata")
    setting_up += ("path", "cost_complexity")  # a plain function; one that fits a copy
    for name in dir(model):
        if name[0] != "_" and not name.startswith(setting_up) and callable(getattr(model, name, 0)):
            parameters = inspect.signature(getattr(model, name)).parameters
            with pytest.raises(NotFittedError):
                list(getattr(model, name)(*[X, y][: ("X" in parameters) + ("y" in parameters)]))
    assert [
        name for name in dir(model) if name[0] != "_" == name[-1] and hasattr(model, name)
    ] == []


@every_variant
@pytest.mark.parametrize(
    ("columns", "cause"),
    [("abdc", "same order"), ("abce", "unseen at fit time:\n- e"), ("abc", "missing:\n- d")],
)
def test_renamed_or_reordered_columns(variant, columns, cause):
    model = make(variant).fit(FRAME, y)
    for method in (name for name in METHODS if hasattr(model, name)):
        with pytest.raises(ValueError, match=cause):
            getattr(model, method)(FRAME.assign(e=1.0)[list(columns)])


def normal_for(X):
    return np.arange(1.0, np.shape(X)[1] + 1)


def two_classes(y):
    return np.where(np.asarray(y) > 0, 1, -1)


# Each function as one of X and y, and the reference's function of those same arguments.
FUNCTIONS = {
    "pairwise_distances": (lambda X, y: [X], "pairwise_distances"),
    "pairwise_kernels": (lambda X, y: [X], "pairwise_kernels"),
    "polynomial_features": (lambda X, y: [X, 2], "polynomial_features"),
    "signed_distance": (lambda X, y: [X, normal_for(X), 0.5], "signed_distance"),
    "margin": (lambda X, y: [X, two_classes(y), normal_for(X), 0.5], "margin"),
    "separate": (lambda X, y: [X, two_classes(y)], "separable"),
    "mistake_bound": (lambda X, y: [X, two_classes(y)], None),
    "shatters": (lambda X, y: [X[:4]], "shatters"),
    "distance_contrast": (lambda X, y: [X], "distance_contrast"),
    "radon_partition": (lambda X, y: [X], None),
    "scalar_projection": (lambda X, y: [X, normal_for(X)], None),
    "vector_projection": (lambda X, y: [X, normal_for(X)], None),
    "unit_normal": (lambda X, y: [np.asanyarray(X)[-1]], None),
}
# scikit-learn's functions, which run the same code as an estimator or one of those above.
SHORTHANDS = [
    name for name, entry in PUBLIC.items() if entry.sklearn and name not in {*FUNCTIONS, *VARIANTS}
]
NO_ANSWER = {
    "mistake_bound": "not separable",
    "radon_partition": "independent",
    "unit_normal": "zero",
}
every_function = pytest.mark.parametrize("name", FUNCTIONS)


def function_named(name):
    return getattr(geometry if name in geometry.__all__ else cs233fast, name)


def numbers_from(name, X, y):
    result = function_named(name)(*FUNCTIONS[name][0](X, y))
    return bool(result) if name == "separate" else getattr(result, "weights", result)


def test_every_public_function_is_in_the_table():
    public = {*cs233fast.__all__, *geometry.__all__} - {"accelerate"}  # which takes no data
    functions = {name for name in public if inspect.isfunction(function_named(name))}
    assert functions == {*FUNCTIONS, *SHORTHANDS}


def call_shorthand(name, X):
    seeded = {"random_state": 0} if "means" in name else {}
    result = getattr(cs233fast, name)(X, *arguments_after_x(name, y), **seeded)
    parts = result if isinstance(result, tuple) else [result]
    return np.concatenate([np.ravel(p.toarray() if issparse(p) else p) for p in parts])


@pytest.mark.parametrize("name", SHORTHANDS)
@cases(PLAIN_FORMS)
def test_shorthands_on_awkward_forms(name, case):
    def attempt():
        assert_array_equal(*(call_shorthand(name, data) for data in case))

    cause = "egative" if "chi2" in name else "2 dimensions|two col" if "haversine" in name else None
    assert_right_or_refused(attempt, cause)


@pytest.mark.parametrize("name", [name for name in SHORTHANDS if "nan_" not in name])
@cases(REFUSED_FORMS)
def test_shorthands_on_forms_with_no_answer(name, case):
    with pytest.raises(ValueError, match=case[1]):
        call_shorthand(name, case[0])


@every_function
@cases(SHAPES)
def test_functions_on_degenerate_shapes(name, case):
    arguments, reference = FUNCTIONS[name]

    def attempt():
        result = numbers_from(name, *case[:2])
        assert np.isfinite(result).all()
        if reference and (name != "separate" or case[0].size < 200):
            assert_agrees(reference, result, *arguments(*case[:2]))

    assert_right_or_refused(attempt, NO_ANSWER.get(name, case[2]))


@every_function
@cases(PLAIN_FORMS)
def test_functions_on_awkward_forms(name, case):
    def attempt():
        assert_allclose(*(numbers_from(name, data, y) for data in case), rtol=0)

    assert_right_or_refused(attempt, NO_ANSWER.get(name))


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "unit_normal"])
@cases(REFUSED_FORMS)
def test_functions_on_forms_with_no_answer(name, case):
    with pytest.raises(ValueError, match=case[1]):
        numbers_from(name, case[0], y)


@every_function
def test_functions_refuse_a_bad_argument_by_name(name):
    function = function_named(name)
    signature = inspect.signature(function)
    given = signature.bind(*FUNCTIONS[name][0](X, y)).arguments
    given |= {"metric": "minkowski"} if "p" in signature.parameters else {}
    for parameter in (
        each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD
    ):
        for value in (value for value in BAD_VALUES if value is not NEGATIVE):
            with pytest.raises((ValueError, TypeError), match=rf"(?i)\b{parameter.name}\b"):
                function(**{**given, parameter.name: value})
