"""How a method runs on each kind of X. This is the only module that calls `_dask`."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags

from cs233fast._core.data.arrays import Array, allocate
from cs233fast._core.data.replicas import Replicas
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._core.parallel.progress import progress
from cs233fast._registry import DASK, MEMMAP, MULTI_OUTPUT, SPARSE
from cs233fast._validation.matrix import is_dask, refuse_dask
from cs233fast._validation.tables import as_table, check_streamed, is_large_map
from cs233fast._validation.targets import refuse_multi_output

_Method = TypeVar("_Method", bound=Callable[..., Any])

_BATCH_VALUES = 1 << 21  # of X, and of the scores made from it
_MOST_WHOLE_SCORES = 1 << 23  # more would keep Ctrl-C waiting
_METHODS: dict[str, Callable[..., Any]] = {}  # undecorated, by a name that a worker can be sent


def refuse_inputs(model: Any, /, X: Any = None, y: Any = None, *_: Any, **__: Any) -> None:
    """Refuse the kinds of input that the registry does not list. Reading X refuses a sparse one."""
    if DASK not in model._inputs:
        refuse_dask(X, "X", type(model).__name__)
    if MULTI_OUTPUT not in model._inputs and isinstance(model, ClassifierMixin | RegressorMixin):
        refuse_multi_output(y)


def read_training(model: Any, X: Any, n_threads: int, compact: bool, **options: Any) -> Table:
    if not is_dask(X):
        options.update(sparse=SPARSE in model._inputs, streams=MEMMAP in model._inputs)
        return as_table(X, "X", n_threads, compact=compact, **options)
    from cs233fast._dask import DaskTable

    return DaskTable(X, n_threads if (model.n_jobs or 0) > 0 else 1, compact)


def replicated(X: Any, read: Callable[..., Table], n_threads: int) -> Replicas:
    """For work that needs all the rows at once. `read` is given them, and `n_threads`."""
    if not is_dask(X):
        return Replicas(read(X, n_threads=n_threads), n_threads)
    from cs233fast._dask import replicate

    return replicate(X, read, n_threads)


def in_memory(data: Any) -> Any:
    return data.compute() if is_dask(data) else data


def rowwise(method: _Method) -> _Method:
    """Make a fitted model's method of X lazy on a Dask array, and batched on a memory map.

    It must return an array with a row for each row of X, or a tuple or list of those.
    """
    name = f"{method.__module__}.{method.__qualname__}"
    _METHODS[name] = method

    @functools.wraps(method)
    def at_any_size(self: Any, *arguments: Any, **keywords: Any) -> Any:
        self._check_fitted()
        X: Any = arguments[0] if arguments else keywords.get("X")
        lazy = is_dask(X)
        if not (lazy or _needs_batches(self, X)):
            return method(self, *arguments, **keywords)
        keywords.pop("X", None)
        call = functools.partial(_call, name, arguments[1:], keywords)
        if not lazy:
            return _apply_in_batches(call, self, X)
        from cs233fast._dask import apply_lazily

        return apply_lazily(call, self, X, method.__name__, *arguments[1:], **keywords)

    return cast(_Method, at_any_size)


def _n_classes(model: Any) -> int:
    return len(vars(model).get("classes_", ()))


def _needs_batches(model: Any, X: Any) -> bool:
    if not isinstance(X, np.ndarray) or X.ndim != 2 or len(X) < 2 or X.dtype.kind not in "biuf":
        return False
    n_scores = len(X) * _n_classes(model)
    return (n_scores > _MOST_WHOLE_SCORES and not np.ma.isMaskedArray(X)) or is_large_map(X)


def _call(name: str, arguments: Any, keywords: Any, model: Any, X: Array) -> Any:
    """Return the method's arrays, and the function that packs such arrays as it does."""
    result = _METHODS[name](model, X, *arguments, **keywords)
    if isinstance(result, tuple | list):
        return [*map(np.asarray, result)], type(result)
    return [np.asarray(result)], operator.itemgetter(0)


def _apply_in_batches(call: Callable[[Any, Array], Any], model: Any, X: Array) -> Any:
    quiet, X = model._copy_with(verbose=False), np.asarray(X)
    examples, pack = call(quiet, X[:1])
    results = [allocate((len(X), *each.shape[1:]), "answers", each.dtype) for each in examples]
    scratch = _n_classes(model) + model._scratch_per_row()
    width = X.shape[1] + sum(each.size for each in examples) + 2 * scratch + 8
    with progress(len(X), "predicting", "row", model.verbose) as advance:
        for rows in row_blocks(len(X), _BATCH_VALUES // width):
            try:
                pieces, _ = call(quiet, X[rows])
            except ValueError as error:
                if not get_tags(model).input_tags.allow_nan:
                    check_streamed(X[rows], "X", 1, rows.start)  # a bad value, with its true row
                error.add_note(f"Query rows are counted from row {rows.start} of X.")
                raise
            for result, piece in zip(results, pieces, strict=True):
                result[rows] = piece
            advance(rows.stop - rows.start)
    return pack(results)
