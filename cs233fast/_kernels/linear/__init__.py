"""The design matrix of a linear model, and its scores."""
