"""Compare two commits with `asv continuous`. Exit with 0 if nothing is worse, with 1 if something
is, and with 2 if the comparison could not be made."""

import argparse
import re
import subprocess
import sys
import traceback
from collections.abc import Callable

UNCHANGED, REGRESSION, BROKEN = range(3)
# The others are single runs of whole processes, or depend on the moment of a signal.
_STEADY = r"^(?!interrupts\.|startup\.(Cold|First|Warming|WarmStartBeside))"
# On a noisy machine asv's test of significance lets even 1.5 times pass, so repeating replaces it.
_FLAGS = "--factor=1.2", "--no-stats", "--attribute=rounds=4", "--interleave-rounds", "-e"
_CONFIRMATIONS = 2
_VERDICT = re.compile(r"PERFORMANCE (DE|IN)CREASED|NOT SIGNIFICANTLY CHANGED")
_WORSE = re.compile(r"^\| *\+ *\|.*\| *(\S[^|]*?) *\|$", re.MULTILINE)

Compare = Callable[[list[str]], tuple[int, str]]  # from patterns to asv's status and output


def judge(compare: Compare, patterns: list[str]) -> int:
    """A machine has slow spells, so a benchmark counts only if it is worse in every comparison."""
    for _ in range(1 + _CONFIRMATIONS):
        status, output = compare(patterns)
        worse = _WORSE.findall(output)
        # asv also exits with 1 on misuse and on a crash.
        if not _VERDICT.search(output) or status != bool(worse):
            print("The comparison failed.")
            return BROKEN
        if not worse:
            print("No regression.")
            return UNCHANGED
        patterns = [f"^{re.escape(name)}$" for name in worse]
    print("Worse in every comparison:", *worse, sep="\n  ")
    return REGRESSION


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regress", description=__doc__)
    parser.add_argument("base")
    parser.add_argument("head", nargs="?", default="HEAD")
    parser.add_argument("-b", "--bench", action="append", help="a pattern of benchmarks to run")
    options = parser.parse_args()
    commits = [_commit(name) for name in (options.base, options.head)]
    if not all(commits) or commits[0] == commits[1]:
        parser.error(f"{options.base} and {options.head} must be two different commits")

    def compare(patterns: list[str]) -> tuple[int, str]:
        return _asv("continuous", *_FLAGS, *(f"--bench={each}" for each in patterns), *commits)

    _asv("machine", "--yes")
    return judge(compare, options.bench or [_STEADY])


def _commit(name: str) -> str:
    command = ["git", "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _asv(*arguments: str) -> tuple[int, str]:
    """Show the output as it comes, and return it too."""
    lines = []
    command = [sys.executable, "-m", "asv", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return process.returncode, "".join(lines)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:  # Python's own status for a crash would mean a regression
        traceback.print_exc()
        sys.exit(BROKEN)
