import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import cs233fast
import cs233ref
from cs233fast.__main__ import main
from cs233fast.check._engine.fast_paths import fast_paths
from support import run_python

MINE = """
import os
import numpy as np
from helper import FIRST

print("importing")

def predict(X, y, queries, k, first=0):
    os.write(1, b"noise")
    order = np.linalg.norm(queries[:, None] - X, axis=2).argsort(axis=1, kind="stable")
    return [np.bincount(y[rows[first:][:k]]).argmax() for rows in order]

def expanded(X, y, queries, k):
    order = ((X * X).sum(axis=1) - 2 * queries @ X.T).argsort(axis=1)
    return [np.bincount(y[rows[:k]]).argmax() for rows in order]

def skipping(*arguments):
    return predict(*arguments, first=FIRST)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_file.py").write_text(MINE)
    (tmp_path / "helper.py").write_text("FIRST = 1")
    (tmp_path / "broken.py").write_text("def predict(:")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.slow
def test_the_installed_command_passes_every_fast_path():
    command = Path(sysconfig.get_path("scripts"), "cs233fast")
    result = subprocess.run([command, "check"], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    n_paths = len(list(fast_paths()))
    assert result.stdout.endswith(f"{n_paths} of {n_paths} pass.\n")
    only_helpers = set(cs233ref.__all__) - {
        line.split(" ")[0] for line in result.stdout.split("\n")
    }
    helpers = "best_stump convolve distance dot kernel max_pool softmax"
    assert only_helpers == set(helpers.split())


@pytest.mark.parametrize("fault", [lambda X: X + 1e-7, lambda X: X[:, ::-1], lambda X: 1 / 0])
def test_a_faulty_fast_path_fails(fault, monkeypatch, capfd):
    sound = cs233fast.polynomial_features
    monkeypatch.setattr(cs233fast, "polynomial_features", lambda X, q: fault(sound(X, q)))
    assert main(["check", "polynomial_features"]) == 1
    assert "0 of 1 pass" in capfd.readouterr().out
    assert main(["check", "polynomial_features", "--json"]) == 1
    result = json.loads(capfd.readouterr().out)
    assert result["verdict"] == result["checks"][0]["verdict"] == "wrong"


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("target", "status", "verdict"),
    [
        ("my_file.py:predict", 0, "agrees"),
        ("my_file:predict", 0, "agrees"),
        ("my_file.py:expanded", 0, "fragile"),
        ("my_file.py:skipping", 1, "wrong"),
    ],
)
def test_a_users_function(target, status, verdict, capfd):
    assert main(["check", "knn_predict", target]) == status
    assert capfd.readouterr().out.startswith(f"{verdict}: ")
    assert main(["check", "knn_predict", "--json", target, "--seed", "3"]) == status
    result = json.loads(capfd.readouterr().out)
    assert (result["verdict"], result["counterexample"] is None) == (verdict, verdict == "agrees")
    assert result["hard_inputs"] == ["large offsets"] * (verdict == "fragile")
    if status:
        run_python(result["counterexample"])
    assert main(["check", "knn_predict", target, "--strict"]) == (verdict != "agrees")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["knn"], "cs233ref has no 'knn'"),
        (["dot"], "no fast path of its own"),
        (["knn_predict", "my_file.py"], "my_file.py:name"),
        (["knn_predict", "other.py:predict"], "no file other.py"),
        (["knn_predict", "my_file.py:FIRST"], "no function FIRST"),
        (["knn_predict", "broken.py:predict"], "SyntaxError"),
    ],
)
def test_a_check_that_cannot_start_says_why(arguments, cause, capfd):
    assert main(["check", *arguments, "--json"]) == 2
    printed = capfd.readouterr()
    assert cause in printed.err
    assert cause in json.loads(printed.out)["error"]
