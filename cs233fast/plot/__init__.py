"""Pictures of data and of fitted models.

Each function draws on `ax`, or on a new figure without one, and returns the axes. The colours are
Okabe and Ito's, which colour-blind readers can tell apart, and classes differ in marker too.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "cs233fast.plot needs matplotlib, which the extra cs233fast[plot] brings. "
        "Install it with: python -m pip install matplotlib",
        name="matplotlib",
    )

from cs233fast.plot._curves import elbow, error_against_k, explained_variance, training_curve
from cs233fast.plot._maps import decision_regions, kmeans_cells, pca_beside_lda, prototypes
from cs233fast.plot._networks import confusion_matrix, filters
from cs233fast.plot._trees import importances, tree

__all__ = [
    "confusion_matrix",
    "decision_regions",
    "elbow",
    "error_against_k",
    "explained_variance",
    "filters",
    "importances",
    "kmeans_cells",
    "pca_beside_lda",
    "prototypes",
    "training_curve",
    "tree",
]
