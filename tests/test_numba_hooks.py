"""A Numba that is switched off, or that lacks a private part which we use."""

import pytest

from support import run_python

pytestmark = pytest.mark.slow

# A kernel, a helper, an overload of ours, one of Numba's, and the vector layer.
KERNEL = """
import warnings
import numpy as np
with warnings.catch_warnings():
    warnings.simplefilter("error")
    from cs233fast._core import simd
    from cs233fast._core.compile.jit import helper, implements, kernel

def first(values): ...

@implements(first, np.ndarray)
def _(values):
    return simd.largest_lane(simd.vector(values, 0))

@helper
def root(x):
    return np.sqrt(max(x, 0.0))

@kernel
def run(values):
    return root(first(values))

with warnings.catch_warnings(record=True) as said:
    warnings.simplefilter("always")
    try:
        print(run(np.full(8, 9.0)), *(each.message for each in said))
    except RuntimeError as error:
        print(error)
"""
# Numba's own modules keep what they have imported, as they would after a renaming.
LOAD_NUMBA = """
import sys, numba, numba.misc.appdirs
from numba.core import caching, cgutils, codegen, compiler, cpu, registry
registry.cpu_target.target_context.refresh()

def rename(owner, name):
    '''Hide an attribute from cs233fast alone.'''
    value = owner.__dict__[name]
    def get(self):
        if sys._getframe(1).f_globals["__name__"].startswith("cs233fast"):
            raise AttributeError(name)
        return value.__get__(self)
    setattr(owner, name, property(get))
"""
NO_CACHE = "must compile in every process"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("del caching.NullCache; sys.modules['numba.core.compiler_lock'] = None", "3.0"),
        ("del compiler.Compiler, cpu.CPUTargetOptions", "3.0"),
        ("del codegen.JITCodeLibrary; sys.modules['numba.misc.appdirs'] = None", "3.0"),
        ("rename(codegen.CPUCodegen, '_module_pass_manager')", "3.0"),
        ("rename(codegen.CodeLibrary, 'enable_object_caching')", "3.0"),
        ("del codegen.CPUCodegen.magic_tuple", NO_CACHE),
        ("del compiler.CompileResult._reduce", NO_CACHE),
        ("del cgutils.do_boundscheck", "lacks numba.core.cgutils.do_boundscheck. Upgrade"),
    ],
)
def test_a_missing_hook_costs_speed_or_gives_a_clear_message(change, expected, tmp_path):
    printed = run_python(LOAD_NUMBA + change + KERNEL, NUMBA_CACHE_DIR=tmp_path)
    assert printed == expected if expected == "3.0" else expected in printed
    assert printed.startswith("3.0") or "lacks" in expected


def test_cached_code_that_numba_cannot_load_is_compiled_again(tmp_path):
    assert run_python(KERNEL, NUMBA_CACHE_DIR=tmp_path) == "3.0"
    script = LOAD_NUMBA + "del compiler.CompileResult._rebuild" + KERNEL
    printed = run_python(script, NUMBA_CACHE_DIR=tmp_path)
    assert printed.startswith("3.0")
    assert NO_CACHE in printed


def test_the_installed_numba_has_every_hook(tmp_path):
    script = """
from cs233fast._core.compile.numba_hooks import shortcuts
print(type(run.overloads[run.signatures[0]].library).__name__, len(shortcuts(False)))
"""
    printed = run_python(KERNEL + script, NUMBA_CACHE_DIR=tmp_path)
    assert printed.split() == ["3.0", "_KernelLibrary", "4"]


def test_with_the_jit_disabled_our_kernels_compile_and_the_users_do_not(tmp_path):
    before = """
import numba, os
from concurrent.futures import ThreadPoolExecutor
from numba.core import event

def stays_python():
    return numba.njit(stays_python) is stays_python

class Listener(event.Listener):
    def on_start(self, _):
        with ThreadPoolExecutor(1) as pool:
            meanwhile.add(pool.submit(stays_python).result())
    def on_end(self, _): pass

meanwhile = set()
event.register("numba:compile", Listener())
"""
    after = """
os.environ["NUMBA_ANYTHING"] = "1"  # makes Numba read its variables again
print(run(np.full(16, 4, np.float32)), meanwhile, stays_python(), numba.config.DISABLE_JIT)
from cs233fast import *
"""
    printed = run_python(before + KERNEL + after, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path)
    assert printed.splitlines() == ["3.0", "2.0 {True} True 1"]
