"""Stacks of images, and their shapes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cs233fast._core.data.arrays import Array, clean, frozen
from cs233fast._core.data.tables import ALL, Rows, Table
from cs233fast._validation.matrix import working_dtype
from cs233fast._validation.ownership import memory_map_of
from cs233fast._validation.parameters import check_integer
from cs233fast._validation.reading import as_numbers
from cs233fast._validation.tables import check_streamed
from cs233fast.exceptions import InvalidError

Shape = tuple[int, ...]


def as_images(X: Any) -> tuple[Any, Shape]:
    """Return X, and its height, width and channels if it has those axes."""
    if len(getattr(X, "shape", ())) == 2:
        return X, ()  # it may be a frame, or sparse
    array = as_numbers(X, "X")
    if array.ndim > 4:
        raise ValueError(
            "X must have the shape (n, height, width) or (n, height, width, channels), got "
            f"{array.shape}."
        )
    if array.ndim < 3:
        return X, ()
    return array, (*array.shape[1:], 1)[:3]


def as_rows(images: Array, n_threads: int) -> Array | Table:
    """Flatten each image. A memory map that this would copy is read where it lies."""
    if images.size and not images[0].flags.c_contiguous and memory_map_of(images) is not None:
        check_streamed(images, "X", n_threads)
        return _StreamedImages(images, working_dtype(images.dtype, compact=True))
    return images.reshape(len(images), math.prod(images.shape[1:]))


def check_image_shape(shape: Any) -> Shape:
    if shape is None:
        return ()
    if not isinstance(shape, Sequence | np.ndarray) or np.shape(np.array(shape, object)) not in (
        (2,),
        (3,),
    ):
        raise InvalidError(
            f"image_shape must be (height, width) or (height, width, channels), got {shape!r}."
        )
    sides = [check_integer("image_shape", side, -1) for side in shape]
    if 0 in sides or sides.count(-1) > 1:
        raise InvalidError(f"image_shape must be positive, but for at most one -1; got {sides}.")
    return (*sides, 1)[:3]


def full_shape(stated: Any, found: Shape, table_shape: Shape) -> Shape:
    """Return the height, width and channels, from the parameter and from X's own axes."""
    shape, n_values = check_image_shape(stated) or found, table_shape[1]
    if not shape:
        raise InvalidError(
            f"X has the shape {table_shape}, which does not tell an image's height and width. "
            "Pass images of shape (n, height, width), or set image_shape."
        )
    shape = tuple(n_values // -math.prod(shape) if side < 0 else side for side in shape)
    if math.prod(shape) != n_values or shape != (found or shape):
        held = f"images of shape {found}" if found else f"{n_values} feature(s) in a row"
        raise ValueError(f"image_shape is {tuple(stated)}, but X has {held}.")
    return shape


class _StreamedImages(Table):
    """An array of more than two axes that cannot be reshaped where it lies."""

    def __init__(self, source: Array, dtype: DTypeLike) -> None:
        super().__init__((len(source), math.prod(source.shape[1:])), dtype)
        self._source = source

    def dense(self, rows: Rows = ALL) -> Array:
        return frozen(clean(self._source[rows], self.dtype).reshape(-1, self.shape[1]))
