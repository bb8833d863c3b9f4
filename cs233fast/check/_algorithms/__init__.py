"""One module for each algorithm, named as in the reference. The registry finds them all.

Each has `SUBJECTS`, for `compare`, and `fast_paths()`, for the command. One with models also has
`DEFINITIONS`, for `verify`, by class name. Only the fast paths may use our own estimators.
"""
