"""Ordinary rows, and rows that are far from them."""

import numpy as np

PLACEHOLDER = float(np.float32(3.4e38))


def near_rows(n_classes=2, n_rows=120, n_columns=4, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    scores = X @ rng.normal(size=(n_columns, n_classes)) / n_columns**0.5
    return X, (scores + noise * rng.gumbel(size=scores.shape)).argmax(axis=1)


def far_rows(kind, size, n_columns=4):
    rows = np.random.default_rng(1).uniform(-1, 1, (3, n_columns))
    return {
        "cell": np.c_[size, rows[:1, 1:]],
        "row": np.full((1, n_columns), size),
        "rows": rows * size,
        "levels": rows * size ** np.array([[1], [0.8], [0.6]]),
        "cells": np.where(np.eye(3, n_columns), size * np.sign(rows), rows),
    }[kind]
