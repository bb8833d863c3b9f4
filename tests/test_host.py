"""The process is left as we found it. test_blas.py covers BLAS."""

import gc
import signal

import pytest

from cs233fast._core.compile.pauses import collection_paused, interrupts_held
from support import TESTS, posix_only, run_python


def test_fits_and_their_failures_change_nothing_in_the_process():
    script = """
        import contextlib, gc, multiprocessing, os, pickle, random, signal, threading, warnings
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, sklearn, threadpoolctl
        from estimators import VARIANTS, answers, classes, make

        def state():
            return {
                "BLAS": threadpoolctl.threadpool_info(),
                "signals": [signal.getsignal(number) for number in signal.valid_signals()],
                "collector": (gc.isenabled(), gc.get_threshold()),
                "NumPy": (np.geterr(), np.get_printoptions()),
                "scikit-learn": sklearn.get_config(),
                "warnings": (list(warnings.filters), warnings.showwarning),
                "environment": dict(os.environ),
                "random": pickle.dumps((np.random.get_state(), random.getstate())),
                "start method": multiprocessing.get_start_method(allow_none=True),
                "threads": [t for t in threading.enumerate() if not t.name.startswith("cs233fast")],
            }

        def use(variant):
            X, y = classes(300, 10)
            answers(make(variant, verbose=True).fit(X, y), X)
            with contextlib.suppress(ValueError):
                make(variant).fit(X * 1e200, y)

        warnings.simplefilter("ignore")
        list(map(make, VARIANTS))  # importing sklearn.metrics draws from `random`
        before = state()
        list(map(use, VARIANTS))
        alone = state()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(use, VARIANTS))
        print([name for found in (alone, state()) for name in found if found[name] != before[name]])
    """
    assert run_python(script, cwd=TESTS) == "[]"


@pytest.fixture
def collector():
    threshold = gc.get_threshold()
    yield threshold
    gc.enable()
    gc.set_threshold(*threshold)


def test_pauses_of_the_collector_may_overlap(collector):
    first, second = collection_paused(), collection_paused()
    first.__enter__(), second.__enter__()
    assert gc.get_threshold()[0] == 0
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert gc.get_threshold() == collector


def test_what_the_program_sets_during_a_pause_is_kept(collector):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with collection_paused(), interrupts_held():
        gc.disable(), gc.set_threshold(123), signal.signal(signal.SIGINT, print)
    handler = signal.signal(signal.SIGINT, earlier)
    assert (gc.isenabled(), gc.get_threshold()[0], handler) == (False, 123, print)


@posix_only
def test_a_signal_handler_in_c_survives():
    script = """
        import faulthandler, signal, sys
        from cs233fast._core.compile.pauses import interrupts_held
        signal.signal(signal.SIGINT, lambda *_: print("in Python"))
        faulthandler.register(signal.SIGINT, sys.stdout, chain=True)
        with interrupts_held():
            pass
        signal.raise_signal(signal.SIGINT)
    """
    printed = run_python(script)
    assert "most recent call first" in printed
    assert printed.endswith("in Python")


@posix_only
def test_a_child_forked_during_another_threads_pauses_is_not_left_in_them():
    script = """
        import gc, os, signal, threading
        from cs233fast._core.compile.pauses import collection_paused, interrupts_held

        def fork():
            if os.fork() == 0:
                print(gc.get_threshold() == threshold, signal.getsignal(signal.SIGINT) is print)
                os._exit(0)
            os.wait()

        threshold = gc.get_threshold()
        signal.signal(signal.SIGINT, print)
        with collection_paused(), interrupts_held():
            (other := threading.Thread(target=fork)).start()
            other.join()
    """
    assert run_python(script, PYTHONUNBUFFERED=1) == "True True"
