"""Print a table of measurements on large data."""

import argparse
import warnings

from benchmarks.large import cluster, growth, mapped

REPORTS = {"mapped": mapped.report, "growth": growth.report, "cluster": cluster.report}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large", description=__doc__)
    parser.add_argument("report", choices=REPORTS)
    warnings.simplefilter("ignore", UserWarning)  # the iterations are capped on purpose
    REPORTS[parser.parse_args().report]()
