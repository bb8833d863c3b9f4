"""Convolution and max pooling.

The work is done on flat lists, which hold an image in order of row, column and channel.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from cs233ref.pairwise import Row, Rows

Shape = tuple[int, int, int]  # height, width and channels


def convolve(image: Any, filters: Any, biases: Row) -> Any:
    """Filter an image of shape (height, width, channels), and keep its size by padding with zeros.

    `filters` has the shape (size, size, channels, n_filters). They are not flipped, so strictly
    this is a cross-correlation. An even size reaches one pixel further down and to the right.

    >>> convolve([[[1], [2], [3]]], [[[[1]], [[10]]], [[[0]], [[0]]]], [0])
    [[[21.0], [32.0], [3.0]]]
    """
    (height, width, channels), weights = shape_of(image), flattened(filters)
    matrix = nested(weights, (len(weights) // len(biases), len(biases)))
    values = filtered(flattened(image), (height, width, channels), matrix, biases)
    return nested(values, (height, width, len(biases)))


def max_pool(image: Any) -> Any:
    """Return each channel's largest value in each 2 x 2 window. An odd edge has smaller windows.

    >>> max_pool([[[1], [5], [2]], [[4], [0], [3]]])
    [[[5.0], [3.0]]]
    """
    (height, width, channels), values = shape_of(image), flattened(image)
    chosen, shape = pooling_choices(values, (height, width, channels))
    return nested([values[index] for index in chosen], shape)


def patches(shape: Shape, size: int) -> list[list[tuple[int, int]]]:
    """Return what the filters see at each pixel: pairs of a row of weights and an input."""
    (height, width, channels), before = shape, (size - 1) // 2
    found = []
    for y, x in product(range(-before, height - before), range(-before, width - before)):
        cells = product(range(y, y + size), range(x, x + size), range(channels))
        found.append(
            [
                (row, (i * width + j) * channels + channel)
                for row, (i, j, channel) in enumerate(cells)
                if 0 <= i < height and 0 <= j < width
            ]
        )
    return found


def filtered(image: Row, shape: Shape, filters: Rows, biases: Row) -> list[float]:
    """`filters` has a column for each, which is a small flat image."""
    result = []
    for patch in patches(shape, math.isqrt(len(filters) // shape[2])):
        for channel, bias in enumerate(biases):
            total = float(bias)
            for row, index in patch:
                total += float(image[index]) * float(filters[row][channel])
            result.append(total)
    return result


def pooling_choices(image: Row, shape: Shape) -> tuple[list[int], Shape]:
    """Return the index of the first largest value in each window, and the pooled shape."""
    (height, width, channels), chosen = shape, []
    for y, x, channel in product(range(0, height, 2), range(0, width, 2), range(channels)):
        pixels = product(range(y, min(y + 2, height)), range(x, min(x + 2, width)))
        window = [(i * width + j) * channels + channel for i, j in pixels]
        chosen.append(max(window, key=lambda index: image[index]))
    return chosen, ((height + 1) // 2, (width + 1) // 2, channels)


def shape_of(array: Any) -> tuple[int, ...]:
    return (len(array), *shape_of(array[0])) if hasattr(array, "__len__") else ()


def flattened(array: Any) -> list[float]:
    if not hasattr(array, "__len__"):
        return [float(array)]
    return [value for part in array for value in flattened(part)]


def nested(values: list[float], shape: Sequence[int]) -> Any:
    """Undo `flattened`."""
    if len(shape) == 1:
        return values
    size = math.prod(shape[1:])
    return [nested(values[i * size : (i + 1) * size], shape[1:]) for i in range(shape[0])]
