"""Every estimator under Ctrl-C, and after a fit that fails."""

import os
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import cs233fast
from estimators import answers, assert_same_answers, classes, every_variant, make
from support import ROOT, posix_only, run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PACKAGE = os.path.dirname(cs233fast.__file__)


@posix_only
def test_ctrl_c_ends_every_long_loop_and_leaves_the_threads_usable():
    script = """
        import threading, warnings
        from threadpoolctl import threadpool_info
        from benchmarks.interrupts import JOBS, interrupt, noise
        from cs233fast._core.parallel import threads
        from cs233fast._core.parallel.blocks import run_blocks

        warnings.simplefilter("ignore")
        data, blas = noise(100_000, 30), threadpool_info()
        for name, job in JOBS.items():
            interrupt(lambda: job(*data), 0.4)
            meeting = threading.Barrier(2)
            run_blocks(lambda _: meeting.wait(60), range(2), 2)
            assert threadpool_info() == blas and not threads._process.claims, name
        print(len(JOBS))
    """
    assert int(run_python(script, cwd=ROOT)) > 15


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
        model, twin, first = (make(variant, n_jobs=1).fit(X, y) for _ in range(3))
        getattr(first, method)(*data)  # what is cached by shape takes lines only once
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
        from cs233fast._kernels.optimize.shuffling import shuffle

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
