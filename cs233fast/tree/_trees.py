"""The estimators of one tree."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state

from cs233fast._base import Classifier, Estimator, Regressor, estimator_class, fitting, rowwise
from cs233fast._core.data.arrays import Floats, Indices
from cs233fast._core.data.tables import Table
from cs233fast._core.parallel.progress import progress
from cs233fast._kernels.tree.prediction import Predictor
from cs233fast._kernels.tree.pruning import pruning_path
from cs233fast._kernels.tree.stored import Stored
from cs233fast._validation.features import as_features, categories_in
from cs233fast._validation.parameters import check_n_jobs
from cs233fast.tree._mixins import (
    NOT_METADATA,
    ClassPredictions,
    Trees,
    TreesMixin,
    ValuePredictions,
)
from cs233fast.tree._saving import restored
from cs233fast.tree._structure import Tree
from cs233fast.tree._training import Training, check_settings, read_training


class SingleTree(TreesMixin):
    __metadata_request__fit = NOT_METADATA
    random_state: Any
    tree_: Tree

    @fitting
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Grow the tree. Rows of weight zero are left out. The input is checked in any case."""
        n_threads = check_n_jobs(self.n_jobs)
        table, training = self._read(X, y, sample_weight, n_threads)
        settings, weights, seed = training.settings, training.weights(training.sample_weight), 0
        if isinstance(self.random_state, Integral):
            seed = int(self.random_state)
        elif settings.is_random or settings.max_features < table.shape[1]:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        weights = np.ones(len(table)) if weights is None else weights
        with progress(int(np.count_nonzero(weights)), "growing", "row", self.verbose) as advance:
            stored = training.builder(table, n_threads).grow(weights, seed, n_threads, advance)
        self._remember_columns(X, table)
        return self._remember_tree(training, stored)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, n_threads: int, in_ensemble: bool = False
    ) -> tuple[Table, Training]:
        check_settings(self)
        table = as_features(X, categories := categories_in(X), n_threads)
        class_weight = vars(self).get("class_weight")
        return table, read_training(
            self, table.shape, categories, y, sample_weight, class_weight, in_ensemble=in_ensemble
        )

    def _remember_tree(self, training: Training, stored: Stored) -> Self:
        self._remember_outputs(training)
        self.n_features_in_, self.max_features_ = stored.n_features, training.settings.max_features
        self.tree_ = Tree(stored)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if isinstance(state.get("tree_"), Tree):
            state["tree_"] = self.tree_.__getstate__()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(saved := vars(self).get("tree_"), dict):
            self.tree_ = Tree(restored(saved))

    def _predictor(self) -> Predictor:
        return checked_tree(self.tree_, self.n_features_in_)._predictor

    @property
    def feature_importances_(self) -> Floats:
        self._check_fitted()
        return self.tree_.compute_feature_importances()

    def get_depth(self) -> int:
        """Return the most splits on the way from the root to a leaf."""
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._check_fitted()
        return self.tree_.n_leaves

    @rowwise
    def apply(self, X: ArrayLike, check_input: bool = True) -> Indices:
        """Return the node number of each row's leaf."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: ArrayLike, check_input: bool = True) -> Any:
        """Return a sparse matrix with a 1 at each node that each row passes through."""
        self._check_fitted()
        return self.tree_._paths_to(self._leaves(X)[:, 0])

    def cost_complexity_pruning_path(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Grow a tree. Return the `ccp_alphas` that prune it, and its `impurities` after each."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities, _ = pruning_path(whole.tree_._stored)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


def checked_tree(tree: Any, n_features: int) -> Tree:
    """Compiled code trusts that X has the tree's columns."""
    if not isinstance(tree, Tree) or tree.n_features != n_features:
        raise ValueError(f"tree_ must be one that cs233fast fitted on {n_features} features.")
    return tree


@estimator_class
class DecisionTreeClassifier(SingleTree, ClassPredictions, Trees, Classifier, Estimator):
    """A classification tree (CART), whose splits are the best over all midpoints of X as given.

    X may be sparse, or have NaN for missing values. A frame's categorical columns are split as
    sets of categories. Ties go to the lowest column, and then to the lowest threshold.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    class_weight : dict, list of dict or "balanced", default=None
        A list has a dict for each output.
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold in each column, and takes the best of those.
    max_depth, max_leaf_nodes : int, default=None
        With `max_leaf_nodes`, the leaf that gains the most is split next.
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The fewest rows that a node needs to be split, and that a leaf may hold. A float is a share.
    min_weight_fraction_leaf : float, default=0.0
    max_features : int, float, "sqrt" or "log2", default=None
        How many columns each node draws. None is all, so that "best" needs no random numbers.
    min_impurity_decrease : float, default=0.0
        The least by which a split must lower the whole tree's impurity.
    ccp_alpha : float, default=0.0
        Prune the branches that lower it by no more than this for each leaf that they add.
    monotonic_cst : array-like of -1, 0 or 1, default=None
        For each column, whether the prediction may only fall, is free, or may only rise.
    random_state : int or RandomState, default=None
    verbose : bool, default=False
        Show progress bars.
    n_jobs : int, default=None
        Threads to use; None means every core that this process may use.

    Attributes
    ----------
    tree_ : Tree
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the fall in impurity.
    categories_ : dict
        For each categorical column's number, the list of its categories.
    classes_, n_classes_, n_outputs_, max_features_, n_features_in_
        As in scikit-learn.
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from cs233fast import DecisionTreeClassifier
    >>> seconds = [[1_700_000_000], [1_700_000_001], [1_700_000_002]]
    >>> DecisionTreeClassifier().fit(seconds, list("aba")).predict(seconds).tolist()
    ['a', 'b', 'a']
    """

    _: KW_ONLY
    criterion: str = "gini"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    random_state: int | np.random.RandomState | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    class_weight: Any = None
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    verbose: bool | int = False
    n_jobs: int | None = None


@estimator_class
class DecisionTreeRegressor(SingleTree, ValuePredictions, Trees, Regressor, Estimator):
    """A regression tree (CART), whose splits are the best over all midpoints of X as given.

    It takes the input and the other parameters of `DecisionTreeClassifier`, and has its
    attributes, but for those about classes.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        "friedman_mse" is another name for the first.

    Examples
    --------
    >>> from cs233fast import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3]], [1, 2, 9])
    >>> model.predict([[2.5], [2.6]]).tolist()
    [1.5, 9.0]
    """

    _: KW_ONLY
    criterion: str = "squared_error"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    random_state: int | np.random.RandomState | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    verbose: bool | int = False
    n_jobs: int | None = None


@estimator_class
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A `DecisionTreeClassifier` that by default draws its columns and their thresholds.

    Examples
    --------
    >>> from cs233fast import ExtraTreeClassifier
    >>> ExtraTreeClassifier(random_state=0).fit([[1], [2]], list("ab")).predict([[3]]).tolist()
    ['b']
    """

    _: KW_ONLY
    splitter: str = "random"
    max_features: int | float | str | None = "sqrt"


@estimator_class
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A `DecisionTreeRegressor` that by default draws its thresholds.

    Examples
    --------
    >>> from cs233fast import ExtraTreeRegressor
    >>> ExtraTreeRegressor(random_state=0).fit([[1], [2]], [5, 7]).predict([[3]]).tolist()
    [7.0]
    """

    _: KW_ONLY
    splitter: str = "random"
    max_features: int | float | str | None = 1.0
