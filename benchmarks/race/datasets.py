"""The real data of the race: from Debian's packages where installed, else from OpenML.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research). Letter
Recognition is by David J. Slate, and Sonar by R. Paul Gorman and Terrence Sejnowski, both from the
UCI repository.
"""

import gzip
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike, NDArray

from benchmarks._shared import SMALL, sized

_FASHION = Path("/usr/share/datasets/fashion-mnist")  # dataset-fashion-mnist
_MLBENCH = Path("/usr/lib/R/site-library/mlbench/data")  # r-cran-mlbench
_N_TOPICS = 20
_size = partial(sized, small=1000)  # enough for 256 centres


class Split(NamedTuple):
    X: Any  # dense or sparse, as the queries are
    y: NDArray[Any]
    queries: Any


def fashion(n_rows: int = 60_000, n_queries: int = 10_000) -> Split:
    """Return the first of the training images and of the queries, as float32 in [0, 1]."""
    X, y, queries = labelled_fashion(n_rows, n_queries)
    return Split(X, y[: len(X)], queries)


def labelled_fashion(n_rows: int = 60_000, n_queries: int = 10_000) -> Split:
    """The same, with the queries' labels after those of the rows."""
    if _FASHION.is_dir():
        images = [_read_idx(f"{part}-images-idx3", 16) for part in ("train", "t10k")]
        pixels = np.concatenate(images).reshape(-1, 784)
        labels = np.concatenate([_read_idx(f"{part}-labels-idx1", 8) for part in ("train", "t10k")])
    else:
        pixels, labels = _from_openml(40996, "dataset-fashion-mnist")
    if SMALL:  # the corners of a few images are constant, which some peers refuse
        pixels = pixels[:, 350:450]
    X = np.ascontiguousarray(pixels, np.float32) / 255
    n_rows, n_queries = _size(n_rows), _size(n_queries)
    y = np.concatenate([labels[:n_rows], labels[60_000:][:n_queries]]).astype(np.int64)
    return Split(X[:n_rows], y, X[60_000:][:n_queries])


def letter(dtype: DTypeLike = np.float64) -> Split:
    """Return the first 16,000 rows and the last 4,000, with the letters numbered from 0."""
    X, y = _from_mlbench("LetterRecognition", "lettr", 6, dtype)
    return Split(X[: _size(16_000)], y[: _size(16_000)], X[-_size(4000) :])


def labelled_letter() -> Split:
    """The same, with the queries' labels after those of the rows."""
    X, y = _from_mlbench("LetterRecognition", "lettr", 6, np.float64)
    rows, queries = slice(_size(16_000)), slice(-_size(4000), None)
    return Split(X[rows], np.concatenate([y[rows], y[queries]]), X[queries])


def whole_letter() -> Split:
    X, y = _from_mlbench("LetterRecognition", "lettr", 6, np.float64)
    return Split(X[: _size(len(X))], y[: _size(len(X))], X[:0])


def standardised_letter() -> Split:
    X, y, queries = letter()
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    return Split((X - mean) / deviation, y, (queries - mean) / deviation)


def letter_halves() -> Split:
    """Return Letter with A to M against N to Z."""
    X, y, queries = letter()
    return Split(X, y < 13, queries)


def sonar() -> Split:
    X, y = _from_mlbench("Sonar", "Class", 40, np.float64)
    return Split(X, y, X[:0])


def gaussian(n_rows: int, n_columns: int, n_queries: int) -> Split:
    n_rows, n_queries = _size(n_rows), _size(n_queries)
    X = np.random.default_rng(0).standard_normal((n_rows + n_queries, n_columns), np.float32)
    return Split(X[:n_rows], np.zeros(n_rows), X[n_rows:])


def uniform(n_rows: int, n_columns: int, n_queries: int, dtype: DTypeLike = np.float64) -> Split:
    n_rows, n_queries = _size(n_rows), _size(n_queries)
    X = np.random.default_rng(0).random((n_rows + n_queries, n_columns)).astype(dtype)
    return Split(X[:n_rows], np.zeros(n_rows), X[n_rows:])


def text(n_rows: int = 50_000, n_queries: int = 1000, n_terms: int = 100_000) -> Split:
    """Return documents of varied length."""
    n_rows, rng = _size(n_rows), np.random.default_rng(0)
    topics = rng.integers(0, _N_TOPICS, n_rows + _size(n_queries))
    lengths = np.ceil(rng.lognormal(4.7, 0.7, len(topics))).astype(int)
    X = _documents(rng, topics, lengths, _size(n_terms))
    return Split(X[:n_rows], topics[:n_rows], X[n_rows:])


def noisy_text() -> Split:
    """Return documents of 100 words, with one label in twenty wrong. y has the queries' too."""
    n_rows, rng = _size(16_000), np.random.default_rng(0)
    topics = rng.integers(0, _N_TOPICS, n_rows + n_rows // 4)
    X = _documents(rng, topics, np.full(len(topics), 100), _size(50_000))
    errors = rng.integers(1, _N_TOPICS, len(topics)) * (rng.random(len(topics)) < 0.05)
    return Split(X[:n_rows], (topics + errors) % _N_TOPICS, X[n_rows:])


def _documents(rng: np.random.Generator, topics: Any, lengths: Any, n_terms: int) -> Any:
    """Return TF-IDF rows of unit length, for made-up documents on some topics.

    Words follow Zipf's law. A tenth of them are drawn with the topic's own ranking of the terms.
    """
    from sklearn.feature_extraction.text import TfidfTransformer

    documents = np.repeat(np.arange(len(topics)), lengths)
    frequencies = 1 / (np.arange(n_terms) + 10)
    ranks = rng.choice(n_terms, len(documents), p=frequencies / frequencies.sum())
    rankings = np.array([rng.permutation(n_terms) for _ in range(_N_TOPICS + 1)], np.int32)
    terms = rankings[np.where(rng.random(len(ranks)) < 0.1, topics[documents], _N_TOPICS), ranks]
    shape = len(topics), n_terms
    counts = scipy.sparse.csr_matrix((np.ones(len(terms)), (documents, terms)), shape)
    return TfidfTransformer().fit_transform(counts).sorted_indices()


def text_halves() -> Split:
    X, y, queries = text()
    return Split(X, y % 2, queries)


def _read_idx(name: str, header_bytes: int) -> NDArray[np.uint8]:
    content = gzip.decompress((_FASHION / f"{name}-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header_bytes)


def _from_mlbench(name: str, label: str, data_id: int, dtype: DTypeLike) -> tuple[Any, Any]:
    if _MLBENCH.is_dir():
        import rdata

        with warnings.catch_warnings(action="ignore"):  # the file names no text encoding
            table = rdata.read_rda(_MLBENCH / f"{name}.rda")[name]
        features, labels = table.drop(columns=label).to_numpy(), table[label].to_numpy(str)
    else:
        features, labels = _from_openml(data_id, "r-cran-mlbench")
    return np.ascontiguousarray(features, dtype), np.unique(labels, return_inverse=True)[1]


def _from_openml(data_id: int, debian_package: str) -> tuple[Any, Any]:
    from sklearn.datasets import fetch_openml

    try:
        X, y = fetch_openml(data_id=data_id, return_X_y=True, as_frame=False)
    except OSError as error:
        raise SystemExit(
            f"OpenML is out of reach ({error}). Install Debian's {debian_package} instead."
        ) from error
    return X, y
