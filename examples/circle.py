"""The kernel trick: no line cuts a disc out of a ring, but a plane among the squares does."""

import numpy as np
from sklearn.datasets import make_circles

from cs233fast import KernelPerceptron, Perceptron, geometry, polynomial_features

X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
squares = polynomial_features(X, 2)  # x1², √2·x1·x2, x2²
print("Separable as given:", geometry.separate(X, y).separable)
print("Separable among the squares:", geometry.separate(squares, y).separable)

# The kernel (x·z)² is the dot product of those features, so the two make the same updates.
explicit = Perceptron(shuffle=False).fit(squares, y)
implicit = KernelPerceptron("poly", degree=2, gamma=1, shuffle=False).fit(X, y)
print(f"Mistakes: {explicit.n_mistakes_[0]} on the map, {implicit.n_mistakes_[0]} with the kernel")
same = np.allclose(explicit.decision_function(squares), implicit.decision_function(X))
print("The same scores:", same)
