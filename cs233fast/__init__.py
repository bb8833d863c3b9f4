"""Fast, exact classical machine learning with scikit-learn's interface."""

import threading
from importlib import import_module
from typing import TYPE_CHECKING

from cs233fast._core.compile.pauses import collection_paused, interrupts_held
from cs233fast._registry import PUBLIC

__version__ = "0.1.0"

if TYPE_CHECKING:  # type checkers cannot read the registry
    from cs233fast.accel import accelerate as accelerate
    from cs233fast.adaboost import *
    from cs233fast.condensed import *
    from cs233fast.density import *
    from cs233fast.ensemble import *
    from cs233fast.exceptions import NotSeparableError as NotSeparableError
    from cs233fast.kmeans import *
    from cs233fast.lasso import *
    from cs233fast.lda import *
    from cs233fast.least_squares import *
    from cs233fast.logistic import *
    from cs233fast.neighbors import *
    from cs233fast.neural_network import *
    from cs233fast.pairwise import *
    from cs233fast.pca import *
    from cs233fast.perceptron import *
    from cs233fast.silhouette import *
    from cs233fast.svm import *
    from cs233fast.tree import *
else:
    __all__ = sorted(PUBLIC)

_MODULES = {
    *(path.split(".")[0] for entry in PUBLIC.values() for path in entry[:2] if path),
    *("check", "geometry", "plot"),
}
# scikit-learn's circular imports break if two threads enter them, or Ctrl-C cuts them short.
_importing = threading.RLock()


def __getattr__(name: str) -> object:
    """Load a name's module on first use: Numba and scikit-learn take seconds to import."""
    if name in _MODULES:
        return _load(name)
    if name not in PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(_load(PUBLIC[name].module), name)
    return value


def _load(module: str) -> object:
    with _importing, interrupts_held(), collection_paused():
        return import_module(f"{__name__}.{module}")


def load_ipython_extension(shell: object) -> None:
    """`%load_ext cs233fast` accelerates a notebook."""
    import_module(f"{__name__}.accel").accelerate()


def unload_ipython_extension(shell: object) -> None:
    import_module(f"{__name__}.accel").accelerate().undo()


def __dir__() -> list[str]:
    return [*PUBLIC, "__version__"]
