"""Work on a list of items, each of which needs the whole table."""

from collections.abc import Callable
from typing import Any

from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import Advance

Work = Callable[[Table, list[Any], int, Advance], list[Any]]  # of X, some items and the threads


class Replicas:
    """A whole table, in each place that can work on it. This class has one place."""

    def __init__(self, table: Table, n_threads: int) -> None:
        self.table, self._n_threads = table, n_threads

    def share_out(self, work: Work, items: list[Any], advance: Advance) -> list[Any]:
        """Return a result for each item, in order. For a cluster, `work` must pickle."""
        return work(self.table, items, self._n_threads, advance) if items else []
