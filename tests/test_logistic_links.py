"""The sigmoid and softmax kernels, at extreme scores."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cs233fast._core.data.arrays import frozen
from cs233fast._kernels.logistic.links import sigmoid, softmax


def test_sigmoid_losses_keep_their_digits_over_the_whole_range():
    margins = np.r_[-np.geomspace(1e-9, 690, 250), 0, np.geomspace(1e-9, 690, 250)]
    scores = margins[:, None].copy()
    probabilities, curvatures = np.empty((2, 501, 1))
    losses = np.empty(501)
    sigmoid(
        scores,
        frozen(np.ones(501, np.int64)),
        frozen(np.ones(501)),
        probabilities,
        curvatures,
        losses,
    )
    assert_allclose(losses, [math.log1p(math.exp(-m)) for m in margins], rtol=2e-15)
    assert_allclose(scores[:, 0], [-1 / (1 + math.exp(m)) for m in margins], rtol=2e-15)


@pytest.mark.parametrize(("link", "n_scores"), [(sigmoid, 1), (softmax, 3)])
def test_a_score_that_is_not_a_number_reaches_the_loss(link, n_scores):
    scores, losses = np.zeros((1, n_scores)), np.empty(1)
    scores[0, -1] = np.nan
    codes, weights = frozen(np.zeros(1, np.int64)), frozen(np.ones(1))
    link(scores, codes, weights, *np.empty((2, 1, n_scores)), losses)
    assert np.isnan(losses[0])
