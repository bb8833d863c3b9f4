"""Forward passes, backpropagation, convolution and pooling."""

import numpy as np
from scipy.signal import convolve2d, correlate2d
from scipy.special import expit, softmax

from rivals.registry import correct, fragile, planted

FUNCTIONS = {"relu": lambda z: np.maximum(z, 0), "logistic": expit, "identity": lambda z: z}
SLOPES = {"relu": lambda a: a > 0, "logistic": lambda a: a * (1 - a), "identity": lambda a: 1}


def convolve(image, filters, biases, method=correlate2d, boundary="fill"):
    margin = len(filters) // 2
    padded = np.pad(
        image, [(margin, margin)] * 2 + [(0, 0)], "constant" if boundary == "fill" else boundary
    )
    planes = [
        sum(method(padded[..., c], filters[..., c, k], "valid") for c in range(image.shape[2]))
        for k in range(len(biases))
    ]
    return np.stack(planes, axis=-1) + biases


correct("convolve", "by SciPy", convolve)
correct("convolve", "a true convolution", convolve, "flipping", method=convolve2d)
planted("convolve", "edges repeat", convolve, boundary="edge")


def pool(image, reduce=np.max):
    height, width, _ = image.shape
    corners = [[(i, j) for j in range(0, width, 2)] for i in range(0, height, 2)]
    return np.array(
        [[reduce(image[i : i + 2, j : j + 2], (0, 1)) for i, j in row] for row in corners]
    )


def pool_by_reshaping(image):
    return image.reshape(len(image) // 2, 2, -1, 2, image.shape[2]).max(axis=(1, 3))


correct("max_pool", "in loops", pool)
fragile("max_pool", "by reshaping", pool_by_reshaping, "an odd side")
planted("max_pool", "the mean", pool, reduce=np.mean)


def forward(
    X, coefs, intercepts, activation="relu", axis=1, order="C", pick=slice(1, None), **options
):
    outputs = [X]
    for coef, biases in zip(coefs, intercepts, strict=True):
        if coef.ndim == 4:
            images = [pool(convolve(image, coef, biases, **options)) for image in outputs[-1]]
            outputs.append(np.maximum(images, 0))
        else:
            scores = np.array([row.ravel(order) for row in outputs[-1]]) @ coef + biases
            outputs.append(FUNCTIONS[activation](scores))
    outputs[-1] = scores if axis is None else softmax(scores, axis=axis)
    return outputs[pick]


correct("mlp_forward", "with matrices", forward)
correct("mlp_forward", "listing X too", forward, pick=slice(None))
correct("mlp_forward", "sigmoids", forward, "logistic as the activation", activation="logistic")
correct("mlp_forward", "only the scores", forward, "scores in place", axis=None, pick=-1)
planted("mlp_forward", "no activation", forward, activation="identity")
planted("mlp_forward", "softmax down the columns", forward, axis=0)
correct("cnn_forward", "by SciPy", forward)
planted("cnn_forward", "flattened in another order", forward, order="F")


def pooling_back(image, deltas, first_only):
    spread = np.zeros(image.shape)
    for (i, j, c), delta in np.ndenumerate(deltas):
        window = image[2 * i : 2 * i + 2, 2 * j : 2 * j + 2, c]
        wins = window == window.max()
        if first_only:
            wins &= wins.cumsum().reshape(wins.shape) == 1
        spread[2 * i : 2 * i + 2, 2 * j : 2 * j + 2, c] = wins * delta
    return spread


def gradients(
    X, y, coefs, intercepts, activation="relu", slope=None, mean=True, flip=-1, first_only=True
):
    outputs = forward(X, coefs, intercepts, activation, pick=slice(None))
    deltas = (outputs[-1] - np.eye(len(intercepts[-1]))[y]) / (len(X) if mean else 1)
    by_coef, by_bias = [], []
    for inputs, coef, biases in reversed(list(zip(outputs, coefs, intercepts, strict=False))):
        if coef.ndim == 4:
            images = [convolve(image, coef, biases) for image in inputs]
            deltas = np.array(
                [pooling_back(*pair, first_only) for pair in zip(images, deltas, strict=True)]
            )
            padded = np.pad(inputs, [(0, 0)] + [(len(coef) // 2,) * 2] * 2 + [(0, 0)])
            patches = np.lib.stride_tricks.sliding_window_view(padded, coef.shape[:2], axis=(1, 2))
            by_coef.append(np.einsum("nhwcij,nhwk->ijck", patches, deltas))
            back = coef[::flip, ::flip].swapaxes(2, 3)
            earlier = np.array([convolve(each, back, np.zeros(coef.shape[2])) for each in deltas])
        else:
            by_coef.append(inputs.reshape(len(X), -1).T @ deltas)
            earlier = (deltas @ coef.T).reshape(inputs.shape)
        by_bias.append(deltas.reshape(-1, len(biases)).sum(axis=0))
        deltas = earlier * SLOPES["relu" if inputs.ndim == 4 else slope or activation](inputs)
    return by_coef[::-1], by_bias[::-1]


correct("mlp_gradients", "with matrices", gradients)
correct("mlp_gradients", "summed", gradients, "a sum over the rows", mean=False)
correct("mlp_gradients", "sigmoids", gradients, "logistic as the activation", activation="logistic")
planted("mlp_gradients", "no derivative", gradients, slope="identity")
planted(
    "mlp_gradients", "another function's derivative", gradients, activation="logistic", slope="relu"
)
correct("cnn_gradients", "by SciPy", gradients)
fragile("cnn_gradients", "to every largest value", gradients, "identical rows", first_only=False)
planted("cnn_gradients", "not flipped on the way back", gradients, flip=1)
