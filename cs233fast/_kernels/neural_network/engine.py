"""A network's working arrays, and the passes of rows through it."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from cs233fast._core.compile.target import TALL
from cs233fast._core.data.arrays import Array, Floats, Indices, aligned_empty, allocate, frozen
from cs233fast._core.data.memory import require_memory
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.blocks import checkpoint, run_blocks
from cs233fast._core.parallel.progress import Advance, silent
from cs233fast._kernels.neural_network.layout import Architecture, plan_for, round_up
from cs233fast._kernels.neural_network.packing import pack, unpack
from cs233fast._kernels.neural_network.state import NO_ROWS, PIECE, Network, Rows, Rule
from cs233fast._kernels.neural_network.steps import COUNTER_LENGTH, Schedule, run_steps

_CALL_PRODUCTS = 1 << 29  # on the way forward: some tens of milliseconds
_CALL_VALUES = 1 << 21  # of X and the targets
_UPDATE_PRODUCTS = 8  # what updating one weight costs, in the same coin
# What each further thread adds to a step, in float32 products: its wait, and moving cache lines.
_THREAD_PRODUCTS = 1 << 17
_CALL_PRODUCTS_PER_THREAD = 1 << 22  # with less, waking it takes longer than it saves
_NO_TARGETS, _NO_SHARES = np.empty((0, 0)), np.empty(0)


class Engine:
    """Holds weights in the kernels' layout. Without a `rule`, it can only predict."""

    def __init__(
        self,
        architecture: Architecture,
        X: Table,
        dtype: np.dtype[Any],
        batch_size: int,
        n_threads: int,
        rule: Rule | None = None,
    ) -> None:
        self._X, self._batch_size = X.in_place() if X.dtype == dtype else X, batch_size
        n_pieces = -(-batch_size // architecture.rows_per_piece())
        self._piece_rows = round_up(-(-batch_size // n_pieces), TALL)
        self.n_moments = rule.solver if rule else 0  # SGD keeps one, and Adam two
        has_sums = rule is not None and (n_pieces > 1 or not self.n_moments)
        n_weights = architecture.n_weights()
        n_copies = 1 + self.n_moments + has_sums
        # A fit ends by copying out the weights and moments.
        require_memory(
            (2 * n_copies + 1) * n_weights * dtype.itemsize, "The network", "Use fewer units."
        )
        self._row_products = architecture.products_per_row(X)
        self._update_products = _UPDATE_PRODUCTS * n_weights if rule else 0
        work = self._row_products * self._piece_rows + self._update_products
        n_useful = math.isqrt(work * dtype.itemsize // 4 // _THREAD_PRODUCTS)
        self._n_threads = max(min(n_threads, n_useful), 1)

        plan = plan_for(architecture, dtype, self._piece_rows, X.is_sparse, n_copies)
        parameters = aligned_empty((plan.n_parameters,), dtype)
        memory = aligned_empty((plan.scratch + self._n_threads * plan.scratch_length,), dtype)
        parameters.fill(0)
        memory.fill(0)
        lists = np.empty(
            self._n_threads * plan.scratch_length * bool(architecture.image_shape), np.int64
        )
        self._network = Network(
            plan.layers,
            plan.tasks,
            plan.offsets,
            parameters,
            memory,
            lists,
            plan.n_weights,
            (n_copies - 1) * plan.n_weights,
            plan.scratch,
            plan.scratch_length,
            rule or Rule(),
        )
        self._plan, self._shapes = plan, architecture.shapes
        self.shapes = architecture.all_shapes()

    def set_weights(self, weights: Sequence[Array], copy: int = 0) -> None:
        """Copies from 1 on are the optimiser's moments."""
        assert [each.shape for each in weights] == self.shapes
        pack(self._plan, weights, self._network.parameters, copy * self._plan.n_weights)

    def weights(self, copy: int = 0) -> list[Array]:
        return unpack(
            self._plan, self._shapes, self._network.parameters, copy * self._plan.n_weights
        )

    def gradients(self) -> list[Array]:
        return self.weights(self._network.sums // self._plan.n_weights)

    def is_finite(self) -> bool:
        """Of the weights, and of Adam's squares, whose overflow would silently stop it."""
        n_weights, parameters = self._plan.n_weights, self._network.parameters
        squares = parameters[2 * n_weights :][: n_weights * (self.n_moments == 2)]
        return bool(np.isfinite(parameters[:n_weights]).all() and squares.max(initial=0) < np.inf)

    def pieces(self, n_rows: int) -> Array:
        """Cut so many positions into batches, and those into pieces."""
        batches = np.arange(0, n_rows, self._batch_size)[:, np.newaxis]
        starts = (batches + np.arange(0, self._batch_size, self._piece_rows)).ravel()
        starts = starts[starts < n_rows]
        pieces, firsts = np.zeros(len(starts), PIECE), starts - starts % self._batch_size
        ends = np.minimum(firsts + self._batch_size, n_rows)
        pieces["start"], pieces["stop"] = starts, np.minimum(starts + self._piece_rows, ends)
        pieces["is_first"], pieces["is_last"] = starts == firsts, pieces["stop"] == ends
        pieces["n_batch_rows"] = ends - firsts
        return pieces

    def scores(self, indices: Indices, advance: Advance = silent) -> Floats:
        """Return the last layer's outputs for some rows of X."""
        scores = allocate((len(indices), self._shapes[-1][-1]), "scores", n_copies=3)
        pieces = self.pieces(len(indices))
        self._run(pieces, indices, _NO_TARGETS, _NO_SHARES, scores, (0, 0), advance)
        return scores

    def train(
        self,
        pieces: Array,
        order: Indices,
        targets: Floats,
        shares: Floats,
        dropout: tuple[int, int] = (0, 0),
        advance: Advance = silent,
    ) -> tuple[Floats, float]:
        """Visit rows of X in order. Return the loss at each position, and the penalties.

        Each batch's penalty is counted once for each of its rows. `dropout` has the number of
        earlier visits, and a seed.
        """
        losses = np.empty((len(order), 1))
        penalty = self._run(pieces, order, targets, shares, losses, dropout, advance)
        return losses[:, 0], penalty

    def _run(
        self,
        pieces: Array,
        order: Indices,
        targets: Floats,
        shares: Floats,
        results: Floats,
        dropout: tuple[int, int],
        advance: Advance,
    ) -> float:
        X = self._X
        dtype = self._network.memory.dtype
        n_rows = min(self._piece_rows, self._batch_size)
        n_tasks = len(self._network.tasks) if len(targets) else 0
        work = self._row_products * self._piece_rows + self._update_products * bool(n_tasks)
        in_place = X.is_sparse or (X.in_memory and X.dtype == dtype)
        n_values = n_rows * (targets.shape[1] + (1 if in_place else X.shape[1]))
        per_call = max(min(_CALL_PRODUCTS // work, _CALL_VALUES // n_values), 1)
        penalties, dense, sparse = np.zeros(n_tasks), frozen(np.empty((0, 0), dtype)), NO_ROWS
        if in_place:
            dense, sparse = (dense, X.for_kernels()) if X.is_sparse else (X.dense(), sparse)
        for first in range(0, len(pieces), per_call):
            some = pieces[first : first + per_call]
            start, stop = first and int(some[0]["start"]), int(some[-1]["stop"])
            if start:
                some = some.copy()
                some["start"] -= start
                some["stop"] -= start
            indices = order[start:stop]
            wanted = targets.take(indices, axis=0) if n_tasks else targets
            if not in_place:
                dense = frozen(X.dense(indices).astype(dtype, copy=False))
                indices = np.arange(stop - start, dtype=np.int64)
            visit = dropout[0] + start, dropout[1]
            rows = Rows(
                dense, sparse, indices, wanted, shares[start:stop], results[start:stop], *visit
            )
            n_threads = max(min(self._n_threads, work * len(some) // _CALL_PRODUCTS_PER_THREAD), 1)
            counters = np.zeros(COUNTER_LENGTH + n_threads + n_tasks, np.int64)
            self._share(rows, Schedule(some, n_threads, n_threads, n_tasks, counters, penalties))
            advance(stop - start)
        return float(penalties.sum())

    def _share(self, rows: Rows, schedule: Schedule) -> None:
        def work(thread: int) -> None:
            while not run_steps(self._network, rows, schedule, thread):
                checkpoint()
                time.sleep(0)

        run_blocks(work, range(schedule.n_threads), schedule.n_threads)
