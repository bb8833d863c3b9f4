import ast
import sys
from pathlib import Path

import pytest

import cs233fast
import cs233ref
from support import run_python


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, cs233fast; print({'numba', 'sklearn', 'numpy'} & set(sys.modules))"
    assert run_python(script) == "set()"


def test_public_names():
    assert all(getattr(cs233fast, name).__name__ == name for name in cs233fast.__all__)
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = cs233fast.no_such_name


def test_the_reference_needs_only_the_standard_library():
    imported = set()
    for path in Path(cs233ref.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"cs233ref"}
