"""The perceptron, on weights and in dual form."""
