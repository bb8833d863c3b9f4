"""Convolution and max pooling. An image is a flat list, in order of row, column and channel."""

import math
from itertools import product

from cs233ref.pairwise import Row, Rows

Shape = tuple[int, int, int]  # height, width and channels


def patches(shape: Shape, size: int) -> list[list[tuple[int, int]]]:
    """Return what the filters see at each pixel: pairs of a row of weights and an input.

    Beyond its edges an image is zero. An even size reaches one further down and to the right.
    """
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


def convolve(image: Row, shape: Shape, filters: Rows, biases: Row) -> list[float]:
    """Return an image of the same size, with a channel for each column of `filters`.

    A column is a square image, and is not flipped: strictly, this is a cross-correlation.

    >>> convolve([1, 2, 3], (1, 3, 1), [[0], [0], [0], [1], [1], [1], [0], [0], [0]], [0])
    [3.0, 6.0, 5.0]
    """
    result = []
    for patch in patches(shape, math.isqrt(len(filters) // shape[2])):
        for channel, bias in enumerate(biases):
            total = float(bias)
            for row, index in patch:
                total += float(image[index]) * float(filters[row][channel])
            result.append(total)
    return result


def max_pool(image: Row, shape: Shape) -> tuple[list[int], Shape]:
    """Return the index of the first largest value in each 2 x 2 window, and their shape.

    An odd last row or column has smaller windows.

    >>> max_pool([1, 5, 2, 5, 0, 3], (2, 3, 1))
    ([1, 5], (1, 2, 1))
    """
    (height, width, channels), chosen = shape, []
    for y, x, channel in product(range(0, height, 2), range(0, width, 2), range(channels)):
        pixels = product(range(y, min(y + 2, height)), range(x, min(x + 2, width)))
        window = [(i * width + j) * channels + channel for i, j in pixels]
        chosen.append(max(window, key=lambda index: image[index]))
    return chosen, ((height + 1) // 2, (width + 1) // 2, channels)
