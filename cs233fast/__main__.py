"""The command line."""

import argparse
import sys
from collections.abc import Sequence

import cs233fast

_CHECK = """Hold every fast path against the reference on this CPU; or those of one reference
function; or your own function. The exit status is 0 if all is right, or if your function is right
on ordinary inputs and fails only on hard ones ("fragile"); 1 if something is wrong; 2 if the check
could not start; and 3 if it is inconclusive."""
_WARM = """Compile every kernel for this CPU into the disk cache, so that no later process has to.
Set NUMBA_CACHE_DIR to choose the folder. The exit status is 1 if nothing can be written."""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("cs233fast", description=cs233fast.__doc__)
    parser.add_argument("--version", action="version", version=cs233fast.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help="check against the reference", description=_CHECK)
    check.add_argument("name", nargs="?", help="a function of cs233ref, such as knn_predict")
    check.add_argument("function", nargs="?", help="yours, as my_file.py:name or my.module:name")
    check.add_argument("--json", action="store_true", help="print one JSON object")
    check.add_argument(
        "--strict", action="store_true", help="hard inputs and unfinished convergence are wrong too"
    )
    check.add_argument("--seed", type=_whole_number, default=0, help="draws the inputs")
    commands.add_parser("warm", help="compile everything ahead", description=_WARM)
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = parser.parse_args(words[:1]).command
    given = commands.choices[command].parse_intermixed_args(words[1:])  # options may stand anywhere

    # These are slow to import, and --help should not wait.
    if command == "warm":
        from cs233fast._warm import run_warm

        return run_warm()
    from cs233fast.check._command import run_check

    return run_check(given.name, given.function, given.seed, given.json, given.strict)


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number from 0, got {text!r}")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
