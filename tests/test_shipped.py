"""Kernels that come compiled, on a copy of the package that ships only LDA's."""

import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile

import pytest

from cs233fast._core.compile.target import HAS_BYTE_PRODUCTS, VECTOR_BITS
from support import ROOT, run_python

pytestmark = pytest.mark.slow

LOAD = """
from cs233fast._core.compile.jit import declared_signatures
from cs233fast._warm import kernels_by_package
kernel = kernels_by_package()["lda"][0]
kernel.compile(declared_signatures(kernel)[0])
print("shipped" if kernel.stats.cache_hits else "compiled")
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if platform.machine() != "x86_64" or VECTOR_BITS < 256:
        pytest.skip("the portable kernels need AVX2")
    root = tmp_path_factory.mktemp("built")
    shutil.copytree(
        ROOT / "cs233fast", root / "cs233fast", ignore=shutil.ignore_patterns("kernels")
    )
    command = [sys.executable, "-m", "cs233fast._ship", "portable", "cs233fast/_compiled", "lda"]
    subprocess.run(
        command, cwd=root, env={**os.environ, "NUMBA_CACHE_DIR": str(root / "cache")}, check=True
    )
    return root / "cs233fast"


@pytest.fixture
def package(built, tmp_path):
    return shutil.copytree(built, tmp_path / "cs233fast")


def run(package, script=LOAD, **environment):
    return run_python(
        script, cwd=package.parent, NUMBA_CACHE_DIR=package.parent / "cache", **environment
    )


def info(package, **environment):
    return run(package, "from cs233fast.__main__ import main; main(['info'])", **environment)


def edit_manifests(package, **changes):
    for path in package.glob("_compiled/*/manifest.json"):
        path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_the_set_for_this_cpu_is_used_and_gives_the_right_answer(package):
    assert run(package) == "shipped"
    shown = info(package)
    narrow = "avx2-vnni, avx2" if HAS_BYTE_PRODUCTS else "avx2"
    assert (f"in use: {narrow}\n" in shown) == (VECTOR_BITS == 256)
    assert ("this CPU lacks avx512" if VECTOR_BITS == 256 else "wider vectors") in shown
    script = """
        import cs233fast
        from cs233fast._warm import kernels_by_package
        model = cs233fast.LinearDiscriminantAnalysis().fit([[0], [1], [5], [8]], [0, 0, 1, 1])
        kernels = kernels_by_package()["lda"]
        print(*model.means_.ravel(), any(kernel.stats.cache_misses for kernel in kernels))
    """
    assert run(package, script) == "0.5 6.5 False"


@pytest.mark.parametrize("setting", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_BOUNDSCHECK": 1}])
def test_another_cpu_or_setting_compiles(package, setting):
    assert run(package, **setting) == "compiled"


@pytest.mark.parametrize("name", ["Python", "Numba"])
def test_code_for_another_version_is_not_used(package, name):
    edit_manifests(package, **{name: "0.1"})
    assert run(package) == "compiled"
    assert f"it is for {name} 0.1" in info(package)


@pytest.mark.parametrize("damage", ["entries", "manifest", "swapped", "source"])
def test_damaged_or_stale_code_is_not_run(package, damage):
    for path in package.glob("_compiled/*/*"):
        if damage == ("manifest" if path.suffix == ".json" else "entries"):
            path.write_bytes(path.read_bytes()[:-9])
    if damage == "swapped":  # AVX-512 code under AVX2's manifest, and the other way round
        narrow, wide = (package / f"_compiled/{name}/manifest.json" for name in ("avx2", "avx512"))
        texts = narrow.read_text(), wide.read_text()
        narrow.write_text(texts[1]), wide.write_text(texts[0])
    for path in package.glob("_kernels/lda/*.py") if damage == "source" else ():
        path.write_text(path.read_text().replace("range(", "range(0 * 1 + "))
    assert run(package) == "compiled"


@pytest.mark.parametrize(("kind", "says"), [("native", "that failed"), ("none", "")])
def test_a_build_whose_step_fails_or_is_skipped_gives_a_plain_wheel(kind, says, tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path)]
    (tmp_path / "numba.py").write_text("raise ImportError")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "CS233FAST_KERNELS": kind}
    result = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, start_new_session=True
    )
    assert (result.returncode, says in result.stderr) == (0, True)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "cs233fast/kmeans.py" in names
    assert not [name for name in names if "_compiled" in name]
