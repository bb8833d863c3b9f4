"""Ours against scikit-learn, over a grid of shapes and conditions."""
