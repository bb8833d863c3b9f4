"""What a *scorer* does: a tuple of arrays that measures a block of queries against panels.

`filtered.Filter` and `direct.Direct` implement these, so a traversal is written once for both.
"""

from typing import Any

from cs233fast._core.data.arrays import Array, Choice, Indices
from cs233fast._kernels.neighbors.tree import Tree

SCORER = Choice()  # `declare` gives each traversal those that it takes


def can_reach(scorer: Any, tree: Tree, query: int, node: int) -> bool:
    """Return False only if no row under `node` is in the query's answer."""
    raise NotImplementedError


def visit(
    scorer: Any, queries: Indices, panels: Array, order: Indices, first: int, stop: int
) -> None:
    """Measure some queries against panels first..stop, whose lanes hold the rows in `order`."""
    raise NotImplementedError


def conclude(scorer: Any, query: int) -> None:
    """Decide whatever is held back, so that the query's Best covers every row it has visited."""
    raise NotImplementedError
