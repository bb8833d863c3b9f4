from functools import partial

CORRECT, FRAGILE, CONVERGING, PLANTED = {}, {}, {}, {}  # by "reference function: description"


def correct(name, description, function, freedom=None, **settings):
    """`freedom` is a phrase that the report must use."""
    CORRECT[f"{name}: {description}"] = name, partial(function, **settings), freedom


def fragile(name, description, function, hard_input, **settings):
    """It is right on ordinary inputs. The report must name `hard_input`."""
    FRAGILE[f"{name}: {description}"] = name, partial(function, **settings), hard_input


def converging(name, description, function, **settings):
    """It is a sound iteration that stops short. The report must say so."""
    CONVERGING[f"{name}: {description}"] = name, partial(function, **settings)


def planted(name, description, function, **settings):
    PLANTED[f"{name}: {description}"] = name, partial(function, **settings)
