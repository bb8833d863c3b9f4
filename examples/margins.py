"""A narrower margin allows the perceptron more mistakes; and what lines can shatter."""

import numpy as np

from cs233fast import Perceptron, geometry

points = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
side = np.asarray(geometry.signed_distance(points, [3, 4], -1))
print("Margin  Mistakes  Novikoff's bound")
for gap in (0.3, 0.1, 0.03, 0.01):
    X, y = points[abs(side) > gap], side[abs(side) > gap] > 0
    mistakes = Perceptron(shuffle=False).fit(X, y).n_mistakes_[0]
    print(f"{geometry.separate(X, y).margin:6.3f}{mistakes:10}{geometry.mistake_bound(X, y):18.0f}")

# The VC dimension of lines is 3: some three points take every labelling, and no four do.
triangle, square = [[0, 0], [1, 0], [0, 1]], [[0, 0], [1, 0], [0, 1], [1, 1]]
print("\nLines shatter a triangle:", geometry.shatters(triangle))
print("Lines shatter a square:", geometry.shatters(square))
split = geometry.radon_partition(square)
print(f"No line parts corners {split.first} from {split.second}: both hulls hold {split.point}.")
