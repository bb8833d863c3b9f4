"""`cs233fast run`: a script or module, as Python would run it, but accelerated."""

import runpy
import sys
from pathlib import Path

from cs233fast.accel import accelerate


def run(words: list[str], is_module: bool, report: bool, check: bool, compare: bool) -> int:
    """`words` has the script or module, and then its own arguments."""
    if not is_module and not Path(words[0]).exists():
        print(f"cs233fast run: there is no file {words[0]!r}", file=sys.stderr)
        return 2
    sys.argv[:] = words
    sys.path[0] = str(Path.cwd() if is_module else Path(words[0]).resolve().parent)
    acceleration = accelerate(check=check, compare=compare)
    try:
        if is_module:
            runpy.run_module(words[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(words[0], run_name="__main__")
    finally:
        if report or check or compare:
            sys.stdout.flush()
            print(acceleration.report(), file=sys.stderr)
    return 0
