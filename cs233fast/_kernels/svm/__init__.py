"""Support vector machines. Start at `binary` for SVC, and at `linear` for LinearSVC.

Throughout, `signs` are the labels y = ±1, and `C` has an entry for each row. A row's margin is
y (w·x + b), its slack is 1 - margin, and its Lagrange multiplier is alpha. `beta` is y * alpha.
"Work" is a running time in nanoseconds, estimated from counts so that results are repeatable.
"""
