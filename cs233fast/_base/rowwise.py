"""Methods that answer row by row, on more rows than can be taken at once."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import get_config

from cs233fast._base.estimator import Estimator
from cs233fast._core.data.arrays import Array, allocate
from cs233fast._core.parallel.blocks import row_blocks
from cs233fast._core.parallel.progress import progress
from cs233fast._validation.matrix import is_dask
from cs233fast._validation.tables import check_streamed, is_large_map

_Method = TypeVar("_Method", bound=Callable[..., Any])

_BATCH_VALUES = 1 << 21  # of X, and of the scores made from it
_MOST_WHOLE_SCORES = 1 << 23  # more would keep Ctrl-C waiting
_METHODS: dict[str, Callable[..., Any]] = {}  # undecorated, by a name that a worker can be sent


def rowwise(method: _Method) -> _Method:
    """Make a method of X lazy on a Dask array, and take a memory map in batches.

    It must return an array with a line for each row, or a tuple or list of those.
    """
    name = f"{method.__module__}.{method.__qualname__}"
    _METHODS[name] = method

    @functools.wraps(method)
    def at_any_size(self: Estimator, *arguments: Any, **keywords: Any) -> Any:
        X: Any = arguments[0] if arguments else keywords.get("X")
        lazy = is_dask(X)
        if not (lazy or _needs_batches(self, X)):
            return method(self, *arguments, **keywords)
        self._check_fitted()
        keywords.pop("X", None)
        call = functools.partial(_call, name, arguments[1:], keywords)
        if lazy:
            from cs233fast._dask.lazy import answer_lazily
            from cs233fast._dask.table import in_row_blocks

            _refuse_frames(self, method.__name__)
            X = in_row_blocks(X)
            row = np.zeros((1, X.shape[1]), X.dtype)
            example = method(self._rehearsing(), row, *arguments[1:], **keywords)
            model_for = self._models_by_chunk(method.__name__, *arguments[1:], **keywords)
            answers = answer_lazily(call, model_for, X, _arrays(example))
        else:
            example = method(self._stand_in(), X[:1], *arguments[1:], **keywords)
            answers = _answer_in_batches(call, self, np.asarray(X), _arrays(example))
        return answers[0] if isinstance(example, np.ndarray) else type(example)(answers)

    return cast(_Method, at_any_size)


def _refuse_frames(model: Estimator, method: str) -> None:
    chosen = vars(model).get("_sklearn_output_config", {})
    kind = chosen.get("transform", get_config()["transform_output"])
    if method == "transform" and kind != "default":
        raise TypeError(
            f"A {kind} frame would gather the whole result of a Dask array. Use "
            'set_output(transform="default"), or pass X.compute().'
        )


def _needs_batches(model: Estimator, X: Any) -> bool:
    if not isinstance(X, np.ndarray) or X.ndim != 2 or len(X) < 2 or X.dtype.kind not in "biuf":
        return False
    n_scores = len(X) * len(vars(model).get("classes_", ()))
    return (n_scores > _MOST_WHOLE_SCORES and not np.ma.isMaskedArray(X)) or is_large_map(X)


def _call(name: str, arguments: Any, keywords: Any, model: Estimator, X: Array) -> list[Array]:
    return _arrays(_METHODS[name](model, X, *arguments, **keywords))


def _arrays(answer: Any) -> list[Array]:
    return [np.asarray(each) for each in (answer if isinstance(answer, tuple | list) else [answer])]


def _answer_in_batches(
    call: Callable[[Estimator, Array], list[Array]],
    model: Estimator,
    X: Array,
    examples: list[Array],
) -> list[Array]:
    answers = [allocate((len(X), *each.shape[1:]), "answers", each.dtype) for each in examples]
    width = X.shape[1] + sum(each.size for each in examples) + 2 * model._scores_per_row() + 8
    quiet = model._stand_in()
    with progress(len(X), "predicting", "row", model.verbose) as advance:
        for rows in row_blocks(len(X), _BATCH_VALUES // width):
            try:
                pieces = call(quiet, X[rows])
            except ValueError as error:
                check_streamed(X[rows], "X", 1, rows.start)  # a bad value, with its true row
                error.add_note(f"Query rows are counted from row {rows.start} of X.")
                raise
            for answer, piece in zip(answers, pieces, strict=True):
                answer[rows] = piece
            advance(rows.stop - rows.start)
    return answers
