"""A pytest plugin that puts our estimators and functions in the place of scikit-learn's."""

import sys
from importlib import import_module

import pytest
from sklearn.utils.discovery import all_estimators

from cs233fast import accelerate
from cs233fast._registry import PUBLIC

PATHS = {name: entry.sklearn for name, entry in PUBLIC.items() if entry.sklearn}
PATHS |= dict.fromkeys(("export_graphviz", "export_text", "plot_tree"), "tree")


def _places():
    """Yield each module of scikit-learn with each name that it shares with us."""
    all_estimators()  # imports every module, so that none binds one of ours by accident
    theirs = {name: getattr(import_module(f"sklearn.{path}"), name) for name, path in PATHS.items()}
    for module in [m for path, m in sys.modules.items() if path.startswith("sklearn.")]:
        yield from ((module, name) for name in theirs if vars(module).get(name) is theirs[name])


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """The tests get ours from any module. scikit-learn's other estimators keep their own."""
    if session.config.option.accelerated:
        accelerate()
        return (yield)
    ours = {name: getattr(import_module(f"cs233fast.{PATHS[name]}"), name) for name in PATHS}
    with pytest.MonkeyPatch.context() as while_importing:
        for module, name in list(_places()):
            is_package = hasattr(module, "__path__")  # tests look up `svm.SVC` as they run
            (setattr if is_package else while_importing.setattr)(module, name, ours[name])
        return (yield)
