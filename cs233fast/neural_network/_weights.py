"""A network's weights, as one list: each layer's coefficients, and then each layer's biases."""

import math
from typing import Any

import numpy as np

from cs233fast._core.data.arrays import Array
from cs233fast._kernels.neural_network.layout import Architecture
from cs233fast._validation.matrix import working_dtype
from cs233fast._validation.reading import as_numbers


def first_weights(architecture: Architecture, random: np.random.RandomState) -> list[Array]:
    """Glorot and Bengio's ranges, drawn in scikit-learn's order."""
    matrices, vectors = [], []
    for shape in architecture.shapes:
        factor = 2 if architecture.activation == "logistic" and len(shape) == 2 else 6
        bound = math.sqrt(factor / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
        matrices.append(random.uniform(-bound, bound, shape))
        vectors.append(random.uniform(-bound, bound, shape[-1]))
    return matrices + vectors


def checked_weights(model: Any, architecture: Architecture) -> list[Array]:
    """A user may have changed them, and the kernels trust their shapes."""
    given = *model.coefs_, *getattr(model, "intercepts_", ())
    arrays = [as_numbers(each, "coefs_") for each in given]
    wanted = architecture.all_shapes()
    if (found := [each.shape for each in arrays]) != wanted:
        raise ValueError(
            f"coefs_ and intercepts_ have the shapes {found}, but these parameters and data need "
            f"{wanted}. To change a network's shape, fit it without warm_start."
        )
    return [each.astype(working_dtype(each.dtype, False), copy=False) for each in arrays]
