"""The progress bar behind `verbose`."""

import contextlib
from collections.abc import Callable, Iterator

Advance = Callable[[int], object]


def silent(_: int) -> None:
    """Report progress to nobody."""


@contextlib.contextmanager
def progress(total: int | None, label: str, unit: str, verbose: bool | int) -> Iterator[Advance]:
    """Yield a function that takes the number of units just finished. `total` may be unknown."""
    if not verbose:
        yield silent
        return
    from tqdm.auto import tqdm  # slow to import, and rarely wanted

    with tqdm(total=total, desc=label, unit=unit) as bar:
        yield bar.update
