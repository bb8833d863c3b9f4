"""The compile cache, on a copy of the engine with two toy kernels in different files."""

import shutil
from pathlib import Path

import pytest

import cs233fast
from support import run_python

CALLEE = """
from cs233fast._core.jit import helper
@helper
def step(x):
    return x + {}
"""
CALLER = """
from cs233fast._core.jit import kernel
from cs233fast._kernels.callee import step
@kernel
def twice(x):
    return step(step(x))
"""
CALL = "print(twice(0), 'cached' if twice.stats.cache_hits else 'compiled')"


@pytest.fixture
def package(tmp_path):
    root, source = tmp_path / "cs233fast", Path(cs233fast.__file__).parent
    shutil.copytree(source / "_core", root / "_core", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "_kernels").mkdir()
    (root / "__init__.py").touch()
    (root / "_kernels/caller.py").write_text(CALLER)
    (root / "_kernels/callee.py").write_text(CALLEE.format(1))
    return root


def call(package, before="", **environment):
    settings = {"NUMBA_CACHE_DIR": package.parent / "cache", "PYTHONDONTWRITEBYTECODE": 1}
    script = f"from cs233fast._kernels.caller import twice\n{before}\n{CALL}"
    return run_python(script, cwd=package.parent, **{**settings, **environment})


def entries(package):
    return list(package.parent.rglob("*.twice-*"))


def test_editing_a_callee_in_another_file_recompiles_and_clears_the_old_code(package):
    assert [call(package), call(package)] == ["2 compiled", "2 cached"]
    (package / "_kernels/callee.py").write_text(CALLEE.format(5))
    assert call(package) == "10 compiled"
    assert len(entries(package)) == 1


def test_nothing_is_saved_once_the_sources_change_under_a_process(package):
    call(package, "open('cs233fast/_kernels/callee.py', 'a').write('#')")
    assert not entries(package)


def test_a_damaged_entry_is_replaced(package):
    call(package)
    (entry,) = entries(package)
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    assert [call(package), call(package)] == ["2 compiled", "2 cached"]


@pytest.mark.parametrize("setting", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_BOUNDSCHECK": 1}])
def test_other_compiler_settings_have_entries_of_their_own(package, setting):
    results = [call(package), call(package, **setting), call(package)]
    assert results == ["2 compiled", "2 compiled", "2 cached"]


def test_it_works_with_nowhere_to_write(package):
    (package.parent / "cache").write_text("a file where the folder should be")
    assert [call(package), call(package)] == ["2 compiled", "2 compiled"]
