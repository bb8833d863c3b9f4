"""What the perceptron's compiled loops read and write."""

from typing import NamedTuple

from cs233fast._core.compile.jit import inlined
from cs233fast._core.data.arrays import Floats1, Floats2, Indices1, Input2, Singles2
from cs233fast._core.data.entries import Csr
from cs233fast._kernels.perceptron.epochs import Progress
from cs233fast._kernels.perceptron.sign_test import RoundedRows, Weights
from cs233fast._kernels.perceptron.variants import Variants


class Problems(NamedTuple):
    """Binary problems on the same rows: in problem p, the rows of class `positives[p]` are +1."""

    codes: Indices1
    sample_weights: Floats1
    positives: Indices1
    side_weights: Floats2  # by problem, the class weights of its -1 and +1 rows

    def take(self, some: slice) -> "Problems":
        return self._replace(positives=self.positives[some], side_weights=self.side_weights[some])


class Batch(NamedTuple):
    """The rows for the steps of an epoch from `first_position` on."""

    X: Input2 | Csr
    rows: Indices1  # of this X
    first_position: int
    row_length: float  # on average
    prefetches: bool
    rounded: RoundedRows  # all of X's, or none


class Rule(NamedTuple):
    eta0: float
    fit_intercept: bool
    average: bool
    pocket: bool
    tol: float  # NaN for none
    n_iter_no_change: int


class State(NamedTuple):
    problems: Problems
    rule: Rule
    progress: Progress
    model: Weights
    variants: Variants
    visits: Indices1  # `progress.order`, and then the rows again for a pocket's pass
    row_buffers: Singles2
    panel: Floats2  # for `lanes`
    losses: Floats1  # in this epoch, if there is a `tol`
    least_losses: Floats1
    n_stalled: Indices1


@inlined
def row_at(batch: Batch, position: int) -> int:
    """Return where the row of a step is in `batch.X`; past the end, the last."""
    return int(batch.rows[min(position - batch.first_position, len(batch.rows) - 1)])
