"""The order in which a block of queries meets the leaves of a tree.

Each query starts in its own leaf, which gives it a tight limit at once however the training rows
were sorted. The block then takes the leaves from near to far. At each, only the queries that can
reach its box are gathered into tiles, so a skipped query costs no lane.
"""

from typing import Annotated, Any

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Indices, Indices1, Indices2
from cs233fast._core.parallel.blocks import checkpoint, row_blocks
from cs233fast._kernels.neighbors.method import CALL_WORK
from cs233fast._kernels.neighbors.scorer import SCORER, can_reach, visit
from cs233fast._kernels.neighbors.tree import Tree

_BRANCH_LEAVES = 16  # one test of a branch's box can spare this many
# In many columns boxes may rule out nothing. After this many such leaves, only some are tested.
_FUTILE_LEAVES, _PROBE_INTERVAL = 16, 8


def sweep(scorer: Any, tree: Tree, homes: Indices, work_per_term: int) -> None:
    """Take queries, sorted by their `homes`, through every leaf that they can reach."""
    n_leaves = len(tree.axes)
    work_per_leaf = len(homes) * tree.panels.size // n_leaves * work_per_term
    lists = np.empty((2, len(homes)), np.int64)
    for steps in row_blocks(n_leaves + 1, CALL_WORK // work_per_leaf):
        checkpoint()
        sweep_leaves(scorer, tree, homes, steps.start - 1, steps.stop - 1, lists)


@kernel
def sweep_leaves(
    scorer: Annotated[Any, SCORER],
    tree: Tree,
    homes: Indices1,
    first: int,
    stop: int,
    lists: Indices2,
) -> None:
    """Take steps first..stop. Step -1 visits the homes, and each later one another leaf."""
    n_leaves, n_queries = len(tree.axes), len(homes)
    branch_leaves = min(_BRANCH_LEAVES, n_leaves)
    in_branch, active = lists[0], lists[1]
    step, n_at_home, n_in_branch, n_futile = first, 0, 0, 0
    while step < stop:  # one loop, so that `visit` is compiled into it once
        n_active = 0
        if step < 0:
            leaf = homes[n_at_home]
            while n_at_home < n_queries and homes[n_at_home] == leaf:
                active[n_active] = n_at_home
                n_active += 1
                n_at_home += 1
            step += n_at_home == n_queries
        else:
            # Flipping ever higher bits climbs the tree, so near leaves come before far ones.
            leaf = homes[n_queries // 2] ^ step
            if step == first or step % branch_leaves == 0:
                branch, n_in_branch = (n_leaves + leaf) // branch_leaves, 0
                for query in range(n_queries):
                    in_branch[n_in_branch] = query
                    n_in_branch += can_reach(scorer, tree, query, branch)
            tests, n_spared = n_futile < _FUTILE_LEAVES or n_futile % _PROBE_INTERVAL == 0, 0
            for query in in_branch[:n_in_branch]:
                reaches = not tests or can_reach(scorer, tree, query, n_leaves + leaf)
                active[n_active] = query
                n_active += (homes[query] != leaf) & reaches
                n_spared += not reaches
            n_futile = n_futile + 1 if 16 * n_spared < n_in_branch else 0
            step += 1
        if n_active:
            left, right = tree.starts[leaf], tree.starts[leaf + 1]
            visit(scorer, active[:n_active], tree.panels, tree.order, left, right)
