"""The differential tests again, compiled for each narrower vector width that this CPU can run."""

import platform
from pathlib import Path

import llvmlite.binding
import pytest

from cs233fast._core.target import describe
from support import run_python

AVX2 = ["sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma"]
TARGETS = {"avx2": ("haswell", AVX2, 256), "sse2": ("x86-64", ["sse2"], 128)}
SUITES = [
    "test_neighbors_search.py",
    "test_filter_bound.py",
    "test_pairwise.py",
    "test_condensed.py",
    "test_kmeans.py",
    "test_kernels.py",
    "test_perceptron.py::test_weights_equal_the_reference",
    "test_svm.py::test_the_optimum_is_the_references",
    "test_logistic.py::test_float32_curvature_finds_the_same_optimum",
    "test_saved.py",
]


@pytest.mark.parametrize(
    ("triple", "features", "bits", "has_integers"),
    [
        ("x86_64-linux", "+avx,+avx2,+avx512f,+avx512bw", 512, True),
        ("x86_64-linux", "+avx,+avx2,-avx512f", 256, True),
        ("x86_64-linux", "+avx,-avx2", 256, False),
        ("x86_64-linux", "", 128, True),
        ("arm64-apple-darwin", "+neon", 128, False),
    ],
)
def test_the_tile_follows_the_target(triple, features, bits, has_integers):
    target = describe(triple, features)
    assert (target.vector_bits, target.pair_product is not None) == (bits, has_integers)


@pytest.mark.slow
@pytest.mark.parametrize(("cpu", "features", "bits"), TARGETS.values(), ids=TARGETS)
def test_differential_suites_on_a_narrower_target(cpu, features, bits):
    host = llvmlite.binding.get_host_cpu_features() if platform.machine() == "x86_64" else {}
    if not all(host.get(feature) for feature in features):
        pytest.skip(f"this CPU cannot run {cpu} code")
    script = f"""
        import sys, pytest
        from cs233fast._core.target import VECTOR_BITS
        assert VECTOR_BITS == {bits}
        sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", *sys.argv[1:]]))
    """
    run_python(
        script,
        *(Path(__file__).with_name(suite) for suite in SUITES),
        NUMBA_CPU_NAME=cpu,
        NUMBA_CPU_FEATURES=",".join(f"+{feature}" for feature in features),
    )
