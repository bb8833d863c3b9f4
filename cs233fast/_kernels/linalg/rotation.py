"""An orthogonal change of columns that gives each direction of the far rows a column of its own.

Far values are rotated apart from ordinary ones, and are exactly zero in the other columns before
the two are added. Least squares, PCA and LDA all rotate with their data.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from cs233fast._core.data.arrays import EPSILON, Array, Floats, Indices
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Dense, Table
from cs233fast._core.parallel.blas import single_threaded_blas
from cs233fast._core.parallel.blocks import checkpoint


class Bulk(NamedTuple):
    """Ordinary values lie within `limits` of the centre."""

    centre: Floats
    limits: Floats

    def sizes(self, rows: Array) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray((np.abs(rows - self.centre) / self.limits).max(axis=1))

    def split(self, rows: Array) -> tuple[Floats, Floats]:
        """Return `rows - centre` as a far and an ordinary term. Neither rounds a far value."""
        moved, own = rows - self.centre, np.abs(rows) > np.abs(self.centre)
        far = np.abs(moved) > self.limits
        larger, smaller = np.where(own, rows, -self.centre), np.where(own, -self.centre, rows)
        far_too = np.abs(smaller) > self.limits  # as an offset may be
        return far * (larger + far_too * smaller), np.where(far, ~far_too * smaller, moved)


class Givens(NamedTuple):
    """A chain of Givens rotations, which gathers a direction into the first of some columns.

    Each column is mixed only with those before it, so small units keep their digits.
    """

    columns: Indices
    direction: Floats

    def apply(self, rows: Floats, terms: Floats) -> None:
        """`terms` follows the size of what each value came from. What cancels becomes 0."""
        checkpoint()
        own, gathered, length = self._factors()
        values, sizes = rows[:, self.columns], terms[:, self.columns]
        sums = np.cumsum(values * self.direction, axis=1) / length
        spans = np.hypot.accumulate(np.abs(sizes * self.direction), axis=1) / length
        values = own * values + gathered * np.roll(sums, 1, axis=1)
        sizes = np.hypot(own * sizes, gathered * np.roll(spans, 1, axis=1))
        rows[:, self.columns], terms[:, self.columns] = uncancelled(values, sizes), sizes

    def undo(self, rows: Floats) -> None:
        own, gathered, length = self._factors()
        values = rows[:, self.columns]
        shares = np.roll(values * gathered, -1, axis=1) / length
        later = np.cumsum(shares[:, ::-1], axis=1)[:, ::-1]
        rows[:, self.columns] = own * values + self.direction * later

    def _factors(self) -> tuple[Floats, Floats, Floats]:
        """Return the cosines, minus the sines, and the direction's length up to each column."""
        length = np.hypot.accumulate(np.abs(self.direction))
        cosines, sines = length[:-1] / length[1:], self.direction[1:] / length[1:]
        return np.append(0, cosines), np.append(1, -sines), length


def uncancelled(values: Floats, terms: Floats) -> Floats:
    return np.where(np.abs(values) > (32 + values.shape[1]) * EPSILON * terms, values, 0)


class Rotation(NamedTuple):
    """It takes a row about `bulk.centre`. Chain k leaves far row `leaders[k]` no later pivot."""

    bulk: Bulk
    chains: list[Givens]
    leaders: list[int]

    @classmethod
    def of(cls, far_rows: Floats, bulk: Bulk) -> "Rotation":
        found, far = cls(bulk, [], []), bulk.split(far_rows)[0]
        terms, limits = np.abs(far), bulk.limits
        while True:
            with np.errstate(over="ignore"):
                sizes = np.abs(far) / limits
            leader = int(sizes.max(axis=1).argmax())
            if sizes[leader].max() <= 1:
                return found
            columns = np.argsort(-sizes[leader], kind="stable")[: np.count_nonzero(far[leader])]
            chain = Givens(columns, far[leader, columns] / np.abs(far[leader]).max())
            chain.apply(far, terms)
            far[:, columns[0]] = far[leader] = 0
            found.chains.append(chain)
            found.leaders.append(leader)

    def as_tuples(self) -> tuple[Any, ...]:
        """Return a form to save, which names none of our classes."""
        return tuple(self.bulk), [*map(tuple, self.chains)], self.leaders

    @classmethod
    def from_tuples(cls, bulk: Any, chains: Any, leaders: list[int]) -> "Rotation":
        return cls(Bulk(*bulk), [Givens(*chain) for chain in chains], leaders)

    @property
    def pivots(self) -> list[int]:
        return [int(chain.columns[0]) for chain in self.chains]

    def rotated(self, rows: Array) -> Floats:
        far, ordinary = self.bulk.split(rows)
        some, ordinary = far.any(axis=1), self.applied(ordinary)[0]
        ordinary[some] += self.applied(far[some])[0]
        return ordinary

    def table(self, X: Table) -> Table:
        """Return the rotated rows, made a block at a time unless they are wide."""
        if X.is_sharded or X.shape[1] < len(X):
            return X.changed(self.rotated)
        return self.whole_table(X)

    def whole_table(self, X: Table) -> Dense:
        require_memory(96 * X.size, "Rotating far rows", "Drop or impute placeholders.")
        return Dense(np.ascontiguousarray(self.rotated(X.dense())))

    def applied(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return the vectors rotated, and the size of each entry's terms."""
        vectors, terms = vectors.copy(), np.abs(vectors)
        for chain in self.chains:
            chain.apply(vectors, terms)
        return vectors, terms

    def undone(self, vectors: Floats) -> Floats:
        """Return these rows of coefficients for the columns as they were given."""
        vectors = vectors.copy()
        for chain in reversed(self.chains):
            chain.undo(vectors)
        return vectors

    def loses_offsets(self, far_rows: Floats) -> Array:
        """Return which far rows differ from their mix of leaders by an offset that they round."""
        far, (centre, limits) = self.bulk.split(far_rows)[0], self.bulk
        offsets, values = (far != 0) * centre * (np.abs(centre) > limits), self.applied(far)[0]
        with single_threaded_blas():
            lower = values[np.ix_(self.leaders, self.pivots)]
            coef = solve_triangular(lower, values[:, self.pivots].T, trans="T", lower=True).T
            sizes = np.abs(offsets) + np.abs(coef) @ np.abs(offsets[self.leaders])
            left = uncancelled(offsets - coef @ offsets[self.leaders], sizes)
        matters = np.abs(self.applied(left)[0]) > 1e-6 * (limits + np.abs(values).max(axis=0))
        rounded = np.abs(far) * EPSILON > 1e-4 * limits
        return np.asarray(matters.any(axis=1) & rounded.any(axis=1))

    def varies_where_hidden(self, rows: Array) -> Array:
        """Return whether each row leaves the centre in a mixed column that is not a pivot."""
        mixed = np.concatenate([chain.columns for chain in self.chains])
        far, ordinary = self.bulk.split(rows)
        hidden = self.applied(ordinary)[0][:, np.setdiff1d(mixed, self.pivots)]
        return np.asarray(hidden.any(axis=1) & ~far.any(axis=1))
