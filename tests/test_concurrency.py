"""Every estimator among threads, processes and interrupts."""

import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from sklearn.exceptions import NotFittedError

import cs233fast
from estimators import VARIANTS, answers, assert_same_answers, classes, make, quietly
from support import run_python

TESTS, PACKAGE = Path(__file__).parent, os.path.dirname(cs233fast.__file__)
every_variant = pytest.mark.parametrize("variant", VARIANTS)


@pytest.fixture(autouse=True)
def _quietly():
    with quietly():
        yield


@every_variant
def test_eight_threads_predict_on_one_model(variant):
    X, y = classes(1500, 20)
    parts, model = np.split(np.r_[X, X[:900]], 8), make(variant).fit(X, y)
    alone, together = pickle.loads(pickle.dumps(model)), threading.Barrier(8)

    def ask(part):
        together.wait(60)  # so that they race to build any index
        return answers(model, part)

    with ThreadPoolExecutor(8) as pool:
        for part, found in zip(parts, pool.map(ask, parts), strict=True):
            assert_same_answers(found, answers(alone, part))


def fitted_state(model):
    state = model.__getstate__()
    return {name: state[name] for name in state.keys() - {"n_jobs", "cv_results_"}}


@every_variant
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_same_bits_for_any_number_of_threads(variant, dtype):
    X, y = classes(1500 if variant.startswith(("SVC", "KernelRidge")) else 6000, 50, 4)
    X = X.astype(dtype)
    first, *others = (make(variant, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 7))
    expected = answers(first, X)
    for model in others:
        assert_equal(fitted_state(model), fitted_state(first))
        assert_same_answers(answers(model, X), expected)


def fit_everything(_=None):
    X, y = classes(900, 40)
    with quietly():
        return [answers(make(variant, n_jobs=2).fit(X, y), X) for variant in VARIANTS]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_fits_in_a_child_of_a_process_that_has_used_its_threads(method):
    script = """
        import multiprocessing, sys
        from test_concurrency import assert_same_answers, fit_everything
        expected = fit_everything()
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            found = pool.apply_async(fit_everything).get(300)
        print(len(list(map(assert_same_answers, found, expected))))
    """
    assert run_python(script, method, cwd=TESTS) == str(len(VARIANTS))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_a_parallel_search_starts_no_threads_of_ours(backend):
    script = """
        import sys, threading, joblib
        from sklearn.model_selection import GridSearchCV
        from estimators import classes, make

        def n_helpers(*_):
            return sum(each.name.startswith("cs233fast") for each in threading.enumerate())

        def search(n_jobs):
            scoring = {"accuracy": "accuracy", "helpers": n_helpers}
            grid = GridSearchCV(
                make("KNeighborsClassifier"), {"n_neighbors": [1, 5]}, scoring=scoring, refit=False,
                n_jobs=n_jobs,
            )
            return grid.fit(*classes(5000, 30)).cv_results_

        with joblib.parallel_config(sys.argv[1]):
            shared = search(-1)
        alone = search(None)
        assert (shared["mean_test_accuracy"] == alone["mean_test_accuracy"]).all()
        assert joblib.cpu_count() == 1 or alone["mean_test_helpers"].all()
        print(shared["mean_test_helpers"].any())
    """
    assert run_python(script, backend, cwd=TESTS) == "False"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_ends_every_long_loop_and_leaves_the_threads_usable():
    script = """
        import threading, warnings
        from threadpoolctl import threadpool_info
        from benchmarks.interrupts import JOBS, interrupt, noise
        from cs233fast._core import threads
        from cs233fast._core.blocks import run_blocks

        warnings.simplefilter("ignore")
        data, blas = noise(100_000, 30), threadpool_info()
        for name, job in JOBS.items():
            interrupt(lambda: job(*data), 0.4)
            meeting = threading.Barrier(2)
            run_blocks(lambda _: meeting.wait(60), range(2), 2)
            assert threadpool_info() == blas and not threads._process.claims, name
        print(len(JOBS))
    """
    assert int(run_python(script, cwd=TESTS.parent)) > 15


def interrupted_at(n_lines, call):
    """Raise KeyboardInterrupt at a line of ours, outside the engine. Return how many were run."""
    count = 0

    def on_line(frame, event, _):
        nonlocal count
        count += event == "line"
        if count == n_lines and event == "line":
            raise KeyboardInterrupt
        return on_line

    def on_call(frame, *_):
        path, name = frame.f_code.co_filename, frame.f_code.co_name
        ours = path.startswith(PACKAGE) and "_core" not in path and name != "all_or_nothing"
        return on_line if ours else None

    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        call()
    finally:
        sys.settrace(earlier)
    return count


@every_variant
def test_a_fit_that_is_interrupted_or_fails_leaves_the_earlier_model_whole(variant):
    X, y = classes(30, 3)
    frame, labels = pd.DataFrame(classes(24, 5)[0]).add_prefix("column"), np.arange(24) % 2
    for method, data in (("fit", (frame, labels)), ("partial_fit", (2 * X, y))):
        if not hasattr(make(variant), method):
            continue
        model, twin = (make(variant, n_jobs=1).fit(X, y) for _ in range(2))
        saved, expected = pickle.dumps(model), answers(model, X)
        total = interrupted_at(-1, lambda: getattr(twin, method)(*data))  # noqa: B023
        for n_lines in {*range(1, total, total // 12), *range(total - 24, total + 1)}:
            with pytest.raises(KeyboardInterrupt):
                interrupted_at(n_lines, lambda: getattr(model, method)(*data))  # noqa: B023
            assert pickle.dumps(model) == saved, n_lines
        with pytest.raises(TypeError, match="string names"):  # found only as the columns are stored
            model.fit(frame.rename(columns={"column0": 0}), labels)
        assert_same_answers(answers(model, X), expected)


@every_variant
def test_a_first_fit_that_is_interrupted_leaves_no_model(variant):
    X, y = classes(30, 3)
    model, twin = make(variant, n_jobs=1), make(variant, n_jobs=1)
    total = interrupted_at(-1, lambda: twin.fit(X, y))
    with pytest.raises(KeyboardInterrupt):
        interrupted_at(total, lambda: model.fit(X, y))
    with pytest.raises(NotFittedError):
        answers(model, X)


def test_ctrl_c_as_the_compiler_lock_is_won_does_not_keep_it():
    script = """
        import signal, numpy as np
        from numba.core.compiler_lock import global_compiler_lock as lock
        from cs233fast._kernels.shuffling import shuffle

        def interrupted_acquire():
            del lock.acquire
            lock.acquire()
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        lock.acquire = interrupted_acquire
        try:
            shuffle(np.arange(3), np.zeros(1, np.int64))
        except KeyboardInterrupt:
            print(lock.is_locked())
    """
    assert run_python(script) == "False"
