"""Whole scripts, each timed in a new interpreter."""

import subprocess
import sys

FIRST_PREDICTION = """
from sklearn.datasets import load_digits
from cs233fast import KNeighborsClassifier
X, y = load_digits(return_X_y=True)
KNeighborsClassifier().fit(X[:1200], y[:1200]).predict(X[1200:])
"""
EMPTY_CACHE = """
import os, tempfile
cache = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = cache.name
"""


class Startup:
    timeout = 300
    repeat, rounds = 3, 1

    def setup_cache(self) -> None:
        subprocess.run([sys.executable, "-c", FIRST_PREDICTION], check=True)

    def timeraw_import(self) -> str:
        return "import cs233fast"

    def timeraw_first_prediction_warm(self) -> str:
        return FIRST_PREDICTION

    def timeraw_first_prediction_cold(self) -> tuple[str, str]:
        return FIRST_PREDICTION, EMPTY_CACHE
