"""Finding rows far beyond the rest, such as a placeholder for "no data".

A row that is far in several columns makes them look dependent: what the other rows say of their
difference is below its rounding. After a `Rotation` it is far in one column, which is harmless.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from cs233fast._core.data.arrays import Array, Floats, Indices, Table
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.samples import CENTRE_SAMPLE_ROWS, sample_rows
from cs233fast._core.data.shards import executor_for, joined
from cs233fast._core.data.tables import short_blocks
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import run_blocks
from cs233fast._kernels.linalg.factors import column_lengths, singular_values
from cs233fast._kernels.linalg.rotation import Bulk, Rotation

FAR = 2.0**14  # times a column's usual distance from its centre
RUINOUS = 2.0**32  # from here, a method that cannot rotate has under seven digits left
_GAP = 2.0**7  # between far rows and the rest, which a heavy tail does not leave
_MOST_CONDITION = 1e3


class FarRows(NamedTuple):
    indices: Indices  # the farthest first
    values: Floats
    bulk: Bulk

    def hide_a_direction(self) -> bool:
        """Return whether their far values are ill-conditioned."""
        far = self.bulk.split(self.values)[0]
        far = far[:, far.any(axis=0)]
        if far.shape[1] > len(far):
            return True
        values = singular_values(far / column_lengths(far))
        return bool(values[0] > _MOST_CONDITION * values[-1])

    def rotation(self) -> Rotation:
        rotation = Rotation.of(self.values, self.bulk)
        if (lost := rotation.loses_offsets(self.values)).any():
            raise self._replace(indices=self.indices[lost]).refusal("the fit")
        return rotation

    def refuse_if_hiding(
        self,
        X: Table,
        n_threads: int,
        what: str,
        also: Floats,
        counted: Indices | slice = slice(None),
    ) -> None:
        """Raise if the `counted` rows, or `also`, vary along a direction that the far ones hide."""
        if not self.hide_a_direction():
            return
        varies = Rotation.of(self.values, self.bulk).varies_where_hidden
        if per_row(X, varies, n_threads)[counted].any() or varies(also).any():
            raise self.refusal(what)

    def refusal(self, what: str) -> ValueError:
        return ValueError(
            f"Row {self.indices[0]} of X is so far from the rest that {what} would lose them in "
            'its rounding. If it holds a placeholder for "no data", drop the row or impute it.'
        )


def find_far_rows(
    X: Table,
    sample: Array,
    n_threads: int,
    *,
    counted: Indices | None = None,
    centred: bool = True,
    lengths: Floats | None = None,
    least: float = FAR,
) -> FarRows | None:
    """Return the `counted` rows that lie beyond a gap, if one is `least` times the usual distance.

    `lengths`, of the columns about their means, can rule that out without a pass.
    """
    centre, usual = usual_distances(sample, centred)
    if lengths is not None and np.count_nonzero(lengths > least / 2 * usual) < 2:
        return None
    sizes = per_row(X, Bulk(centre, usual).sizes, n_threads)
    counted = np.arange(len(X), dtype=np.int64) if counted is None else counted
    if sizes[counted].max() <= least:
        return None
    order = counted[np.argsort(sizes[counted], kind="stable")]
    sizes = sizes[order].clip(1)
    gaps = np.flatnonzero(sizes[1:] / _GAP > sizes[:-1])
    if not len(gaps):
        return None
    indices = order[: gaps[0] : -1]
    require_memory(80 * len(indices) * X.shape[1], "The far rows", "Drop or impute placeholders.")
    bulk = Bulk(centre, 2 * sizes[gaps[0]] * usual)
    return FarRows(indices, np.asarray(X[indices], np.float64), bulk)


def rotation_for(X: Table, n_threads: int, lengths: Floats | None = None) -> Rotation | None:
    """Return the rotation that far rows call for, if any do."""
    far = find_far_rows(X, sample_of(X), n_threads, lengths=lengths)
    return far.rotation() if far and far.hide_a_direction() else None


def refuse_far_batch(X: Table, upper: Floats | None, shift: Floats, n_threads: int) -> None:
    """Raise if far rows hide a direction, in X or in earlier rows whose R factor is `upper`."""
    earlier = np.empty((0, len(shift)))  # their mean, and then their deviations
    if upper is not None:
        earlier = upper[:, 1:] / upper[0, 0]
        earlier[0] += shift
    sample, mean = sample_of(X), earlier[:1]
    if len(earlier):
        sizes, largest = column_lengths(earlier), np.abs(sample).max(axis=0)
        lost = np.flatnonzero((sizes / RUINOUS > largest) & (largest > 0))
        if len(lost) > 1 and _leaves_span(*(a[:, lost] / sizes[lost] for a in (sample, earlier))):
            raise ValueError(
                "A row of an earlier batch is so far from these that partial_fit would lose them "
                'in its rounding. If it holds a placeholder for "no data", drop the row or impute '
                "it, and start again."
            )
    stand_ins = np.vstack([mean, mean + earlier[1:], mean - earlier[1:]]) if len(mean) else earlier
    if far := find_far_rows(X, np.vstack([sample, stand_ins]), n_threads, least=RUINOUS):
        far.refuse_if_hiding(X, n_threads, "partial_fit", stand_ins)


def _leaves_span(rows: Floats, spanning: Floats) -> bool:
    rows = rows / np.abs(rows).max()
    with single_threaded_blas():
        basis = scipy.linalg.orth(spanning.T, 1 / RUINOUS)
        return bool(np.abs(rows - rows @ basis @ basis.T).max() > 1e-6)


def sample_of(X: Table) -> Array:
    return np.asarray(X[sample_rows(len(X), CENTRE_SAMPLE_ROWS)])


def usual_distances(sample: Array, centred: bool) -> tuple[Floats, Floats]:
    """Return a centre for each column, and the lower quartile of the non-zero distances from it."""
    sample, columns = (
        np.sort(sample.astype(np.float64), axis=0),
        np.arange(sample.shape[1], dtype=np.int64),
    )
    median = sample[len(sample) // 2] * centred
    # Most of a column may be placeholders, and the rest are then much closer to each other.
    steps = np.diff(sample, axis=0, append=np.inf)
    closest = np.where(steps > 0, steps, np.inf).argmin(axis=0)
    distances = np.abs(sample - median)
    nearest = distances.min(axis=0, where=distances > 0, initial=np.inf)
    isolated = centred & (nearest / FAR > steps[closest, columns]) & (nearest < np.inf)
    centre = np.where(isolated, sample[closest, columns], median)
    distances = np.sort(np.abs(sample - centre), axis=0)
    n_zeros = np.count_nonzero(distances == 0, axis=0)
    usual = distances[((3 * n_zeros + len(sample)) // 4).clip(max=len(sample) - 1), columns]
    # A column that shows one distance at most may show only the placeholder's.
    unknown = usual == distances[-1]
    others = max(float(np.median(usual[~unknown])) if not unknown.all() else 1, 1)
    return centre, np.where(unknown & ((usual == 0) | (usual > FAR * others)), others, usual)


def per_row(X: Table, measure: Callable[[Array], Array], n_threads: int) -> Array:
    """Return `measure` of every block of rows, joined."""
    executor = executor_for(X, n_threads, lambda _, threads: (measure, threads))
    return executor.total(_measure_shard, merge=joined)


def _measure_shard(part: tuple[Callable[[Array], Array], int], X: Table) -> Array:
    found: list[Array] = []
    with single_threaded_blas():
        run_blocks(lambda rows: part[0](X[rows]), short_blocks(X), part[1], found.append)
    return np.concatenate(found)
