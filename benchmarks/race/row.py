"""What a row of the race consists of."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from benchmarks.race.datasets import Split

OURS = "cs233fast"

# Imports its library, does whatever is not timed, and returns the call that is.
Contender = Callable[[Split], Callable[[], Any]]


class Row(NamedTuple):
    name: str
    load: Callable[[], Split]
    contenders: Mapping[str, Contender]
    error: Callable[[Split, Any], float]  # of a result: lower is better
    required: float  # the fastest peer's time over ours
    goal: float
    equal_within: float = 0.0  # errors this close count as equal
