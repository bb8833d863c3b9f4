"""The rows of networks: fit and predict, with ReLU and Adam at 1e-3, for a fixed number of epochs.

y goes on past the training rows, with the queries' labels. Before PyTorch is timed, its gradients
are compared with ours on the row's own network.
"""

import itertools
import math
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benchmarks.race import datasets
from benchmarks.race.datasets import Split
from benchmarks.race.row import OURS, Contender, Row

_PREDICTED_ROWS = 500  # at a time, so that PyTorch's activations stay in the cache


class Network(NamedTuple):
    hidden: tuple[int, ...]
    n_epochs: int
    batch_size: int
    channels: tuple[int, ...] = ()
    kernel_size: int = 0


def _standardised_letter() -> Split:
    X, y, queries = datasets.labelled_letter()
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    return Split((X - mean) / deviation, y, (queries - mean) / deviation)


def _images() -> Split:
    X, y, queries = datasets.labelled_fashion()
    side = math.isqrt(X.shape[1])
    return Split(X.reshape(-1, side, side), y, queries.reshape(-1, side, side))


def _estimator(module: str, network: Network) -> Any:
    warnings.simplefilter("ignore")  # a few epochs do not converge
    settings = {"max_iter": network.n_epochs, "batch_size": network.batch_size, "random_state": 0}
    settings["n_iter_no_change"] = network.n_epochs
    if network.channels:
        shape = network.channels, network.kernel_size, network.hidden
        return import_module(module).CNNClassifier(*shape, **settings)
    return import_module(module).MLPClassifier(network.hidden, **settings)


def _fit_and_predict(module: str, network: Network, data: Split) -> Callable[[], Any]:
    model = _estimator(module, network)
    return lambda: model.fit(data.X, data.y[: len(data.X)]).predict(data.queries)


def _torch_module(network: Network, data: Split) -> Any:
    import torch
    from torch import nn

    layers, n_inputs = list[Any](), data.X.shape[1]
    for n_in, n_out in itertools.pairwise((1, *network.channels)):
        layers.append(nn.Conv2d(n_in, n_out, network.kernel_size, padding=network.kernel_size // 2))
        layers += [nn.MaxPool2d(2, ceil_mode=True), nn.ReLU(inplace=True)]  # the faster order
        n_inputs = (n_inputs + 1) // 2
    if network.channels:
        layers.append(nn.Flatten())
        n_inputs = n_inputs**2 * network.channels[-1]
    for n_in, n_out in itertools.pairwise((n_inputs, *network.hidden, int(data.y.max()) + 1)):
        layers += [nn.Linear(n_in, n_out), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1]).to(memory_format=torch.channels_last)


def _tensor(X: Any) -> Any:
    import torch

    return (
        torch.from_numpy(X) if X.ndim == 2 else torch.from_numpy(X[..., None]).permute(0, 3, 1, 2)
    )


def _in_pytorch(network: Network, n_threads: int | None, data: Split) -> Callable[[], Any]:
    import torch

    check_gradients(network, data)
    torch.set_num_threads(n_threads or torch.get_num_threads())
    torch.set_flush_denormal(True)

    def call() -> Any:
        torch.manual_seed(0)
        X, y = _tensor(data.X).float(), torch.from_numpy(data.y[: len(data.X)])
        module = _torch_module(network, data)
        optimiser = torch.optim.Adam(module.parameters(), 1e-3, fused=True)
        for _ in range(network.n_epochs):
            for batch in torch.randperm(len(X)).split(network.batch_size):
                optimiser.zero_grad()
                scores = module(X.index_select(0, batch))
                torch.nn.functional.cross_entropy(scores, y[batch]).backward()
                optimiser.step()
        with torch.inference_mode():
            queries = _tensor(data.queries).float().split(_PREDICTED_ROWS)
            return torch.cat([module(some).argmax(dim=1) for some in queries]).numpy()

    return call


def check_gradients(network: Network, data: Split) -> None:
    """Take one plain step of length 1 from PyTorch's weights, in float64: that is the gradient."""
    import torch

    # Noise keeps equal pixels from tying in a window, where rounding would pick the winner.
    X, y = data.X[: network.batch_size], data.y[: min(network.batch_size, len(data.X))]
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    module = _torch_module(network, data).double()
    torch.nn.functional.cross_entropy(module(_tensor(X)), torch.from_numpy(y)).backward()

    def as_ours(tensors: list[Any]) -> list[Any]:
        arrays = [each.detach().numpy() for each in tensors]
        coefs = [each.transpose(2, 3, 1, 0) if each.ndim == 4 else each.T for each in arrays[::2]]
        if n_filters := len(network.channels):  # it flattens channel by channel
            by_channel = coefs[n_filters].reshape(
                network.channels[-1], -1, coefs[n_filters].shape[1]
            )
            coefs[n_filters] = by_channel.swapaxes(0, 1).reshape(coefs[n_filters].shape)
        return coefs + arrays[1::2]

    start = as_ours(list(module.parameters()))
    model = _estimator("cs233fast", network)
    model.set_params(solver="sgd", momentum=0, alpha=0, learning_rate_init=1.0)
    model.coefs_, model.intercepts_ = start[: len(start) // 2], start[len(start) // 2 :]
    model.partial_fit(X, y, classes=np.arange(data.y.max() + 1))
    expected = as_ours([each.grad for each in module.parameters()])
    for before, after, gradient in zip(
        start, model.coefs_ + model.intercepts_, expected, strict=True
    ):
        np.testing.assert_allclose(before - after, gradient, rtol=0, atol=1e-12)


def _error(data: Split, predicted: Any) -> float:
    return float((predicted != data.y[len(data.X) :]).mean())


def _row(name: str, load: Callable[[], Split], network: Network, *ratios: float) -> Row:
    contenders: dict[str, Contender] = {
        OURS: partial(_fit_and_predict, "cs233fast", network),
        "PyTorch": partial(_in_pytorch, network, None),
    }
    if not network.channels:
        contenders["PyTorch one thread"] = partial(_in_pytorch, network, 1)
        contenders["scikit-learn"] = partial(_fit_and_predict, "sklearn.neural_network", network)
    return Row(name, load, contenders, _error, ratios[0], ratios[1], 0.01)


ROWS = [
    _row("mlp-fashion", datasets.labelled_fashion, Network((100,), 5, 200), 2.5, 5),
    _row("mlp-deep", datasets.labelled_fashion, Network((512, 256), 3, 128), 1.3, 2),
    _row("mlp-letter", _standardised_letter, Network((64, 64), 20, 32), 6, 15),
    _row("cnn-lenet", _images, Network((120, 84), 2, 128, (6, 16), 5), 3, 9),
    _row("cnn-wide", _images, Network((128,), 1, 128, (32, 64), 3), 1.5, 3),
]
