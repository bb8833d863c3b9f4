"""Kernel functions, and blocks of their Gram matrices."""
