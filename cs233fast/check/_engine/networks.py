"""Inputs for the functions of networks, and a forward pass in NumPy."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy.special import expit

from cs233fast.check._engine.cases import as_numbers
from cs233fast.check._engine.numerics import Array
from cs233fast.check._engine.subject import Case

ACTIVATIONS: dict[str, Any] = {
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "identity": lambda z: z,
}
_AXES = {"image": 3, "filters": 4, "biases": 1, "y": 1}


def convolved(images: Array, filters: Array) -> Array:
    margins = (len(filters) - 1) // 2, len(filters) // 2
    padded = np.pad(images, [(0, 0), margins, margins, (0, 0)])
    patches = sliding_window_view(padded, filters.shape[:2], axis=(1, 2))
    return np.asarray(np.tensordot(patches, filters, ((4, 5, 3), (0, 1, 2))))


def windows(images: Array) -> Array:
    """Return the four values of each pooling window, along a last axis."""
    n, height, width, channels = images.shape
    edges = [(0, 0), (0, height % 2), (0, width % 2), (0, 0)]
    padded = np.pad(images, edges, constant_values=-np.inf)
    cut = padded.reshape(n, (height + 1) // 2, 2, (width + 1) // 2, 2, channels)
    return np.asarray(cut.transpose(0, 1, 3, 5, 2, 4).reshape(n, *cut.shape[1:4:2], channels, 4))


def layer_outputs(
    X: Array, coefs: list[Array], intercepts: list[Array], activation: str
) -> list[Array]:
    """The last layer's are its scores."""
    outputs = [np.asarray(X, np.float64)]
    for number, (coef, biases) in enumerate(zip(coefs, intercepts, strict=True), 1):
        if coef.ndim == 4:
            outputs.append(windows(convolved(outputs[-1], coef) + biases).max(axis=-1).clip(0))
        else:
            scores = outputs[-1].reshape(len(X), -1) @ coef + biases
            outputs.append(ACTIVATIONS[activation](scores) if number < len(coefs) else scores)
    return outputs[1:]


def draw_images(rng: Generator, X: Array, n_images: int) -> Array:
    """If a family's rows have equal values, fill the images with them. Most can be halved twice."""
    sides = rng.integers(1, 8, 2) if rng.random() < 0.3 else rng.choice([4, 4, 4, 8], 2)
    shape = n_images, *sides, rng.integers(1, 3)
    return (
        np.resize(X, shape)
        if len(np.unique(X)) < X.size
        else rng.normal(size=shape).astype(X.dtype)
    )


def draw_size(rng: Generator) -> int:
    return int(rng.choice([1, 3, 3, 3, 5]))


def draw_filters(rng: Generator, size: int, channels: int) -> Array:
    return rng.normal(size=(size, size, channels, rng.integers(1, 4))) / size


def draw_network(rng: Generator, X: Array, has_filters: bool, has_labels: bool) -> Case:
    coefs, n_inputs = [], X.shape[1]
    if has_filters:
        X = draw_images(rng, X, min(len(X), 3))
        shape, size = X.shape[1:], draw_size(rng)
        for _ in range(rng.integers(1, 3)):
            coefs.append(draw_filters(rng, size, shape[2]))
            shape = (shape[0] + 1) // 2, (shape[1] + 1) // 2, coefs[-1].shape[-1]
        n_inputs = int(np.prod(shape))
    sizes = [n_inputs, *rng.integers(2, 6, rng.integers(1, 3)), rng.integers(3, 6)]
    coefs += [rng.normal(size=shape) / shape[0] ** 0.5 for shape in itertools.pairwise(sizes)]
    labels = {"y": rng.integers(0, sizes[-1], len(X))} if has_labels else {}
    intercepts = [rng.normal(0.1, 0.3, coef.shape[-1:]).astype(X.dtype) for coef in coefs]
    return {
        "X": X,
        **labels,
        "coefs": [each.astype(X.dtype) for each in coefs],
        "intercepts": intercepts,
    }


def read(case: Case, has_filters: bool) -> Case:
    """Read a user's arguments, and see that their shapes fit together."""
    axes, found = {**_AXES, "X": 4 if has_filters else 2}, dict[str, Any]()
    for name, value in case.items():
        if name in ("X", "image") and has_filters and np.ndim(value) == axes[name] - 1:
            value = np.expand_dims(value, -1)  # one channel
        if name in axes:
            found[name] = as_numbers(name, value, axes[name])
        else:
            is_filter = [name == "coefs" and has_filters and np.ndim(each) == 4 for each in value]
            n_axes = [4 if flag else 1 + (name == "coefs") for flag in is_filter]
            found[name] = [as_numbers(name, *pair) for pair in zip(value, n_axes, strict=True)]
    coefs = found.get("coefs", [found["filters"]] if "filters" in found else [])
    intercepts = found.get("intercepts", [found["biases"]] if "biases" in found else [])
    try:
        layer_outputs(
            found["X"] if "X" in found else found["image"][None], coefs, intercepts, "relu"
        )
        fits = all(len(b) == w.shape[-1] for w, b in zip(coefs, intercepts, strict=True))
    except ValueError:
        fits = False
    if not fits or any(w.ndim == 4 and w.shape[0] != w.shape[1] for w in coefs):
        raise ValueError("The shapes of the inputs, weights and biases do not fit together.")
    if "y" in found:
        n_classes = max(len(intercepts[-1]), 2)
        if len(found["y"]) != len(found["X"]) or not np.isin(found["y"], range(n_classes)).all():
            raise ValueError(f"y must have a label from 0 to {n_classes - 1} for each row of X.")
        found["y"] = found["y"].astype(np.int64)
    return found


def simpler(case: Case) -> Iterator[Case]:
    """Yield the case with fewer rows, pixels, channels or units, or with rounder values."""
    for name, axis in ("X", 0), ("image", 0), ("image", 1):
        length = case[name].shape[axis] if name in case else 0
        runs = (slice(i, i + size) for size in (2, 1) for i in range(length * (length > size)))
        for kept in (np.delete(np.arange(length), run) for run in runs):
            rows = {"y": case["y"][kept]} if "y" in case else {}
            yield {**case, name: case[name].take(kept, axis), **rows}
    if "image" in case and case["image"].shape[2] > 1:
        filters = {"filters": case["filters"][:, :, 1:]} if "filters" in case else {}
        yield {**case, "image": case["image"][..., 1:], **filters}
    if len(case.get("biases", ())) > 1:
        yield {**case, "filters": case["filters"][..., 1:], "biases": case["biases"][1:]}
    for number, coef in enumerate(case.get("coefs", [])[:-1]):
        for unit in range(coef.shape[1] if coef.ndim == 2 and coef.shape[1] > 1 else 0):
            coefs, intercepts = list(case["coefs"]), list(case["intercepts"])
            coefs[number], coefs[number + 1] = (
                np.delete(coef, unit, 1),
                np.delete(coefs[number + 1], unit, 0),
            )
            intercepts[number] = np.delete(intercepts[number], unit)
            yield {**case, "coefs": coefs, "intercepts": intercepts}
    for name, value in case.items():
        arrays = value if isinstance(value, list) else [value]
        rounded = [each.round(2) + 0 for each in arrays]
        if not all(map(np.array_equal, arrays, rounded)):
            yield {**case, name: rounded if isinstance(value, list) else rounded[0]}
