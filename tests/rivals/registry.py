from functools import partial

CORRECT, PLANTED = {}, {}  # by "reference function: description"


def correct(name, description, function, freedom=None, **settings):
    """`freedom` is a phrase that the report must use."""
    CORRECT[f"{name}: {description}"] = name, partial(function, **settings), freedom


def planted(name, description, function, **settings):
    PLANTED[f"{name}: {description}"] = name, partial(function, **settings)
