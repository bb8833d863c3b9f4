"""The convolutional network."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import scipy.sparse

from cs233fast._base import Classifier, Estimator, estimator_class
from cs233fast._core.data.tables import Streamed, Table
from cs233fast._kernels.neural_network.layout import Architecture
from cs233fast._kernels.neural_network.training import Settings
from cs233fast._validation.images import as_images, as_rows, check_image_shape, full_shape
from cs233fast._validation.parameters import check_integer
from cs233fast.exceptions import InvalidError
from cs233fast.neural_network._base import Network
from cs233fast.neural_network._classifier import ClassOutputs
from cs233fast.neural_network._parameters import TrainingParameters, check_sizes

_LARGEST_KERNEL = 255


@estimator_class
class CNNClassifier(ClassOutputs, Network, TrainingParameters, Classifier, Estimator):
    """A small convolutional network: convolutions, then a multi-layer perceptron.

    Each convolution keeps the image's size by padding it with zeros. ReLU and 2 x 2 max pooling
    follow, so each side is halved, rounding up. X has the shape (n, height, width) or (n, height,
    width, channels), or is flat rows with an `image_shape`. Values are used as given. float32 and
    integers of one or two bytes train in float32.

    Parameters
    ----------
    channels : int or sequence of int, default=(32, 64)
        The number of filters in each convolution.
    kernel_size : int, default=3
        The side of every filter. An even one reaches one pixel further down and to the right.
    hidden_layer_sizes : int or sequence of int, default=(128,)
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        Of the dense layers.
    image_shape : (height, width) or (height, width, channels), default=None
        How to read flat rows, as `numpy.reshape` would. One entry may be -1.
    dropout : float, default=0.0
        Applies to the inputs of every dense layer.
    solver, alpha, batch_size, learning_rate, learning_rate_init, power_t, max_iter, shuffle
    random_state, tol, n_iter_no_change, verbose, warm_start, momentum, nesterovs_momentum
    early_stopping, validation_fraction, beta_1, beta_2, epsilon, max_fun, class_weight, n_jobs
        As in `MLPClassifier`.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Filters have the shape (kernel_size, kernel_size, channels in, channels out), and are not
        flipped. The first dense layer reads its image by row, then column, then channel.
    image_shape_ : (height, width, channels)
    n_features_in_ : int
        The product of those.
    loss_, best_loss_, loss_curve_, validation_scores_, best_validation_score_, n_iter_, t_
    n_layers_, n_outputs_, out_activation_, classes_, feature_names_in_
        As in `MLPClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from cs233fast import CNNClassifier
    >>> digits = load_digits()
    >>> images, y = digits.images / 16, digits.target
    >>> model = CNNClassifier((8, 16), batch_size=32, early_stopping=True, random_state=0)
    >>> model.fit(images[::2], y[::2]).score(images[1::2], y[1::2]) > 0.9
    True
    """

    channels: int | Sequence[int] = (32, 64)
    kernel_size: int = 3
    hidden_layer_sizes: Any = (128,)
    activation: str = "relu"
    _: KW_ONLY
    image_shape: Sequence[int] | None = None
    class_weight: Mapping[Any, float] | str | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _settings(self) -> Settings:
        if not check_sizes("channels", self.channels):
            raise InvalidError("channels must not be empty. For no convolution, use MLPClassifier.")
        check_integer("kernel_size", self.kernel_size, 1, _LARGEST_KERNEL)
        check_image_shape(self.image_shape)
        return super()._settings()

    def _read_rows(self, X: Any, n_threads: int, is_known: bool) -> Table:
        X, shape = as_images(X)
        if is_known:
            if shape and shape != self.image_shape_:
                raise ValueError(
                    f"X has images of shape {shape}, but CNNClassifier was fitted on "
                    f"{self.image_shape_}: height, width and channels."
                )
            reader = self
            if shape and hasattr(self, "feature_names_in_"):  # images need no names
                (reader := self._copy_with())._forget("feature_names_in_")
            return Network._read_rows(reader, X, n_threads, True)
        table = super()._read_rows(X, n_threads, False)
        self.image_shape_: tuple[int, ...] = full_shape(self.image_shape, shape, table.shape)
        return table

    def _table(self, X: Any, n_threads: int, **options: Any) -> Table:
        if isinstance(X, np.ndarray) and X.ndim > 2:
            X = as_rows(X, n_threads)
        table = X if isinstance(X, Table) else self._as_streamed(X, n_threads, True, **options)
        return Streamed(table.stored(), table.dtype) if scipy.sparse.issparse(X) else table

    def _architecture(self) -> Architecture:
        filters, n_inputs = self._filters(
            check_sizes("channels", self.channels), int(self.kernel_size)
        )
        return Architecture(
            (*filters, *self._dense_shapes(n_inputs)), self.activation, self.image_shape_
        )

    def _fitted_architecture(self) -> Architecture:
        shapes = [np.shape(each) for each in self.coefs_]
        channels = [shape[-1] for shape in shapes if len(shape) == 4]
        filters, n_inputs = self._filters(channels, shapes[0][0])
        dense = self._fitted_shapes(n_inputs, len(filters))
        return Architecture((*filters, *dense), self.activation, self.image_shape_)

    def _filters(self, channels: list[int], size: int) -> tuple[list[tuple[int, ...]], int]:
        """Return the shapes of the filters, and the number of values that the last leaves."""
        shape = np.asarray(self.image_shape_)  # the kernels trust it, and a user may have set it
        is_sound = shape.shape == (3,) and shape.dtype.kind == "i" and shape.min() > 0
        if not is_sound or shape.prod() != self.n_features_in_:
            raise ValueError("image_shape_ must be three sides whose product is n_features_in_.")
        counts = [self.image_shape_[2], *channels]
        shapes: list[tuple[int, ...]] = [
            (size, size, *counts[i : i + 2]) for i in range(len(channels))
        ]
        sides = (-(-side // 2 ** len(channels)) for side in self.image_shape_[:2])
        return shapes, math.prod(sides) * counts[-1]
