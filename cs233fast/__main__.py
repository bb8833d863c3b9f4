"""The command line."""

import argparse
import sys
from collections.abc import Sequence

import cs233fast

_CHECK = """Hold every fast path against the reference on this CPU; or those of one reference
function; or your own function. The exit status is 0 if all is right, or if your function is right
on ordinary inputs and fails only on hard ones ("fragile"); 1 if something is wrong; 2 if the check
could not start; and 3 if it is inconclusive."""
_RUN = """Run a program with scikit-learn's estimators and pairwise functions accelerated. What is
not supported runs on scikit-learn. The table goes to standard error, and the exit status is the
program's."""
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
    run = commands.add_parser("run", help="speed up a scikit-learn program", description=_RUN)
    run.add_argument("--report", action="store_true", help="end with a table of what ran where")
    run.add_argument("--check", action="store_true", help="also verify each fitted model")
    run.add_argument("--compare", action="store_true", help="also time each call on scikit-learn")
    run.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    run.add_argument("program", nargs="?", help="a script, or with -m a module")
    run.add_argument("arguments", nargs="*", help="passed on to it")
    commands.add_parser("info", help="show the versions, the CPU and the compiled code in use")
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = parser.parse_args(words[:1]).command
    if command == "run":
        from cs233fast.accel._command import run as run_program

        # All that follows the program is its own, even "--", which argparse would drop.
        end = next((i for i, word in enumerate(words) if i and word[:1] != "-"), len(words)) + 1
        given = run.parse_args(words[1:end])
        if given.program is None:
            run.error("a script or module is required")
        options = given.is_module, given.report, given.check, given.compare
        return run_program([given.program, *words[end:]], *options)
    given = commands.choices[command].parse_intermixed_args(words[1:])  # options may stand anywhere

    # These are slow to import, and --help should not wait.
    if command == "warm":
        from cs233fast._warm import run_warm

        return run_warm()
    if command == "info":
        from cs233fast._info import run_info

        return run_info()
    from cs233fast.check._command import run_check

    return run_check(given.name, given.function, given.seed, given.json, given.strict)


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number from 0, got {text!r}")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
