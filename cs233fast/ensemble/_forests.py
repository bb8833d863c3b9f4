"""Random forests (Breiman, 2001) and extremely randomised trees (Geurts and others, 2006)."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from cs233fast._base import Classifier, Estimator, Regressor, estimator_class
from cs233fast._base.mixins import Ensemble
from cs233fast.ensemble._bagging import Forest
from cs233fast.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from cs233fast.tree._mixins import ClassPredictions, Trees, ValuePredictions


@estimator_class
class RandomForestClassifier(Forest, Ensemble, ClassPredictions, Trees, Classifier, Estimator):
    """Trees grown on bootstrap samples, whose probabilities are averaged.

    It takes the input of `DecisionTreeClassifier`, and the parameters not listed here are that
    class's. Each tree depends on the seed and its own number alone, not on `n_jobs`.

    Parameters
    ----------
    n_estimators : int, default=100
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        How many columns each node draws.
    bootstrap : bool, default=True
        Whether each tree draws its rows, with replacement, or takes them all.
    max_samples : int or float, default=None
        How many it draws: a count, or a multiple of the total weight. None is one for each row.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it. A callable takes y and the predictions.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        The last balances the classes within each tree's sample.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add more.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        They predict indices into `classes_`.
    estimators_samples_ : list of ndarray
        The rows that each drew.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        NaN for a row that every tree drew. Several outputs add a last axis.
    oob_score_ : float
        By default the accuracy on the other rows, by weight.
    feature_importances_ : ndarray of shape (n_features,)
        The mean of the trees'.
    categories_, classes_, n_classes_, n_outputs_, n_features_in_, feature_names_in_
        As for one tree.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from cs233fast import RandomForestClassifier
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0)
    >>> forest.fit(*load_iris(return_X_y=True)).oob_score_ > 0.93
    True
    """

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int = False
    warm_start: bool = False
    class_weight: Any = None
    ccp_alpha: float = 0.0
    max_samples: int | float | None = None
    monotonic_cst: Any = None

    _tree_class = DecisionTreeClassifier
    _class_weight_forms = ("balanced", "balanced_subsample", list)


@estimator_class
class RandomForestRegressor(Forest, Ensemble, ValuePredictions, Trees, Regressor, Estimator):
    """Regression trees grown on bootstrap samples, whose predictions are averaged.

    It has the parameters and attributes of `RandomForestClassifier`, but for those about classes.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
    max_features : int, float, "sqrt", "log2" or None, default=1.0

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        NaN for a row that every tree drew.
    oob_score_ : float
        By default R² on the other rows, by weight.

    Examples
    --------
    >>> from cs233fast import RandomForestRegressor
    >>> X, y = [[x] for x in range(40)], [0] * 20 + [1] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[3], [36]]).tolist()
    [0.0, 1.0]
    """

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = 1.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool | int = False
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: int | float | None = None
    monotonic_cst: Any = None

    _tree_class = DecisionTreeRegressor


@estimator_class
class ExtraTreesClassifier(RandomForestClassifier):
    """A forest whose nodes try one random threshold in each column that they draw.

    It is otherwise a `RandomForestClassifier`, but by default each tree takes all the rows.

    Examples
    --------
    >>> from cs233fast import ExtraTreesClassifier
    >>> ExtraTreesClassifier(random_state=0).fit([[0], [1]], list("ab")).predict([[0.9]]).tolist()
    ['b']
    """

    _: KW_ONLY
    bootstrap: bool = False

    _tree_class = ExtraTreeClassifier


@estimator_class
class ExtraTreesRegressor(RandomForestRegressor):
    """A forest whose nodes try one random threshold in each column that they draw.

    It is otherwise a `RandomForestRegressor`, but by default each tree takes all the rows.

    Examples
    --------
    >>> from cs233fast import ExtraTreesRegressor
    >>> ExtraTreesRegressor(random_state=0).fit([[0], [1]], [5, 7]).predict([[1]]).tolist()
    [7.0]
    """

    _: KW_ONLY
    bootstrap: bool = False

    _tree_class = ExtraTreeRegressor
