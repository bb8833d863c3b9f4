import re
import runpy
import sys

import pytest
from matplotlib.image import imread

from support import ROOT

EXAMPLES = ROOT / "examples"
PRINTS = {
    "changed_imports": r"n_components': 30.*accuracy: 0\.9[789]",
    "choose_k_and_condense": r"rows: test accuracy 0\.9[89].* 1\d\d prototypes.*wrong: 0\n",
    "circle": r"given: False.*squares: True.*: (\d+) on the map, \1 with.*scores: True",
    "strings": r"something +English.*wahrheit +German",
    "margins": r"triangle: True.*square: False.*hold \[0\.5 0\.5\]",
    "own_implementation": r"^equivalent.*\nfragile.*large offsets",
}


def run(name):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize("name", PRINTS)
def test_an_example_shows_what_it_says(name, capsys):
    run(name)
    printed = capsys.readouterr().out
    assert re.search(PRINTS[name], printed, re.DOTALL), printed


def test_the_pictures_are_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["pictures.py", str(tmp_path / "all.png")])
    run("pictures")
    assert imread(tmp_path / "all.png").std() > 0.05


def test_no_example_is_forgotten():
    """`make demo` runs the tour, and the others take too long."""
    names = {path.stem for path in EXAMPLES.glob("*.py")}
    assert names == {*PRINTS, "pictures", "tour", "fashion_mnist", "fashion_networks", "unchanged"}
