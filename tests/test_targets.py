"""The kernels' tests again: for each narrower vector width, and with bounds checks on.

The kernels are also compiled for AArch64, which this CPU cannot run.
"""

import pickle
import platform
import re

import llvmlite.binding
import pytest

from cs233fast._core.compile.target import IS_X86, VECTOR_BITS, describe
from cs233fast._ship import PORTABLE
from estimators import VARIANTS, answers, classes, make, quietly
from support import TESTS, run_python

AVX2 = ["sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma"]
# The narrowest target runs only these, to spare compiling everything a third time.
TILES = [
    "test_neighbors_search.py::test_nearest_equal_the_reference",
    "test_filter_bound.py",
    "test_pairwise.py",
    "test_kernels.py",
    "test_moments.py",
    "test_grids.py",
    "test_logistic_links.py",
    "test_logistic.py::test_the_sums_over_long_rows_at_awkward_sizes",
    *(
        f"test_neural_network.py::test_{name}_follow_the_reference"
        for name in ("awkward_widths", "sparse_rows", "convolutions")
    ),
]
SUITES = [
    *TILES[1:],
    "test_neighbors_search.py",
    "test_condensed.py",
    "test_kmeans.py",
    "test_perceptron.py::test_weights_equal_the_reference",
    "test_svm.py::test_the_optimum_is_the_references",
    "test_logistic.py::test_float32_curvature_finds_the_same_optimum",
    "test_saved.py::test_every_saved_model_still_opens",
    "test_sparse.py::test_k_means_takes_the_same_steps",
    "test_tree.py::test_large_nodes_have_best_splits",
]
# With the suites above, these reach every kernel.
OTHER_KERNELS = [
    "test_neighbors.py",
    "test_ordering.py",
    "test_perceptron.py",
    "test_perceptron_dual.py",
    "test_svm.py",
    "test_svm_linear.py",
    "test_logistic.py",
    "test_adaboost.py",
    "test_tree.py::test_sparse_rows_give_the_same_tree",
    "test_tree.py::test_many_categories_are_told_apart",
    "test_tree.py::test_it_agrees_with_scikit_learn_where_there_are_no_ties",
    "test_pca.py",
    "test_lda.py",
    "test_least_squares.py",
    "test_sparse.py",
    "test_streaming.py::test_a_fit_has_the_bits_of_one_in_memory",
    "test_degenerate.py::test_degenerate_shapes",
    "test_attributes.py::test_spoiled_attributes_never_reach_a_kernel",
]
TARGETS = {"avx2": ("haswell", AVX2, 256, SUITES), "sse2": ("x86-64", ["sse2"], 128, TILES)}
RUN_PYTEST = """
import sys, pytest
flags = "-q", "-x", "-p", "no:cacheprovider", "--hypothesis-profile=brief"
sys.exit(pytest.main([*flags, *sys.argv[1:]]))
"""


def variables(cpu, features):
    return {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ",".join(f"+{each}" for each in features)}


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
@pytest.mark.parametrize(("cpu", "features", "bits", "suites"), TARGETS.values(), ids=TARGETS)
def test_differential_suites_on_a_narrower_target(cpu, features, bits, suites):
    host = llvmlite.binding.get_host_cpu_features() if platform.machine() == "x86_64" else {}
    if not all(host.get(feature) for feature in features):
        pytest.skip(f"this CPU cannot run {cpu} code")
    if bits == VECTOR_BITS:
        pytest.skip("every other test runs at this width")
    check = f"from cs233fast._core.compile.target import VECTOR_BITS; assert VECTOR_BITS == {bits}"
    run_python(check + RUN_PYTEST, *suites, cwd=TESTS, **variables(cpu, features))


@pytest.mark.slow
def test_models_saved_on_this_cpu_open_on_the_generic_target(tmp_path):
    X, y = classes(300, 14)
    with quietly():
        models = [make(variant).fit(X, y) for variant in VARIANTS]
    (tmp_path / "models").write_bytes(pickle.dumps([(m, X, answers(m, X)) for m in models]))
    script = """
        import pickle, sys
        from numpy.testing import assert_allclose
        from cs233fast._core.compile.target import VECTOR_BITS
        from estimators import answers
        for model, X, expected in pickle.load(open(sys.argv[1], "rb")):
            for name, values in answers(model, X).items():
                assert_allclose(values, expected[name], rtol=1e-9, atol=1e-9, err_msg=str(model))
        print(VECTOR_BITS)
    """
    # On x86 it shares its kernels with the test above.
    target = variables(*TARGETS["sse2"][:2]) if IS_X86 else {"NUMBA_CPU_NAME": "generic"}
    assert run_python(script, tmp_path / "models", cwd=TESTS, **target) == "128"


@pytest.mark.slow
@pytest.mark.skipif(not IS_X86, reason="on ARM, every test compiles for it")
def test_every_kernel_compiles_for_aarch64(tmp_path):
    """LLVM loads the code, and nothing calls it. One signature serves for each kernel."""
    script = """
        import llvmlite.binding as llvm
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        llvm.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
        from cs233fast._core.compile.jit import declared_signatures
        from cs233fast._kernels.linalg.outer import add_products
        from cs233fast._warm import kernels_by_package

        for kernels in kernels_by_package().values():
            for kernel in kernels:
                kernel.compile(declared_signatures(kernel)[0])
        print(*add_products.inspect_asm().values())
    """
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "+neon", "NUMBA_OPT": 1}
    assembly = run_python(script, NUMBA_CACHE_DIR=tmp_path, **target)
    assert re.search(r"fmla\s+v\d+\.2d", assembly)


@pytest.mark.slow
@pytest.mark.skipif(not IS_X86, reason="VNNI is an extension of x86")
@pytest.mark.parametrize(("name", "register"), [("avx2-vnni", "ymm"), ("avx512-vnni", "zmm")])
def test_products_of_bytes_compile_to_vnni(name, register, tmp_path):
    script = """
        from cs233fast._core.compile.jit import declared_signatures
        from cs233fast._kernels.linalg.integer_outer import add_integer_products as kernel

        kernel.compile(declared_signatures(kernel)[0])
        print(*kernel.inspect_asm().values())
    """
    cpu, features = PORTABLE[name]
    assembly = run_python(script, NUMBA_CACHE_DIR=tmp_path, **variables(cpu, features.split()))
    assert re.search(rf"vpdpbusd\s+%{register}", assembly)


@pytest.mark.slow
def test_the_kernels_stay_within_bounds(cache):
    suites = [*SUITES, *OTHER_KERNELS]
    own = cache.mkdir("kernels-with-bounds-checks")
    run_python(RUN_PYTEST, *suites, cwd=TESTS, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=own)
