"""Hart's rule, with any choice among equidistant prototypes."""

import numpy as np

from cs233fast.check._definitions.condensed import judge_consistency
from cs233fast.check._findings import Array, Findings, Undecided, freedom, holds, indices
from cs233fast.check._subjects.neighbors import metric_of
from cs233fast.check._subjects.subject import FAR, Subject, Trial, encoded

_MOST_BRANCHES = 2000


def _judge(trial: Trial, X: Array, y: Array) -> Findings:
    claim = "the prototypes are those of Hart's scans"
    kept = indices(trial.actual, "the result", len(X), None)
    if (np.diff(kept) < 0).any():
        yield freedom(claim, "the order of the prototypes")
    if sorted(kept.tolist()) == trial.expected:
        yield holds(claim, True)
        return
    codes, metric = encoded(y)[1], metric_of(trial)
    yield holds("no prototype is listed twice", len(set(kept.tolist())) == len(kept))
    yield judge_consistency(X, codes, kept, metric, trial.tie)
    yield holds(claim, _can_end_with(set(kept.tolist()), metric.between(X, X), codes, trial.tie))
    yield freedom(claim, "another tie choice among equidistant prototypes")


def _can_end_with(wanted: set[int], distances: Array, codes: Array, tie: float) -> bool:
    """Search the scans that tie choices allow, for one that ends with these prototypes."""
    n_rows = len(codes)
    branches = [(frozenset([0]), 1, True)] if 0 in wanted else []
    seen: set[tuple[frozenset[int], int]] = set()
    while branches:
        if len(seen) > _MOST_BRANCHES:
            raise Undecided("there are too many ties to follow")
        kept, row, grown = branches.pop()
        while row < n_rows or grown:
            if row == n_rows:
                row, grown = 0, False
            if row not in kept:
                prototypes = list(kept)
                line = distances[row, prototypes]
                right = codes[prototypes][line <= line.min() * (1 + tie)] == codes[row]
                added = kept | {row}
                if not right.any():
                    if row not in wanted:
                        break
                    kept, grown = added, True
                elif not right.all() and row in wanted and (added, row) not in seen:
                    seen.add((added, row))
                    branches.append((added, row + 1, True))
            row += 1
        else:
            if kept == wanted:
                return True
    return False


SUBJECTS = [Subject("condense", _judge, offset=FAR)]
