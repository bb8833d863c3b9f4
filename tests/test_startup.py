"""Starting real estimators: from an empty cache, and after `cs233fast warm`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cs233fast.__main__ import main
from cs233fast._core.compile import cache
from support import TESTS, run_python


@pytest.mark.slow
def test_eight_processes_start_cold_at_once(tmp_path):
    script = """
        import sys, numpy as np, cs233fast
        X = np.array([[0], [1], [2]], sys.argv[1])
        print(cs233fast.LinearRegression().fit(X, [1, 3, 5]).predict(X + 5).round(6))
    """
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(
            lambda dtype: run_python(script, dtype, NUMBA_CACHE_DIR=tmp_path), ["f4", "f8"] * 4
        )
        assert set(results) == {"[11. 13. 15.]"}
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*fill_rows-*")}
    assert run_python(script, "f4", NUMBA_CACHE_DIR=tmp_path) == "[11. 13. 15.]"
    assert (
        {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*fill_rows-*")} == written != {}
    )


@pytest.mark.slow
def test_after_warming_nothing_is_left_to_compile():
    """NumPy's default integer is narrowed too, which must change no signature."""
    script = """
        import warnings
        import numpy as np, scipy.sparse
        import narrow_integers
        from cs233fast._core.compile.jit import KERNELS
        from cs233fast.check._engine.fast_paths import fast_paths
        from estimators import VARIANTS, answers, classes, make, reaching_every_row
        from support import undeclared_signatures

        narrow_integers.install()
        warnings.simplefilter("ignore")
        for path in fast_paths():
            (path._replace(n_cases=6) if path.against == "reference" else path).check(0)
        for variant in VARIANTS:
            settings = reaching_every_row(variant)
            for dtype in (np.float64, np.float32, np.uint8):
                X, y = classes(400, 20)
                model = make(variant, **settings).fit((X + 9).astype(dtype), y)
                answers(model, X), answers(model, np.asfortranarray(X[:1], np.float32))
                if model.__sklearn_tags__().input_tags.sparse:
                    rows = scipy.sparse.csr_array(X.round().astype(dtype))
                    answers(make(variant, **settings).fit(rows, y), rows), answers(model, rows)
        for shape in ((25_000, 3), (25_000, 4), (3300, 64), (1000, 400)):  # these have own methods
            X, y = classes(*shape)
            for name in ("KMeans", "NearestNeighbors", "LogisticRegression", "Ridge", "PCA"):
                answers(make(name, **{"n_clusters": 20} if name == "KMeans" else {}).fit(X, y), X)
        loaded = sum(len(kernel.stats.cache_hits) for kernel in KERNELS)
        compiled = [kernel for kernel in KERNELS if kernel.stats.cache_misses]
        print(loaded > 80, *compiled, *undeclared_signatures())  # a first run caches the latter
    """
    assert main(["warm"]) == 0
    assert run_python(script, cwd=TESTS) == "True"


def test_warming_says_where_it_wrote(capfd):
    assert main(["warm"]) == 0
    assert str(cache.writable_folder()) in capfd.readouterr().out


def test_warming_fails_if_it_could_keep_nothing(monkeypatch, tmp_path, capfd):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "_folders", lambda: [tmp_path / "file" / "kernels"])
    assert main(["warm"]) == 1
    assert "NUMBA_CACHE_DIR" in capfd.readouterr().err


def test_threads_may_race_to_the_first_import():
    script = """
        import gc, cs233fast
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            names = list(pool.map(lambda n: getattr(cs233fast, n).__name__, cs233fast.__all__))
        print(names == cs233fast.__all__, gc.get_threshold()[0] > 0)
    """
    assert run_python(script) == "True True"
