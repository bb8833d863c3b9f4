"""Discrete AdaBoost."""
