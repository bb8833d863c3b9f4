"""Taking a block of queries through the leaves of a k-d tree, from near to far.

Each query starts in its own leaf, which gives it a small pruning radius at once. At each later
leaf, only the queries that cannot prune its box are gathered into tiles. A *scorer* supplies the
pruning rule and measures the rows: it is a named tuple that implements the three functions below.
"""

from typing import Annotated, Any

import numpy as np

from cs233fast._core.compile.jit import kernel
from cs233fast._core.data.arrays import Array, Choice, Indices, Indices1, Indices2
from cs233fast._core.parallel.blocks import checkpoint, row_blocks
from cs233fast._kernels.neighbors.method import CALL_WORK
from cs233fast._kernels.neighbors.tree import Tree

_SUBTREE_LEAVES = 16  # one test of a subtree's box can prune this many
# In many columns boxes may prune nothing. After this many such leaves, only some are tested.
_MOST_UNPRUNED, _PROBE_INTERVAL = 16, 8
SCORER = Choice()  # `declare` scratch, for each kernel, the scorers that it takes
Scorer = Annotated[Any, SCORER]


def needs_visit(scorer: Scorer, tree: Tree, query: int, node: int) -> bool:
    """Return False only if no row under `node` is in the query's answer."""
    raise NotImplementedError


def visit(
    scorer: Scorer, queries: Indices, panels: Array, order: Indices, first: int, stop: int
) -> None:
    """Measure some queries against panels first..stop, whose lanes hold the rows in `order`."""
    raise NotImplementedError


def flush(scorer: Scorer, query: int) -> None:
    """Decide the query's candidates, so that its heap covers every row that it has visited."""
    raise NotImplementedError


def traverse(scorer: Scorer, tree: Tree, leaves: Indices, cost: int) -> None:
    """Take queries, sorted by their own `leaves`, through every leaf that they cannot prune."""
    n_leaves = len(tree.axes)
    work_per_leaf = len(leaves) * tree.panels.size // n_leaves * cost
    scratch = np.empty((2, len(leaves)), np.int64)
    for steps in row_blocks(n_leaves + 1, CALL_WORK // work_per_leaf):
        checkpoint()
        traverse_leaves(scorer, tree, leaves, steps.start - 1, steps.stop - 1, scratch)


@kernel
def traverse_leaves(
    scorer: Scorer, tree: Tree, leaves: Indices1, first: int, stop: int, scratch: Indices2
) -> None:
    """Take steps first..stop. Step -1 visits the queries' own leaves; each later one, another."""
    n_leaves, n_queries = len(tree.axes), len(leaves)
    subtree_leaves = min(_SUBTREE_LEAVES, n_leaves)
    in_subtree, active = scratch[0], scratch[1]
    step, n_started, n_in_subtree, n_unpruned = first, 0, 0, 0
    while step < stop:  # one loop, so that `visit` is compiled into it once
        n_active = 0
        if step < 0:
            leaf = leaves[n_started]
            while n_started < n_queries and leaves[n_started] == leaf:
                active[n_active] = n_started
                n_active += 1
                n_started += 1
            step += n_started == n_queries
        else:
            # Flipping ever higher bits climbs the tree, so near leaves come before far ones.
            leaf = leaves[n_queries // 2] ^ step
            if step == first or step % subtree_leaves == 0:  # a new subtree: test its box first
                subtree, n_in_subtree = (n_leaves + leaf) // subtree_leaves, 0
                for query in range(n_queries):
                    in_subtree[n_in_subtree] = query
                    n_in_subtree += needs_visit(scorer, tree, query, subtree)
            test_boxes = n_unpruned < _MOST_UNPRUNED or n_unpruned % _PROBE_INTERVAL == 0
            n_pruned = 0
            for query in in_subtree[:n_in_subtree]:
                needed = not test_boxes or needs_visit(scorer, tree, query, n_leaves + leaf)
                active[n_active] = query
                n_active += (leaves[query] != leaf) & needed
                n_pruned += not needed
            n_unpruned = n_unpruned + 1 if 16 * n_pruned < n_in_subtree else 0
            step += 1
        if n_active:
            left, right = tree.starts[leaf], tree.starts[leaf + 1]
            visit(scorer, active[:n_active], tree.panels, tree.order, left, right)
