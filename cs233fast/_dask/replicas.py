"""A Dask array copied whole to each worker, for work that is shared out by other than its rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cs233fast._core.data.replicas import Replicas, Work
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blas import blas_released
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._dask.executors import Opaque, task_key
from cs233fast._dask.table import as_block, client_of, in_row_blocks
from cs233fast._validation.matrix import check_shape

Read = Callable[..., Table]  # of an array, with `n_threads`


def replicate(X: Any, read: Read, n_threads: int) -> Replicas:
    """With no cluster, the rows are gathered here."""
    X = in_row_blocks(X)
    if (client := client_of(X)) is None:
        with blas_released():
            blocks = X.map_blocks(as_block, meta=np.empty((0, 0), X.dtype)).compute()
        return Replicas(read(blocks, n_threads=n_threads), n_threads)
    return _OnCluster(client, X.copy().compute_chunk_sizes() if math.isnan(X.shape[0]) else X, read)


class _Shape(Table):
    def first_peak(self) -> float:
        return 0.0


class _OnCluster(Replicas):
    def __init__(self, client: Any, X: Any, read: Read) -> None:
        check_shape(X.shape, "X")
        super().__init__(_Shape(X.shape, X.dtype), 1)
        self._client, self._read = client, read
        self._whole = client.compute(X.map_blocks(as_block, meta=np.empty((0, 0), X.dtype)))

    @blas_released()
    def share_out(self, work: Work, items: list[Any], advance: Advance) -> list[Any]:
        """Each worker takes a share that suits its threads. Another takes over if it is lost."""
        from distributed import as_completed

        self._client.wait_for_workers(1)
        workers, futures, passed = self._client.nthreads(), [], 0
        for worker, n_threads in workers.items():
            ends = (
                len(items) * count // sum(workers.values())
                for count in (passed, passed + n_threads)
            )
            some, passed = items[slice(*ends)], passed + n_threads
            if some:
                task = Opaque((work, self._read, self.table.shape, some, n_threads))
                place = {"workers": [worker], "allow_other_workers": True, "key": task_key(work)}
                futures.append(self._client.submit(_run, task, self._whole, **place))
        results = {}
        for future, some in as_completed(futures, with_results=True):
            results[future] = some
            advance(len(some))
        return [result for future in futures for result in results[future]]


def _run(task: Opaque, array: Any) -> list[Any]:
    work, read, shape, items, n_threads = task.content
    if array.shape != shape:
        raise ValueError(
            f"The chunks of X make up the shape {array.shape}, but X declares {shape}."
        )
    return list(work(read(array, n_threads=n_threads), items, n_threads, silent))
