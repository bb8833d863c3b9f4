"""Selection for kernels: the largest value, and the k smallest so far."""

from cs233fast._core.compile.jit import inlined
from cs233fast._core.compile.target import LANES64
from cs233fast._core.data.arrays import Array, Floats

# Up to this many keys, a vectorised pass over all costs less than a heap's mispredicted branches.
FEW_KEYS = 32 * LANES64


@inlined
def argmax(values: Floats) -> int:
    """Return the first index of the largest value."""
    best, largest = 0, values[0]
    for i in range(1, len(values)):
        best, largest = (i, values[i]) if values[i] > largest else (best, largest)
    return best


@inlined
def precedes(key: float, row: float, other_key: float, other_row: float, by_row: bool) -> bool:
    """Compare by key and then, if `by_row`, by row."""
    return (key < other_key) | (by_row & (key == other_key) & (row < other_row))


@inlined
def replace_top(keys: Floats, rows: Array, size: int, key: float, row: float, by_row: bool) -> None:
    """Replace the root of a max-heap of `size` (key, row) pairs, and sift the new pair down."""
    parent = 0
    while 2 * parent + 1 < size:
        child, sibling = 2 * parent + 1, min(2 * parent + 2, size - 1)
        child += precedes(keys[child], rows[child], keys[sibling], rows[sibling], by_row)
        if not precedes(key, row, keys[child], rows[child], by_row):
            break
        keys[parent], rows[parent] = keys[child], rows[child]
        parent = child
    keys[parent], rows[parent] = key, row


@inlined
def replace_largest(keys: Floats, key: float) -> None:
    """Put a smaller key in place of the largest, which stays first.

    A few keys are in descending order, and more in a heap. Equal keys, as at the start, are both.
    """
    if len(keys) > FEW_KEYS:
        replace_top(keys, keys, len(keys), key, key, False)
        return
    last = len(keys) - 1
    for i in range(last):
        keys[i] = max(keys[i + 1], min(keys[i], key))
    keys[last] = min(keys[last], key)
