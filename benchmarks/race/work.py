"""What the textbook method must do for each row: the yardstick for its share of a ceiling.

An optimiser's work is not fixed in advance. A kernel SVM is charged its Gram matrix and its
predictions, a dense linear model one Hessian for each class, and a sparse one 20 passes for each.
Wide data and the perceptron's defaults are charged 20 passes, a small fit its Gram matrix, and a
path one pass for each penalty. A balanced tree is charged a
value, a target and a weight for each row and column at each level. A prediction reads a node
and a value. A network is charged three products for each use of a weight, two in its first layer.
"""

from benchmarks.race.ceilings import Work

_FASHION, _LETTER = (60_000, 784), (16_000, 16)
_SOME_FASHION = 10_000, 784
_TEXT_ENTRIES, _NOISY_TEXT_ENTRIES = 6.5e6, 1.5e6


def pairs(shape: tuple[int, int], n_others: float, dtype: str, result_bytes: int = 0) -> Work:
    n_pairs, values = shape[0] * n_others, shape[0] * shape[1]
    return Work(n_pairs * shape[1], dtype, 4 * values + result_bytes * n_pairs)


def passes(shape: tuple[int, int], count: int, n_planes: int, dtype: str, itemsize: int) -> Work:
    values = count * shape[0] * shape[1]
    return Work(values * n_planes, dtype, values * itemsize)


def moments(shape: tuple[int, int], count: int, dtype: str) -> Work:
    return pairs(shape, count * shape[1] / 2, dtype)


def levels(shape: tuple[int, int], n_trees: int, n_bytes: int = 16, depth: int = 0) -> Work:
    values = n_trees * shape[0] * shape[1] * (depth or shape[0].bit_length())
    return Work(values, "float64", n_bytes * values)


def epochs(n_rows: int, count: int, first: int, later: int, dtype: str = "float32") -> Work:
    return Work(n_rows * count * (2 * first + 3 * later), dtype, 0)


def _text_passes(count: int, n_entries: float = _TEXT_ENTRIES) -> Work:
    return Work(count * n_entries, "float64", 12 * count * n_entries)


_TEXT_MATRIX = Work(0, "float64", 8 * 50_000 * 1000)

