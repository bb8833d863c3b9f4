"""*Far* rows: those with values far beyond the rest of their columns, such as a "no data" code.

A column's *bulk* is its largest ordinary value, and a row's *size* is its largest ratio to that.
On its own class's side, a far row has a multiplier of 0. On the other side it confines w to a
half-space, with a multiplier as small as the row is long. Several can also *cancel*: their terms
in w are then huge and opposite, and need axes of their own.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, sample_rows
from cs233fast._core.parallel.blocks import checkpoint, row_blocks

FAR = 2.0**16
_LEAST_BULK = 1 / 16  # of a column's non-zero values
_MOST_SIZE = 2.0**560  # so that squares on either side of its root stay in range
_CANCELLED = 2.0**-47  # a difference this small, beside its terms, is rounding
_BLOCK_VALUES = 1 << 16


def bulk_centre(rows: Any) -> Floats:
    """Return the medians of a sample, but where one is far from all else, a value that is not.

    Most of a column may be placeholders, and subtracting one would erase the other values.
    """
    return _centre_of(rows)[0]


def _centre_of(rows: Any) -> tuple[Floats, Floats]:
    """Return the centre of a sample, and its distances from that, with infinity for 0."""
    sample = as_dense(rows[sample_rows(rows.shape[0], CENTRE_SAMPLE_ROWS)])
    sample = np.sort(np.asarray(sample, np.float64), axis=0)
    centre, gaps = sample[len(sample) // 2].copy(), sample[1:] - sample[:-1]
    distances = np.abs(sample - centre)
    gaps[gaps == 0] = distances[distances == 0] = np.inf
    isolated = distances.min(axis=0) / FAR > gaps.min(axis=0, initial=np.inf)
    if isolated.any():
        centre[isolated] = sample[gaps[:, isolated].argmin(axis=0), isolated]
        distances = np.abs(sample - centre)
        distances[distances == 0] = np.inf
    return centre, distances


def as_dense(rows: Any) -> Floats:
    """Return some rows of a dense or sparse matrix as an array."""
    return rows if isinstance(rows, np.ndarray) else np.asarray(rows.toarray())


def offset_sizes(features: Any) -> Floats | None:
    """Return each row's size about the offsets of columns such as timestamps, if there are any.

    There a placeholder of 0 is far, though it is no larger than the other values.
    """
    centre, distances = _centre_of(features)
    spreads = np.sort(distances, axis=0)[min(3, len(distances) // 4)]
    offset = np.flatnonzero(np.abs(centre) / FAR > spreads)
    if not len(offset):
        return None
    return row_sizes(as_dense(features[:, offset]) - centre[offset], FAR**0.5 * spreads[offset])


def bulk_scales(features: Any, largest: Floats, max_norm: float) -> Floats | None:
    """Return the largest of each column's ordinary values, or None if every value is ordinary.

    Weights are at most `max_norm`. A column that they cannot give a huge score has no outliers.
    """
    if not max_norm or largest.max() <= FAR / max_norm:
        return None
    large = np.flatnonzero(largest > FAR / max_norm)
    few = isinstance(features, np.ndarray) and len(features) * len(large) <= _BLOCK_VALUES
    if few and (np.abs(features[:, large]) > largest[large] / FAR).all():  # only large units
        return None
    bulk = _below_gaps(features, largest, FAR / max_norm)
    if bulk.max() > FAR * max(bulk.min(initial=np.inf, where=bulk > 0), 1 / max_norm):
        # A column that only far rows use shows no gap of its own, but the rows' lengths do.
        lengths = row_sizes(features, np.ones(len(bulk)), 0)[:, np.newaxis]
        ordinary = _below_gaps(lengths, lengths.max(axis=0), FAR / max_norm)
        if (beyond := bulk > FAR**0.5 * ordinary).any():
            lower = _nonzeros_up_to(features, np.minimum(bulk, ordinary))[1]
            bulk = np.where(beyond, np.maximum(lower, lower[lower > 0].min()), bulk)
    if bulk is largest:
        return None
    least = np.maximum(np.minimum(largest, 1 / max_norm), largest / _MOST_SIZE)
    return np.asarray(np.maximum(bulk, least).clip(2.0**-500))


def _below_gaps(features: Any, largest: Floats, harmless: float) -> Floats:
    """Step down each column past every gap of `FAR`. Return `largest` itself if there is none."""
    bulk, counts = largest, _nonzeros_up_to(features, largest)[0]
    while True:
        fewer, lower = _nonzeros_up_to(features, bulk / FAR)
        moving = (fewer > 0) & (fewer >= _LEAST_BULK * counts) & (bulk > harmless)
        if not moving.any():
            return bulk
        bulk, counts = np.where(moving, lower, bulk), np.where(moving, fewer, counts)


def length_sizes(squared_lengths: Floats, max_norm: float) -> Floats:
    """Return how many times each length exceeds the ordinary ones, and at least 1."""
    lengths = np.sqrt(np.abs(squared_lengths))[:, np.newaxis]
    bulk = bulk_scales(lengths, lengths.max(axis=0), max_norm)
    return np.ones(len(lengths)) if bulk is None else row_sizes(lengths, bulk)


def _nonzeros_up_to(features: Any, bounds: Floats) -> tuple[Indices, Floats]:
    """Return how many magnitudes in each column lie above 0 and within its limit, and the most."""
    counts, largest = np.zeros(len(bounds), np.int64), np.zeros(len(bounds))
    if scipy.sparse.issparse(features):
        values, columns = np.abs(features.data), features.indices
        within = (values > 0) & (values <= bounds[columns])
        np.maximum.at(largest, columns[within], values[within])
        return counts + np.bincount(columns[within], minlength=len(bounds)), largest
    for block in row_blocks(len(features), _BLOCK_VALUES // len(bounds)):
        checkpoint()
        values = np.abs(features[block])
        values *= values <= bounds
        counts += np.count_nonzero(values, axis=0)
        np.maximum(largest, values.max(axis=0), out=largest)
    return counts, largest


def row_sizes(features: Any, bulk: Floats, least: float = 1.0) -> Floats:
    """Return how many times each row exceeds the bulk, and at least `least`."""
    if scipy.sparse.issparse(features):
        ratios = abs(features) @ scipy.sparse.csr_array(scipy.sparse.diags(1 / bulk))
        return np.asarray(ratios.max(axis=1).toarray().ravel().clip(least))
    return np.asarray((np.abs(features) / bulk).max(axis=1, initial=least))


class Reflection(NamedTuple):
    """Rows after Householder reflections, which leave the cancelling ones far only in `pivots`."""

    rows: Floats
    bulk: Floats
    pivots: list[int]
    normals: list[Floats]

    @classmethod
    def of(cls, features: Floats, bulk: Floats, cancelling: Floats) -> "Reflection":
        """`cancelling` holds those rows' multipliers. The one with the largest term goes first."""
        found, free = cls(features, bulk, [], []), np.ones(len(bulk), np.bool_)
        if not cancelling.any():
            return found
        rows, terms, ordinary = features.copy(), np.abs(features), row_sizes(features, bulk) == 1
        some = np.flatnonzero(cancelling)
        while True:
            checkpoint()
            bulk = np.maximum(bulk, np.abs(rows[ordinary]).max(axis=0, initial=0))
            sizes = row_sizes(rows[some] * free, bulk)
            if sizes.max() <= FAR**0.5:
                return found._replace(rows=rows, bulk=bulk)
            normal = rows[some[(cancelling[some] * sizes * (sizes > FAR**0.5)).argmax()]] * free
            pivot = int(np.abs(normal).argmax())
            normal /= normal[pivot]
            normal[pivot] += np.linalg.norm(normal)
            normal *= 2**0.5 / np.linalg.norm(normal)
            np.maximum(terms, np.outer(np.abs(rows) @ np.abs(normal), np.abs(normal)), out=terms)
            rows -= np.outer(rows @ normal, normal)
            free[pivot] = False
            rows[(np.abs(rows) <= _CANCELLED * terms) & free] = 0
            terms[rows == 0] = 0
            found.pivots.append(pivot)
            found.normals.append(normal)

    def undone(self, axes: Floats) -> Floats:
        """Return these columns in the features' own coordinates."""
        for normal in reversed(self.normals):
            checkpoint()
            axes = axes - np.outer(normal, normal @ axes)
        return axes
