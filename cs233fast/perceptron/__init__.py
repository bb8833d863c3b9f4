"""The perceptron, on weights and with a kernel."""

from cs233fast.perceptron._dual import KernelPerceptron
from cs233fast.perceptron._primal import Perceptron

__all__ = ["KernelPerceptron", "Perceptron"]
