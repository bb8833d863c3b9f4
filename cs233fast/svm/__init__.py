"""Support vector machines."""

from cs233fast.svm._linear import LinearSVC
from cs233fast.svm._svc import SVC

__all__ = ["SVC", "LinearSVC"]
