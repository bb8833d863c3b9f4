"""Refusals of parameters and of kinds of input: their class, and that they come before any work."""

import inspect
import pickle
from importlib import import_module

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import DistanceMetric

import cs233fast
from cs233fast._registry import DASK, ESTIMATORS, MULTI_OUTPUT, PUBLIC, SPARSE
from cs233fast.exceptions import ArgumentError, InvalidError, UnsupportedError
from estimators import (
    BAD_VALUES,
    NAMES,
    NEGATIVE,
    arguments_after_x,
    classes,
    make,
    quietly,
    taking,
)

X, y = classes()
# Only the data can show that an array is wrong for these.
SHAPED_BY_DATA = "alpha", "cv", "priors"


class ReadError(Exception):
    pass


class Unreadable:
    """Stands in for X, and fails when it is read."""

    def __array__(self, *_, **__):
        raise ReadError

    __len__ = __iter__ = __getitem__ = __array__


def fits(model):
    return [getattr(model, name) for name in ("fit", "partial_fit") if hasattr(model, name)]


def test_the_family_is_still_caught_as_either_builtin():
    for kind in (InvalidError, UnsupportedError):
        error = pickle.loads(pickle.dumps(kind("why")))
        assert all(isinstance(error, each) for each in (ArgumentError, ValueError, TypeError))


@pytest.mark.parametrize(
    ("name", "parameter"), [(name, each) for name in NAMES for each in make(name).get_params()]
)
def test_a_bad_parameter_is_refused_by_name_before_x_is_read(name, parameter):
    for value in BAD_VALUES:
        is_label = parameter == "outlier_label" and isinstance(value, str)
        if is_label or (parameter == "coef0" and value is NEGATIVE):
            continue
        model = make(name, **{parameter: value})
        needs_data = parameter in SHAPED_BY_DATA and isinstance(value, np.ndarray)
        for fit in fits(model):
            with pytest.raises(InvalidError, match=rf"\b{parameter}\b"):
                fit(X if needs_data else Unreadable(), y)


@pytest.mark.parametrize(
    ("name", "settings", "kind"),
    [
        ("pairwise_distances", {"metric": "nonsense"}, InvalidError),
        ("pairwise_kernels", {"metric": "poly", "degree": -1}, InvalidError),
        ("pairwise_kernels", {"metric": "poly", "degree": 2000}, UnsupportedError),
        ("polynomial_features", {"degree": -1}, InvalidError),
    ],
)
def test_functions_refuse_parameters_before_x_is_read(name, settings, kind):
    with pytest.raises(kind):
        getattr(cs233fast, name)(Unreadable(), **settings)


def scikit_learns_values(theirs, parameter):
    """Yield values that scikit-learn's own check of the parameter accepts."""
    from sklearn.utils._param_validation import make_constraint

    constraints = theirs._parameter_constraints[parameter]
    if constraints == "no_validation":
        return
    constraints = [*map(make_constraint, constraints)]
    values = [None, True, False, 0, 1, 3, 0.0, 1e-200, 0.5, 1.5, 2.5, 1e200, 2**63, len]
    values += [EmpiricalCovariance(), DistanceMetric.get_metric("euclidean")]
    values += [option for each in constraints for option in getattr(each, "options", ())]
    yield from (v for v in values if any(each.is_satisfied_by(v) for each in constraints))


@pytest.mark.parametrize("name", [name for name in NAMES if ESTIMATORS[name].sklearn])
def test_what_scikit_learn_takes_is_never_called_invalid(name):
    theirs = getattr(import_module(f"sklearn.{ESTIMATORS[name].sklearn}"), name)
    faults = []
    for parameter in inspect.signature(theirs).parameters:
        for value in scikit_learns_values(theirs, parameter):
            try:
                make(name, **{parameter: value}).fit(Unreadable(), y)
            except (ReadError, UnsupportedError, MemoryError):
                continue
            except InvalidError:
                faults.append((parameter, value))
    assert [fault for fault in faults if fits_and_predicts(theirs(**dict([fault])))] == []


def fits_and_predicts(model):
    try:
        with quietly():
            model.fit(X, y)
            return getattr(model, "predict", len)(X) is not None
    except Exception:
        return False


def unreadable(kind):
    """Return X and y of that kind. Work on X would fail with another error."""
    if kind == SPARSE:
        return scipy.sparse.csr_array(X * np.nan), y
    if kind == DASK:
        return da.from_array(X).map_blocks(Unreadable.__array__, meta=X[:0]), y
    return Unreadable(), np.c_[y, y]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (name, kind)
        for kind in (SPARSE, DASK, MULTI_OUTPUT)
        for name in NAMES
        if name not in taking(kind) and (kind != MULTI_OUTPUT or is_classifier(make(name)))
    ],
)
def test_a_kind_of_input_that_the_registry_omits_is_unsupported(name, kind):
    model, (rows, labels) = make(name), unreadable(kind)
    for given in (labels, labels.tolist()):
        with pytest.raises(UnsupportedError, match=r"X is sparse|X is a Dask|one column"):
            model.fit(rows, given)
    assert vars(model) == vars(make(name))


@pytest.mark.parametrize("name", taking(MULTI_OUTPUT))
def test_the_others_predict_every_output(name):
    assert make(name).fit(X, np.c_[y > 0, y > 1]).predict(X).shape == (len(X), 2)


@pytest.mark.parametrize(
    "name", sorted(PUBLIC.keys() - {*ESTIMATORS, "NotSeparableError", "accelerate"})
)
def test_functions_take_the_kinds_that_the_registry_lists(name):
    for kind in {SPARSE, DASK} - set(PUBLIC[name].inputs):
        with pytest.raises(UnsupportedError):
            getattr(cs233fast, name)(unreadable(kind)[0], *arguments_after_x(name, y))
