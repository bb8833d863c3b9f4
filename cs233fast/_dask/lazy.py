"""A model's answers on a Dask array, as Dask arrays that are computed a chunk at a time."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from cs233fast._core.data.arrays import Array
from cs233fast._dask.table import as_block
from cs233fast._dask.teams import Sealed, later

Call = Callable[[Any, Any], Any]  # of a model and some rows


def answer_lazily(
    call: Call, model_for: Callable[[Any], Any], X: Any, examples: list[Array]
) -> list[Any]:
    """Return an array like each of `examples`, which `call` returned for one row.

    `model_for` turns a delayed chunk of X into the delayed, sealed model that is to answer it.
    """
    empties = [example[:0] for example in examples]
    answer = partial(_answer, call, empties)
    chunks = enumerate(X.to_delayed()[:, 0])
    answers = [later(answer, model_for(block), block, number) for number, block in chunks]
    return [
        _joined([later(operator.getitem, each, place) for each in answers], X.chunks[0], empty)
        for place, empty in enumerate(empties)
    ]


def _joined(pieces: list[Any], heights: tuple[float, ...], empty: Array) -> Any:
    arrays = [
        da.from_delayed(piece, (height, *empty.shape[1:]), meta=empty)
        for piece, height in zip(pieces, heights, strict=True)
    ]
    return da.concatenate(arrays)


def _answer(call: Call, empties: list[Array], model: Sealed, block: Any, number: int) -> Any:
    try:
        return call(model.content, as_block(block)) if np.shape(block)[0] else empties
    except ValueError as error:
        error.add_note(f"Rows are counted from the start of chunk {number} of X.")
        raise
