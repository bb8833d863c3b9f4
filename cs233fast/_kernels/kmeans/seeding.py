"""Greedy k-means++: draw a few rows by squared distance, and keep the one that helps most."""

import math
from typing import NamedTuple

import numpy as np

from cs233fast._core.arrays import Array, Floats, Indices, aligned_empty
from cs233fast._core.blocks import row_blocks, run_blocks
from cs233fast._core.jit import kernel
from cs233fast._core.progress import Advance
from cs233fast._core.target import LANES32
from cs233fast._kernels.kmeans.scores import (
    HEIGHT,
    Centres,
    Rows,
    Sketched,
    base_of,
    best_score,
    score_rows,
)
from cs233fast._kernels.metrics import estimated_sum

_BLOCK_WORDS = 1 << 20
_RUN = 64


class _State(NamedTuple):
    weights: Floats
    sums: Floats  # from each row to its nearest seed
    helped: Array  # per row: a bit for each candidate that is nearer than that


def choose_seeds(
    sketched: Sketched,
    weights: Floats,
    n_seeds: int,
    random: np.random.RandomState,
    n_threads: int,
    advance: Advance,
) -> Indices:
    """Return the rows to start from. Random numbers are drawn as scikit-learn draws them."""
    rows, n_rows = sketched.rows, len(weights)
    state = _State(weights, np.full(n_rows, np.inf), np.ones(n_rows, np.uint32))
    blocks = row_blocks(n_rows, _BLOCK_WORDS // (rows.words.shape[1] + 24))
    n_trials = 2 + int(math.log(n_seeds))
    n_slots = -(-n_trials // LANES32) * LANES32

    def adopt(seed: int, trial: int) -> Floats:
        """Return each block's weighted sum of squared distances, once `seed` counts."""
        centre = rows.X[seed].astype(np.float64)
        potentials: list[float] = []
        run_blocks(
            lambda block: _adopt(rows, state, centre, trial, block.start, block.stop),
            blocks,
            n_threads,
            potentials.append,
        )
        advance(1)
        return np.array(potentials)

    def best_trial(candidates: Indices) -> int:
        values = rows.X[candidates].astype(np.float64)
        centres = sketched.centres(values, np.arange(n_trials), n_slots)

        def work(block: slice) -> Floats:
            scores, gains = aligned_empty((_RUN + HEIGHT, n_slots), np.float32), np.zeros(n_trials)
            _try(rows, state, centres, np.arange(block.start, block.stop), scores, gains)
            return gains

        parts: list[Floats] = []
        run_blocks(work, blocks, n_threads, parts.append)
        return int(np.sum(parts, axis=0).argmax())

    seeds = [int(random.choice(n_rows, p=weights / weights.sum()))]
    potentials = adopt(seeds[0], 0)
    # At 0 every row is a seed's copy. An overflow is refused by the iterations that follow.
    while len(seeds) < n_seeds and 0 < sum(potentials.tolist()) < math.inf:
        shares = random.uniform(size=n_trials)
        candidates = np.array([_draw(state, blocks, potentials, share) for share in shares])
        trial = best_trial(candidates)
        seeds.append(int(candidates[trial]))
        potentials = adopt(seeds[-1], trial)
    return np.array(seeds + seeds[:1] * (n_seeds - len(seeds)))


def _draw(state: _State, blocks: list[slice], potentials: Floats, share: float) -> int:
    """Return the row at which the running total of weight times sum passes `share` of the whole."""
    number, rest = _locate(potentials, share * potentials.sum())
    block = blocks[number]
    return int(block.start + _locate(state.weights[block] * state.sums[block], rest)[0])


def _locate(amounts: Floats, target: float) -> tuple[int, float]:
    totals = np.cumsum(amounts)
    last_positive = np.searchsorted(totals, totals[-1])
    place = int(min(np.searchsorted(totals, target, "right"), last_positive))
    return place, max(target - (totals[place] - amounts[place]), 0.0)


@kernel
def _try(
    rows: Rows, state: _State, centres: Centres, members: Indices, scores: Array, gains: Floats
) -> None:
    """Add up how much each candidate would lower the inertia."""
    for start in range(0, len(members), _RUN):
        run = members[start : start + _RUN]
        score_rows(rows.words, rows.quantised, run, centres.panels, scores)
        for line, row in enumerate(run):
            floor, helped = 0.5 * (base_of(rows, row) - rows.gain * state.sums[row]), 0
            for trial in range(len(gains) if best_score(scores[line]) >= floor else 0):
                if scores[line, trial] >= floor:
                    total = estimated_sum(rows.metric, centres.values[trial], rows.X[row])
                    if total < state.sums[row]:
                        gains[trial] += state.weights[row] * (state.sums[row] - total)
                        helped |= 1 << trial
            state.helped[row] = helped


@kernel
def _adopt(rows: Rows, state: _State, centre: Floats, trial: int, first: int, stop: int) -> float:
    potential = 0.0
    for row in range(first, stop):
        if state.helped[row] >> trial & 1:
            state.sums[row] = estimated_sum(rows.metric, centre, rows.X[row])
        potential += state.weights[row] * state.sums[row]
    return potential