TEXTBOOK = {
    "knn-fashion": pairs(_FASHION, 10_000, "float32"),
    "knn-gauss32": pairs((100_000, 32), 10_000, "float32"),
    "knn-gauss128": pairs((100_000, 128), 5000, "float32"),
    "knn-letter": pairs(_LETTER, 4000, "float32"),
    "knn-3d": pairs((10**6, 3), 100_000, "float32"),
    "knn-choose-k": pairs(_LETTER, 12_800, "float32"),
    "knn-one-row": passes(_LETTER, 300, 1, "float64", 8),
    "knn-text": _TEXT_MATRIX,
    "knn-text-cosine": _TEXT_MATRIX,
    "pairwise-euclidean": pairs((4000, 784), 4000, "float64", 4),
    # A subtraction, a magnitude and an addition, on twice as many units as can multiply.
    "pairwise-manhattan": pairs((2000, 784), 1.5 * 2000, "float64", 4),
    "pairwise-text-euclidean": _TEXT_MATRIX,
    "pairwise-text-cosine": _TEXT_MATRIX,
    "pairwise-rbf": pairs(_LETTER, 4000, "float64", 8),
    "condense-letter": pairs((2000, 16), 1000, "float64"),
    "condense-fashion": pairs(_FASHION, 30_000, "float32"),
    "kmeans-fashion10": passes(_FASHION, 30, 10, "float32", 4),
    "kmeans-fashion256": passes(_FASHION, 30, 256, "float32", 4),
    "kmeans-gauss32": passes((200_000, 32), 30, 100, "float32", 4),
    "kmeans-3d": passes((10**6, 3), 30, 64, "float32", 4),
    "kmeans-default": passes(_FASHION, 256, 7, "float32", 4),  # the seeding alone
    "kmeans-text": _text_passes(30),
    "perceptron-fashion": passes(_FASHION, 10, 10, "float64", 4),
    "perceptron-sonar": passes((208, 60), 275_227, 1, "float64", 0),
    "perceptron-text": _text_passes(10 * 20),
    "perceptron-kernel": passes((2000, 969), 100, 1, "float64", 8),  # on the explicit map
    "svc-letter": pairs(_LETTER, 8000 + 4000, "float64"),
    "svc-fashion": pairs(_SOME_FASHION, 5000 + 2000, "float64"),
    **{f"linear-svc-letter{loss}": moments(_LETTER, 26, "float64") for loss in ("", "-hinge")},
    **{
        f"linear-svc-fashion{loss}": moments(_SOME_FASHION, 10, "float64")
        for loss in ("", "-hinge")
    },
    **{f"linear-svc-text{loss}": _text_passes(20 * 20) for loss in ("", "-hinge")},
    "logistic-fashion": moments(_SOME_FASHION, 10, "float64"),
    "logistic-letter": moments(_LETTER, 26, "float64"),
    "logistic-text": _text_passes(20 * 20),
    "logistic-text-halves": _text_passes(20),
    "wide-logistic": passes((10_000, 2000), 20, 2 * 10, "float32", 4),
    "default-perceptron-text": _text_passes(20 * 20, _NOISY_TEXT_ENTRIES),
    "default-perceptron-fashion": passes((20_000, 784), 20, 10, "float64", 4),
    "default-logistic-text": _text_passes(20 * 20, _NOISY_TEXT_ENTRIES),
    "default-logistic-fashion": moments(_FASHION, 10, "float64"),
    "default-linearsvc-text": _text_passes(20 * 20, _NOISY_TEXT_ENTRIES),
    "default-small-fits": pairs((512, 30), 7 * 10 * 256, "float64"),
    "adaboost-letter": passes(_LETTER, 200, 1, "float64", 12),  # a row number and a weight
    "adaboost-fashion": passes(_SOME_FASHION, 20, 1, "float64", 12),
    "pca-fashion": moments(_FASHION, 1, "float32"),
    "lda-fashion": moments(_FASHION, 1, "float64"),
    "least-squares-fashion": moments(_FASHION, 1, "float64"),
    "ridge-fashion": moments(_FASHION, 1, "float64"),
    "ridge-fashion32": moments(_FASHION, 1, "float32"),
    "lasso-tall": moments(_FASHION, 1, "float64"),
    "lasso-wide": passes((1000, 20_000), 20, 1, "float64", 8),
    "lasso-cv": passes((400, 5000), 5 * 100, 1, "float64", 8),
    "lasso-logistic": moments((20_000, 784), 1, "float64"),
    "svr-friedman": pairs((15_000, 20), 7500 + 20_000, "float64"),
    "dbscan-letter": pairs((20_000, 16), 10_000, "float32"),
    "dbscan-3d": pairs((300_000, 3), 150_000, "float32"),
    "silhouette-letter": pairs((20_000, 16), 10_000, "float64"),
    "haversine": pairs((200_000, 3), 30_000, "float32"),
    "tree-fashion": levels(_FASHION, 1),
    "tree-friedman": levels((200_000, 20), 1),
    "forest-fashion": levels((60_000, 28), 100),
    "forest-letter": levels((16_000, 4), 100),
    "forest-continuous": levels((100_000, 5), 50),
    "forest-friedman": levels((50_000, 20), 30),
    "forest-extra": levels((20_000, 28), 100),
    "forest-predict": levels((200_000, 1), 100, 28),
    "forest-one-row": levels((200, 1), 100, 28, depth=16),
    "forest-adaboost": levels(_LETTER, 100, depth=8),
    "mlp-fashion": epochs(60_000, 5, 784 * 100, 100 * 10),
    "mlp-deep": epochs(60_000, 3, 784 * 512, 512 * 256 + 256 * 10),
    "mlp-letter": epochs(16_000, 20, 16 * 64, 64 * 64 + 64 * 26, "float64"),
    "cnn-lenet": epochs(60_000, 2, 784 * 25 * 6, 196 * 150 * 16 + 784 * 120 + 120 * 84 + 840),
    "cnn-wide": epochs(60_000, 1, 784 * 9 * 32, 196 * 288 * 64 + 3136 * 128 + 1280),
    "kernel-ridge": Work(4000**3 / 6 + 1.5 * 4000**2 * 16, "float64", 8 * 4000**2),
}
