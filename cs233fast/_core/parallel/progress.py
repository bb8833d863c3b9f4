"""The progress bar behind `verbose`."""

import contextlib
import threading
from collections.abc import Callable, Iterator

Advance = Callable[[int], object]

_REDRAW_SECONDS = 1.0


def silent(_: int) -> None:
    """Report progress to nobody."""


def annotate(advance: Advance, text: str) -> None:
    """Show some text beside the bar that `advance` moves, if there is one."""
    if (bar := getattr(advance, "__self__", None)) is not None:
        bar.set_postfix_str(text, refresh=False)


@contextlib.contextmanager
def progress(total: int | None, label: str, unit: str, verbose: bool | int) -> Iterator[Advance]:
    """Yield a function that takes the number of units just finished. `total` may be unknown."""
    if not verbose:
        yield silent
        return
    from tqdm.auto import tqdm  # slow to import, and rarely wanted
    from tqdm.std import TqdmDefaultWriteLock

    class Bar(tqdm):
        monitor_interval = 0  # its monitor is a thread that would never end

        def refresh(self, *_: object, **__: object) -> None:
            with self.get_lock():  # tqdm's own would keep it after Ctrl-C or a failed write
                super().refresh(nolock=True)

    # Making tqdm's default lock would fix the start method of the program's multiprocessing.
    Bar.set_lock(TqdmDefaultWriteLock.th_lock)

    def keep_time() -> None:  # a long step, such as a factorisation, must not look like a hang
        with contextlib.suppress(OSError):
            while not finished.wait(_REDRAW_SECONDS):
                bar.refresh()

    finished, clock = threading.Event(), threading.Thread(target=keep_time, daemon=True)
    with Bar(total=total, desc=label, unit=unit) as bar:
        clock.start()
        try:
            yield bar.update
        finally:
            finished.set()
            clock.join()
