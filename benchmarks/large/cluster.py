"""Fits on two worker processes, beside fits on two threads, and what the processes send."""

import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

import cs233fast as fast
from benchmarks._shared import SMALL, print_table, seconds, sized

N_ROWS, N_COLUMNS, N_CENTRES, N_ITERATIONS = sized(1_000_000), 256, 100, 20
_TURNS = 1 if SMALL else 3


def report() -> None:
    import dask.array as da
    from distributed import Client, wait

    shape, chunks = (N_ROWS, N_COLUMNS), (N_ROWS // 2, -1)
    lazy = da.random.default_rng(0).standard_normal(shape, chunks=chunks, dtype=np.float32)
    X = lazy.compute(scheduler="sync")
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, **settings) as client:
        wait(spread := lazy.persist())
        if not all(client.has_what().values()):
            raise SystemExit("Dask put both halves on one worker. Run this again.")
        headings = ["Fit", "Two threads", "Two processes", "Ratio", "Bytes sent"]
        print_table(headings, _measurements(X, spread))


def _measurements(X: Any, spread: Any) -> Iterator[list[str]]:
    start = X[:N_CENTRES]
    long, short = (fast.KMeans(N_CENTRES, init=start, max_iter=n, tol=0) for n in (N_ITERATIONS, 1))
    times = _times(long, X, spread)
    extra = _traffic(long, spread) - _traffic(short, spread)
    yield ["k-means", *times, f"{extra / max(long.n_iter_ - 1, 1):,.0f} an iteration"]
    pca = fast.PCA(20)
    yield ["PCA", *_times(pca, X, spread), f"{_traffic(pca, spread):,} in all"]


def _times(model: Any, X: Any, spread: Any) -> list[str]:
    fits = partial(clone(model).set_params(n_jobs=2).fit, X), partial(model.fit, spread)
    turns = [[seconds(fit) for fit in fits] for _ in range(1 + _TURNS)][1:]
    threads, processes = map(statistics.median, zip(*turns, strict=True))
    return [f"{threads:.2f} s", f"{processes:.2f} s", f"{processes / threads:.2f}"]


def _traffic(model: Any, spread: Any) -> int:
    """Count all that crosses the loopback device, heartbeats included."""
    import psutil

    def sent() -> int:
        devices = psutil.net_io_counters(pernic=True)
        return sum(count.bytes_sent for name, count in devices.items() if name.startswith("lo"))

    before = sent()
    model.fit(spread)
    return sent() - before
