"""Multi-layer perceptrons and small convolutional networks."""

from cs233fast.neural_network._cnn import CNNClassifier
from cs233fast.neural_network._mlp import MLPClassifier, MLPRegressor

__all__ = ["CNNClassifier", "MLPClassifier", "MLPRegressor"]

for _kind in (CNNClassifier, MLPClassifier, MLPRegressor):
    _kind.__module__ = __name__  # saved models name it
