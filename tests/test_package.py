import ast
import re
import sys
import tomllib
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest

import cs233fast
import cs233ref
from cs233fast._base import Estimator
from cs233fast._registry import DASK, ESTIMATORS, MEMMAP, PUBLIC, SPARSE
from support import TESTS, run_python

PACKAGE, DOCS = Path(cs233fast.__file__).parent, TESTS.parent / "docs"
MODULES = {entry.module for entry in PUBLIC.values()}


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, cs233fast; print({'numba', 'sklearn', 'numpy'} & set(sys.modules))"
    assert run_python(script) == "set()"


def test_public_names():
    assert all(getattr(cs233fast, name).__name__ == name for name in cs233fast.__all__)
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = cs233fast.no_such_name


def imported_by(module):
    paths = [*PACKAGE.glob(f"{module}.py"), *PACKAGE.glob(f"{module}/*.py")]
    return {name for p in paths for name in re.findall(r"from cs233fast\.(\w+)", p.read_text())}


def test_the_registry_lists_every_estimator_and_its_module_in_scikit_learn():
    modules = [import_module(f"cs233fast.{module}") for module in MODULES]
    fitting = {n for m in modules for n in m.__all__ if hasattr(getattr(m, n), "fit")}
    assert fitting == ESTIMATORS.keys()
    for name, entry in PUBLIC.items():
        assert not entry.sklearn or hasattr(import_module(f"sklearn.{entry.sklearn}"), name)


@pytest.mark.parametrize("path", sorted({entry.sklearn for entry in PUBLIC.values()} - {None}))
def test_scikit_learns_module_paths_have_all_of_its_names_that_we_have(path):
    ours, theirs = attrgetter(path)(cs233fast), import_module(f"sklearn.{path}")
    exported = getattr(theirs, "__all__", ())
    for name, entry in PUBLIC.items():
        if entry.sklearn == path or (entry.sklearn and name in exported):
            assert name in ours.__all__
            assert getattr(ours, name) is getattr(cs233fast, name)


def test_type_checkers_and_the_api_reference_see_every_module_of_the_registry():
    assert imported_by("__init__") >= MODULES
    listed = re.findall(r"^ +cs233fast\.(\w+)$", (DOCS / "api/index.rst").read_text(), re.M)
    assert set(listed) >= MODULES


def test_the_manual_gives_the_kinds_of_input_that_the_registry_does():
    rows = re.findall(
        r"^\| (`.*`) \| (.*) \| (.*) \| (.*) \|$", (DOCS / "large_data.md").read_text(), re.M
    )
    documented = {name: cells for names, *cells in rows for name in re.findall(r"\w+", names)}
    for name, entry in ESTIMATORS.items():
        taken = [kind in entry.inputs for kind in (MEMMAP, SPARSE, DASK)]
        assert [cell in ("Streams", "Yes") for cell in documented[name]] == taken, name


def test_the_algorithms_are_independent():
    uses = {(module, other) for module in MODULES for other in imported_by(module) & MODULES}
    assert {(a, b) for a, b in uses if b not in (a, "exceptions")} == {
        ("condensed", "neighbors"),
        ("adaboost", "tree"),
        ("ensemble", "adaboost"),
        ("ensemble", "tree"),
    }


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_is_the_base_class_and_flat_mixins(name):
    """`KNeighborsClassifierCV` is a `KNeighborsClassifier` too, as the manual says."""
    ours = [c for c in getattr(cs233fast, name).__mro__ if c.__module__.startswith("cs233fast")]
    assert ours[-1] is Estimator
    for kind in ours:
        assert kind.__name__ in ESTIMATORS or not set(kind.__bases__) & set(ours)


def test_the_reference_needs_only_the_standard_library():
    imported = set()
    for path in Path(cs233ref.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"cs233ref"}


def test_each_expected_failure_upstream_has_one_of_two_reasons():
    rows = re.findall(
        r"^\| (.+?) \|", (TESTS.parent / "docs/differences.md").read_text("utf-8"), re.M
    )
    files = sorted((TESTS / "upstream").glob("*/*.toml"))
    assert files
    for reasons in (tomllib.loads(path.read_text("utf-8")) for path in files):
        assert set(reasons) <= {"private", "difference"}
        assert set(reasons.get("difference", {}).values()) <= set(rows)
