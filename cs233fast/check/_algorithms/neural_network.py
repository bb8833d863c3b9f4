"""Networks. A report names the first layer that differs: forward, or for gradients backward.

Training has no one right answer, so a fitted model is held to what its weights imply.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit, log_expit, log_softmax, softmax, xlogy

import cs233fast
import cs233ref
from cs233fast.check._engine import networks
from cs233fast.check._engine.fast_paths import MODERATE, Path, Paths
from cs233fast.check._engine.findings import ROUNDING, Claim, Finding, Findings, worst
from cs233fast.check._engine.fit import PREDICT, Fit, by_class
from cs233fast.check._engine.numerics import COARSE, TIE, Array
from cs233fast.check._engine.results import Malformed, numbers, parts
from cs233fast.check._engine.subject import Case, HardInput, OwnCases, Subject
from cs233fast.check._engine.trial import Trial

_OUTPUTS = Claim("every layer's outputs are the reference's")
_GRADIENTS = Claim("every layer's gradients are the reference's")
_ONLY_LAST = "returning only the last layer"
_SCORES = "scores in place of probabilities"
_ACTIVATIONS = "relu", "tanh", "logistic"  # a function may have any one of them
_VERIFIED_VALUES = 1 << 22  # of the widest layer, at a time


def _verify_network(fit: Fit) -> Findings:
    model, precision = fit.model, 30 * COARSE if fit.single else TIE
    coefs = [numbers(each, "coefs_", *np.shape(each)) for each in model.coefs_]
    intercepts = [numbers(each, "intercepts_", None) for each in model.intercepts_]
    if any(np.asarray(each).dtype == np.float32 for each in model.coefs_):
        precision = 30 * COARSE
    scores, output = _scores(fit, coefs, intercepts, fit.sample), model.out_activation_
    scale = np.abs(scores).max() + 1
    if not hasattr(model, "classes_"):
        values = np.exp(scores) if output == "exp" else scores
        size = values * scale if output == "exp" else scale
        yield PREDICT.close(fit.output("predict", scores.shape[1]), values, size, tight=precision)
    elif len(fit.classes) > 1:
        yield from _judge_classes(fit, scores, precision * scale)
    if model.solver == "lbfgs":
        scores = _scores(fit, coefs, intercepts, np.arange(fit.n_rows))
        yield _judge_loss(fit, scores, sum(np.square(each).sum() for each in coefs), precision)
    else:
        yield from _judge_curves(model)


def _scores(fit: Fit, coefs: list[Array], intercepts: list[Array], rows: Array) -> Array:
    X = fit.X.reshape(fit.n_rows, *getattr(fit.model, "image_shape_", [-1]))
    width = X[0].size * (coefs[0].size if coefs[0].ndim == 4 else 1) + max(map(len, intercepts))
    pieces = np.array_split(rows, min(len(rows) * width // _VERIFIED_VALUES + 1, len(rows)))
    run = partial(networks.layer_outputs, coefs=coefs, intercepts=intercepts)
    try:
        return np.vstack([run(X[some], activation=fit.model.activation)[-1] for some in pieces])
    except ValueError:
        raise Malformed("the shapes of coefs_ and intercepts_ do not fit together") from None


def _judge_classes(fit: Fit, scores: Array, error_bound: float) -> Findings:
    claim = Claim("predict_proba follows from the fitted attributes")
    if fit.y.shape[1] > 1:
        predicted = fit.output("predict", scores.shape[1])
        yield PREDICT.fails_for(np.where(predicted, -scores, scores).max(axis=1) > error_bound)
        choices = [expit(scores)]
    else:
        yield fit.judge_predict(scores, error_bound)
        totals = np.bincount(fit.codes, fit.weights * fit.class_weights(), len(fit.classes))
        masked = np.where(totals > 0, by_class(scores), -np.inf)  # a class of no weight may get 0
        choices = [softmax(each, axis=1) for each in (by_class(scores), masked)]
    found = fit.output("predict_proba", choices[0].shape[1])
    yield claim.within(min(np.abs(found - each).max() for each in choices), error_bound)


def _judge_loss(fit: Fit, scores: Array, squares: float, precision: float) -> Finding:
    model, weights, output = fit.model, fit.weights, fit.model.out_activation_
    if output == "identity":
        terms = np.square(scores - fit.y.astype(float)) / 2 / scores.shape[1]
    elif output == "exp":
        y = fit.y.astype(float)
        terms = xlogy(y, y) - y * scores - y + np.exp(scores)
    elif fit.y.shape[1] > 1:
        terms = -log_expit(np.where(fit.y, scores, -scores))
    else:
        terms = -np.take_along_axis(log_softmax(by_class(scores), axis=1), fit.codes[:, None], 1)
        weights = weights * fit.class_weights()
    if fit.is_scikit_learns and output in ("softmax", "logistic"):  # it clips probabilities
        terms = terms.clip(max=-np.log(np.finfo("f4" if fit.single else "f8").eps))
    loss = (weights @ terms.sum(axis=1) + model.alpha * squares / 2) / weights.sum()
    # Rounding in a score is relative to the score, however small the loss has become.
    scale = loss + (2 * loss) ** 0.5 * np.abs(scores).max()
    claim = Claim("loss_ is the objective on these rows")
    return claim.close(fit.attribute("loss_"), loss, scale, tight=precision)


def _judge_curves(model: Any) -> Findings:
    losses = numbers(model.loss_curve_, "loss_curve_", None)
    yield Claim("loss_ ends loss_curve_").holds(losses[-1:].tolist() == [model.loss_])
    name, curve = "best_loss_", -losses
    if is_held_out := model.best_loss_ is None:
        name, curve = "best_validation_score_", np.array(model.validation_scores_, float)
    best = getattr(model, name) * (1 if is_held_out else -1)
    # After a warm start, that may or may not count the earlier calls.
    is_best = best in curve and best >= curve[-model.n_iter_ :].max()
    yield Claim(f"{name} is the best on its curve").holds(is_best)


def _by_layer(
    claim: Claim, findings: list[Finding], order: Sequence[int], way: str
) -> tuple[int, Finding]:
    """Return how many layers are right before one is wrong, and the finding on them all."""
    for n_right, number in enumerate(order):
        if findings[number].wrong:
            remark = f"going {way}, layer {number + 1} of {len(order)} is the first that differs"
            return n_right, findings[number]._replace(claim=claim, remark=remark)
    return len(order), worst(sorted(findings, key=lambda each: -each.deviation))


def _best_of(attempts: list[tuple[int, Finding, list[str]]]) -> Findings:
    """Take the first reading of the result under which the most layers are right."""
    _, finding, freedoms = max(attempts, key=lambda each: (each[0], each[1].verdict == "agrees"))
    yield finding
    for freedom in () if finding.wrong else freedoms:
        yield Claim(finding.claim).up_to(freedom)


def _activations(trial: Trial) -> dict[str, list[str]]:
    """Return those to try, each with the freedom that it takes."""
    if "activation" in trial.options:
        return {trial.options["activation"]: []}
    return {name: [f"{name} as the activation"] * (name != "relu") for name in _ACTIVATIONS}


def _judge_forward(trial: Trial, X: Array, coefs: Any, intercepts: Any) -> Findings:
    actual, n_layers = trial.actual, len(coefs)
    only_last = not isinstance(actual, Sequence) or (len(actual) > 0 and np.ndim(actual[0]) < 2)
    if not only_last:
        actual = actual[len(actual) == n_layers + 1 :]  # it may list X first
        actual = parts(actual, *(f"layer {number + 1}" for number in range(n_layers)))
    attempts = []
    for name, freedoms in _activations(trial).items():
        expected = cs233ref.cnn_forward(X.tolist(), coefs, intercepts, activation=name)
        scores = networks.layer_outputs(X, coefs, intercepts, name)[-1]
        scale = max(np.abs(each).max() for each in (*expected, scores, 1))
        # Rounding in large scores moves a probability too, but that excuses only so much.
        of_shares = min(1 + scale * (1 if trial.single else 1e-6), 100)
        for last, of_last, more in (expected[-1], of_shares, []), (scores, scale, [_SCORES]):
            if only_last:
                finding = _OUTPUTS.close(
                    numbers(actual, "the result", *scores.shape), last, of_last
                )
                remark = "return a list of each layer's outputs, to learn which differs first"
                finding = finding._replace(remark=remark) if finding.wrong else finding
                attempts.append((int(not finding.wrong), finding, [*freedoms, *more, _ONLY_LAST]))
                continue
            found = [
                _OUTPUTS.close(numbers(a, f"layer {i + 1}", *np.shape(b)), b, scale)
                for i, (a, b) in enumerate(zip(actual[:-1], expected, strict=False))
            ]
            found.append(
                _OUTPUTS.close(numbers(actual[-1], "the last layer", *scores.shape), last, of_last)
            )
            attempts.append(
                (*_by_layer(_OUTPUTS, found, range(n_layers), "forward"), freedoms + more)
            )
    return _best_of(attempts)


def _judge_gradients(trial: Trial, X: Array, y: Array, coefs: Any, intercepts: Any) -> Findings:
    names, actual = [f"layer {number + 1}" for number in range(len(coefs))], []
    weights, biases = (parts(each, *names) for each in parts(trial.actual, "coefs", "intercepts"))
    for name, coef, *found in zip(names, coefs, weights, biases, strict=True):
        by_weight = numbers(found[0], f"the gradient of {name}'s weights", *coef.shape)
        by_bias = numbers(found[1], f"the gradient of {name}'s biases", coef.shape[-1])
        actual.append(np.append(by_weight, by_bias))
    attempts, order = [], range(len(coefs))[::-1]
    for name, freedoms in _activations(trial).items():
        pair = cs233ref.cnn_gradients(X.tolist(), y.tolist(), coefs, intercepts, activation=name)
        expected = [np.append(*each) for each in zip(*pair, strict=True)]
        scale = max(1, *(np.abs(each).max() for each in expected))
        for divisor, more in (1, []), (len(X), ["a sum over the rows in place of a mean"]):
            pairs = zip(actual, expected, strict=True)
            found = [_GRADIENTS.close(a / divisor, b, scale) for a, b in pairs]
            attempts.append((*_by_layer(_GRADIENTS, found, order, "backward"), freedoms + more))
    return _best_of(attempts)


def _judge_convolution(trial: Trial, image: Array, filters: Array, biases: Array) -> Findings:
    claim = "the result is the reference's"
    scale = np.abs(trial.expected).max() + np.abs(biases).max()
    flipped = trial.call_reference(filters=filters[::-1, ::-1])
    retried = Claim(claim).close(
        numbers(trial.actual, "the result", *np.shape(flipped)), flipped, scale
    )
    yield trial.close(claim, scale).or_up_to("flipping the filters", retried)


def _pools_an_odd_side(_: Trial, X: Array, coefs: list[Array], **__: Any) -> bool:
    step = 2 ** sum(coef.ndim == 4 for coef in coefs)
    return bool(X.shape[1] % step or X.shape[2] % step)


def _draw_convolution(rng: Generator, X: Array) -> Case:
    image = networks.draw_images(rng, X, 1)[0]
    filters = networks.draw_filters(rng, networks.draw_size(rng), image.shape[2])
    return {"image": image, "filters": filters, "biases": rng.normal(size=filters.shape[-1])}


def _model(X: Array, coefs: list[Array], intercepts: list[Array], activation: str) -> Any:
    """Return a network that will take one plain step of length 1 from these weights."""
    channels = [coef.shape[-1] for coef in coefs if coef.ndim == 4]
    model: Any = (
        cs233fast.CNNClassifier(channels, len(coefs[0])) if channels else cs233fast.MLPClassifier()
    )
    hidden = [len(each) for each in intercepts[len(channels) : -1]]
    model.set_params(hidden_layer_sizes=hidden, activation=activation, alpha=0, batch_size=len(X))
    model.set_params(solver="sgd", momentum=0, learning_rate_init=1.0)
    model.coefs_, model.intercepts_ = coefs, intercepts
    return model


def gradients(X: Array, y: Array, coefs: Any, intercepts: Any, activation: str = "relu") -> Any:
    model = _model(X, coefs, intercepts, activation)
    model.partial_fit(X, y, classes=np.arange(len(intercepts[-1])))
    pairs = (coefs, model.coefs_), (intercepts, model.intercepts_)
    return [[a - b for a, b in zip(*pair, strict=True)] for pair in pairs]


def forward(X: Array, coefs: Any, intercepts: Any, activation: str = "relu") -> Any:
    model = _model(X, coefs, intercepts, activation)
    model.partial_fit(X, np.zeros(len(X), int), classes=np.arange(len(intercepts[-1])))
    model.coefs_, model.intercepts_ = coefs, intercepts
    return model.predict_proba(X)


def fast_paths() -> Paths:
    path = partial(Path, kinds=MODERATE, allowed=(ROUNDING, _ONLY_LAST), n_cases=10)
    for name in (*_ACTIVATIONS, "identity"):
        options = {"activation": name}
        yield path("mlp_forward", name, forward, rows=(1, 20), columns=(1, 60), options=options)
        yield path("mlp_gradients", name, gradients, rows=(1, 20), columns=(1, 60), options=options)
    yield path("cnn_forward", "", forward)
    yield path("cnn_gradients", "", gradients)


def _cases(draw: Any, has_filters: bool = True) -> OwnCases:
    return OwnCases(draw, partial(networks.read, has_filters=has_filters), networks.simpler)


def _network_cases(has_filters: bool, has_labels: bool) -> OwnCases:
    draw = partial(networks.draw_network, has_filters=has_filters, has_labels=has_labels)
    return _cases(draw, has_filters)


_odd_sides = partial(
    HardInput,
    "an odd side",
    "The last row or column then has pooling windows of its own, where a reshape fails and "
    "PyTorch by default drops it.",
)
_ODD = _odd_sides(_pools_an_odd_side)
SUBJECTS = [
    Subject("mlp_forward", _judge_forward, own_cases=_network_cases(False, False)),
    Subject("mlp_gradients", _judge_gradients, own_cases=_network_cases(False, True)),
    Subject("cnn_forward", _judge_forward, own_cases=_network_cases(True, False), hard_input=_ODD),
    Subject(
        "cnn_gradients", _judge_gradients, own_cases=_network_cases(True, True), hard_input=_ODD
    ),
    Subject("convolve", _judge_convolution, own_cases=_cases(_draw_convolution)),
    Subject(
        "max_pool",
        own_cases=_cases(lambda rng, X: {"image": networks.draw_images(rng, X, 1)[0]}),
        hard_input=_odd_sides(lambda _, image: image.shape[0] % 2 or image.shape[1] % 2),
    ),
]
DEFINITIONS = dict.fromkeys(("MLPClassifier", "MLPRegressor", "CNNClassifier"), _verify_network)
