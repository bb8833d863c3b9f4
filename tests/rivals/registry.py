from functools import partial

CORRECT, PLANTED, TEXTBOOK = {}, {}, {}  # by "reference function: description"


def correct(name, description, function, freedom=None, **settings):
    """`freedom` is a phrase that the report must use."""
    CORRECT[f"{name}: {description}"] = name, partial(function, **settings), freedom


def planted(name, description, function, **settings):
    PLANTED[f"{name}: {description}"] = name, partial(function, **settings)


def textbook(name, description, function, **settings):
    """A student's version with no mistake, however naive its arithmetic or its stopping rule."""
    TEXTBOOK[f"{name}: {description}"] = name, partial(function, **settings)
