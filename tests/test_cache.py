"""The compile cache, on a copy of the engine with two toy kernels in different files."""

import platform
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cs233fast
from support import posix_only, run_python

pytestmark = pytest.mark.slow

CALLEE = """
from typing import NamedTuple
from cs233fast._core.compile.jit import helper, implements
SIZE = 1
class Pair(NamedTuple):
    first: int
    second: int
def pick(pair):
    raise NotImplementedError
@implements(pick, Pair)
def _pick(pair):
    return pair.first
@helper
def step(x):
    \"""Add something.\"""
    return x + pick(Pair(SIZE, 7))  # a comment
def driver():
    return 0
"""
CALLER = """
from cs233fast._core.compile.jit import kernel
from cs233fast._kernels import callee
@kernel
def twice(x):
    return callee.step(callee.step(x))
"""
CALL = "print(twice(0), 'cached' if twice.stats.cache_hits else 'compiled')"


@pytest.fixture
def package(tmp_path):
    root, source = tmp_path / "cs233fast", Path(cs233fast.__file__).parent
    shutil.copytree(source / "_core", root / "_core", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "_kernels").mkdir()
    (root / "__init__.py").touch()
    (root / "_kernels/caller.py").write_text(CALLER)
    (root / "_kernels/callee.py").write_text(CALLEE)
    return root


def call(package, before="", **environment):
    settings = {"NUMBA_CACHE_DIR": package.parent / "cache", "PYTHONDONTWRITEBYTECODE": 1}
    script = f"from cs233fast._kernels.caller import twice\n{before}\n{CALL}"
    return run_python(script, cwd=package.parent, **{**settings, **environment})


def entries(package):
    return list(package.parent.rglob("*.twice-*"))


def test_a_kernel_is_compiled_again_only_if_what_it_uses_changes(package):
    assert call(package) == "2 compiled"
    source = CALLEE
    for old, new, expected in [
        ("a comment", "another\n\n", "2 cached"),
        ("Add something", "Add it", "2 cached"),
        ("return 0", "return 1", "2 cached"),
        ("SIZE = 1", "SIZE = 2", "4 compiled"),
        ("x + ", "x - ", "-4 compiled"),
        ("pair.first", "pair.second", "-14 compiled"),
        ("first: int\n    second", "second: int\n    first", "-4 compiled"),
        ("import helper,", "import reordered as helper,", "-4 compiled"),
    ]:
        source = source.replace(old, new)
        (package / "_kernels/callee.py").write_text(source)
        assert call(package) == expected, new
    assert len(entries(package)) == 1


def test_the_fields_of_an_arguments_class_count(package):
    caller = CALLER.replace("callee.step(callee.step(x))", "x.first")
    (package / "_kernels/caller.py").write_text(caller)
    before = "from cs233fast._kernels.callee import Pair; print(twice(Pair(1, 2))); exit()"
    assert call(package, before) == "1"
    swapped = CALLEE.replace("first: int\n    second", "second: int\n    first")
    (package / "_kernels/callee.py").write_text(swapped)
    assert call(package, before) == "2"


def test_a_change_to_the_compiler_clears_the_old_code(package):
    call(package)
    call(package, "open('cs233fast/_core/simd/lanes.py', 'a').write('#'); twice(0.5)")
    assert len(entries(package)) == 1  # nothing is saved under the old sources
    assert call(package) == "2 compiled"
    assert len(entries(package)) == 1


def test_another_model_with_the_same_instruction_set_shares_entries(package):
    if platform.machine() != "x86_64":
        pytest.skip("names x86 models")
    results = [call(package, NUMBA_CPU_NAME=name) for name in ("haswell", "znver2")]
    assert results == ["2 compiled", "2 cached"]


@pytest.mark.parametrize("share_kept", [1, 0.5, 0])
def test_a_damaged_entry_is_replaced(package, share_kept):
    call(package)
    (entry,) = entries(package)
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content[: int(share_kept * len(content))])
    assert [call(package), call(package)] == ["2 compiled", "2 cached"]


@pytest.mark.parametrize("setting", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_BOUNDSCHECK": 1}])
def test_other_compiler_settings_have_entries_of_their_own(package, setting):
    results = [call(package), call(package, **setting), call(package)]
    assert results == ["2 compiled", "2 compiled", "2 cached"]


def test_it_works_with_nowhere_to_write(package):
    (package.parent / "cache").write_text("a file where the folder should be")
    assert [call(package), call(package)] == ["2 compiled", "2 compiled"]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the user's cache by XDG_CACHE_HOME")
def test_a_read_only_install_uses_the_users_folder(package):
    (package / "__pycache__").write_text("unlike permissions, a file in the way also stops root")
    settings = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": package.parent / "home"}
    assert [call(package, **settings), call(package, **settings)] == ["2 compiled", "2 cached"]
    assert entries(package)[0].is_relative_to(package.parent / "home")


def test_processes_that_compile_other_signatures_at_once_leave_the_right_code(package):
    starts = ["0", "0.5", "numpy.float32(0.25)", "1j"] * 2
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda x: call(package, f"import numpy; twice({x})"), starts))
    script = (
        f"import numpy; print(*map(twice, [{', '.join(starts[:4])}]), twice.stats.cache_misses)"
    )
    assert call(package, script).splitlines()[0] == "2 2.5 2.25 (2+1j) Counter()"


@posix_only
def test_only_a_terminal_is_told_of_compiling_and_only_once(package):
    script = """
import io, os, sys
sys.stderr = io.StringIO()
twice(1j)
print(repr(sys.stderr.getvalue()))
import time; time.sleep(1.1)
screen, terminal = os.openpty()
sys.stderr = open(terminal, "w")
twice(0.5), twice(True), print("end", file=sys.stderr, flush=True)
seen = b""
while b"end" not in seen:
    seen += os.read(screen, 1000)
print(seen.count(b"cs233fast: compiling"))
"""
    assert [call(package, script).splitlines()[:2] for _ in range(2)] == [["''", "1"], ["''", "0"]]


WHILE_COMPILING = """
import gc, os, signal, threading, time
from numba.core import event
class Listener(event.Listener):
    def on_start(self, _): started()
    def on_end(self, _): pass
event.register("numba:compile", Listener())
"""


def test_ctrl_c_waits_for_a_compilation_and_does_not_spoil_it(package):
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
started = lambda: signal.raise_signal(signal.SIGINT)
try:
    twice(0)
except KeyboardInterrupt:
    print(len(twice.signatures), gc.get_threshold()[0] > 0, end=" ")
"""
    assert call(package, WHILE_COMPILING + script) == "1 True 2 compiled"
    assert call(package) == "2 cached"


@posix_only
def test_a_child_forked_during_a_compilation_can_compile(package):
    script = """
compiling = threading.Event()
started = lambda: (compiling.set(), time.sleep(0.1))
threading.Thread(target=twice, args=[0]).start()
compiling.wait()
if os.fork() == 0:
    signal.alarm(60)
    print(twice(0.5), flush=True)
    os._exit(0)
os.wait()
"""
    assert call(package, WHILE_COMPILING + script).splitlines()[0] == "2.5"
