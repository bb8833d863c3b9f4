"""What a network's first layer looks for, and which classes a model confuses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.utils.multiclass import unique_labels

from cs233fast._core.data.arrays import Array
from cs233fast._validation.images import full_shape
from cs233fast._validation.parameters import check_integer
from cs233fast.plot._models import fitted_with
from cs233fast.plot._style import escape, new_axes

_GAPS = "#bbbbbb"
_MOST_COUNTED, _MOST_NAMED = 26, 50  # classes


def filters(
    model: Any, *, image_shape: Sequence[int] | None = None, most: int = 64, ax: Axes | None = None
) -> Axes:
    """Draw the first layer's weights, as a small image for each of the first `most` units.

    Red is positive and blue negative, and each image has its own scale. Three channels are drawn
    as colours instead, around grey for zero. Other numbers of them stand side by side.

    Parameters
    ----------
    model : fitted CNNClassifier, or an MLP of ours or scikit-learn's
    image_shape : (height, width) or (height, width, channels), default=None
        How an MLP's inputs lie. Without it they form a square if they can, and otherwise a line.
    most : int, default=64
    ax : Axes, default=None
    """
    weights = np.asarray(fitted_with(model, "coefs_", "network").coefs_[0], np.float64)
    n_units, shape = weights.shape[-1], weights.shape[:-1]
    if weights.ndim == 2:
        side = math.isqrt(shape[0])
        guess = (side, side) if side * side == shape[0] else (1, -1)
        shape = full_shape(guess if image_shape is None else image_shape, (), weights.T.shape)
    images = np.moveaxis(weights, -1, 0)[: check_integer("most", most, 1)].reshape(-1, *shape)
    peaks = np.abs(images).max(axis=(1, 2, 3), keepdims=True)
    shades = 0.5 + images / np.where(peaks > 0, 2 * peaks, 1)
    if shape[2] != 3:
        lines = shades.swapaxes(2, 3).reshape(len(images), shape[0], -1)
        shades = colormaps["RdBu_r"](lines)[..., :3]
    ax = new_axes() if ax is None else ax
    ax.imshow(_mosaic(shades), interpolation="nearest", aspect="equal" if shape[0] > 1 else "auto")
    shown = f"{len(images)} of " * (len(images) < n_units)
    ax.set_title(
        f"The first layer: {shown}{n_units:,} {'filters' if weights.ndim == 4 else 'units'}"
    )
    ax.set_axis_off()
    return ax


def _mosaic(images: Array) -> Array:
    """Lay out RGB images line by line, with gaps, in about a square."""
    count, height, width, _ = images.shape
    n_columns = 1 if height == 1 else min(math.ceil(math.sqrt(count * height / width)), count)
    n_lines = -(-count // n_columns)
    canvas = np.full((n_lines * (height + 1) + 1, n_columns * (width + 1) + 1, 3), to_rgb(_GAPS))
    for number, image in enumerate(images):
        top, left = number // n_columns * (height + 1) + 1, number % n_columns * (width + 1) + 1
        canvas[top : top + height, left : left + width] = image
    return canvas


def confusion_matrix(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    class_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Count the rows of each true class that any library's classifier gives to each class.

    The shade is the share of the true class, so a rare class shows as well as a common one.
    `class_names` stand for the sorted labels: the model's `classes_`, and any others in y.
    """
    predicted, truth = np.asarray(model.predict(X)), np.asarray(y)
    if predicted.ndim > 1 and predicted.shape[1] > 1:
        raise ValueError("A confusion matrix needs one label for each row.")
    labels = unique_labels(truth, predicted, getattr(model, "classes_", predicted))
    names = [*map(escape, labels if class_names is None else class_names)]
    if len(names) != len(labels):
        raise ValueError(f"class_names must have {len(labels)} entries, got {len(names)}.")
    counts = metrics.confusion_matrix(truth, predicted, labels=labels)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = new_axes() if ax is None else ax
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    size = min(130 / len(names) / max(len(str(counts.max())) / 2, 1), 10)
    for i, j in np.argwhere(counts) if len(names) <= _MOST_COUNTED else ():
        colour = "white" if shares[i, j] > 0.6 else "black"
        ax.text(j, i, str(counts[i, j]), ha="center", va="center", color=colour, size=size)
    ticks = range(0, len(names), -(-len(names) // _MOST_NAMED))
    style: dict[str, Any] = {"size": min(220 / len(ticks), 10)}
    ax.set_yticks(ticks, names[:: ticks.step], **style)
    if max(map(len, names)) > 2:
        style.update(rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xticks(ticks, names[:: ticks.step], **style)
    title = f"Accuracy {counts.trace() / counts.sum():.4f}"
    ax.set(xlabel="Predicted class", ylabel="True class", title=title)
    return ax
