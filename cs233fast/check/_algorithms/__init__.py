"""One module for each algorithm, named as in the reference. The registry finds them all.

Each has `SUBJECTS`, for `compare`, and `fast_paths()`, for the command. It may have `DEFINITIONS`,
for `verify`, by class name; and `HARD_INPUTS`, which explains what its subjects' `hazard` names.
Only the fast paths may use our own estimators.
"""
