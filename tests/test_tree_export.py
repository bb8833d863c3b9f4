"""Other tools get a tree's thresholds with all their digits."""

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn.ensemble
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.exceptions import NotFittedError

from cs233fast import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    RandomForestRegressor,
)
from cs233fast.exceptions import UnsupportedError
from cs233fast.tree import export_graphviz, export_shap, export_text, plot_tree

# Its values are evenly spaced, so those out of a tree's bag lie within rounding of its thresholds.
X, Y = load_diabetes(return_X_y=True)
TABLES = {
    "evenly spaced": X,
    "timestamps": np.column_stack([1.7e9 + np.arange(len(X)), X]),
    "missing": np.where(X > 0.08, np.nan, X),
}


def summed(explainer, rows):
    return explainer.shap_values(rows).sum(axis=1) + explainer.expected_value


def test_drawings_and_text_tell_timestamps_apart():
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    model = DecisionTreeClassifier().fit(1.7e9 + np.arange(3)[:, np.newaxis], [0, 1, 0])
    drawn = " ".join(each.get_text() for each in plot_tree(model, ax=axes))
    for text in export_text(model), export_graphviz(model), drawn:
        assert "<= 1700000000.5" in text
        assert "<= 1700000001.5" in text


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (DecisionTreeRegressor(), Y),
        (DecisionTreeClassifier(class_weight="balanced"), Y > 100),
        (RandomForestRegressor(10, random_state=0), Y),
        (RandomForestRegressor(3, random_state=0), np.column_stack([Y, Y % 7])),
        (ExtraTreesClassifier(3, random_state=0), Y // 100),
        (sklearn.ensemble.RandomForestRegressor(3, random_state=0), Y),
    ],
)
def test_shap_values_add_up_to_the_prediction(model, target, table):
    rows = TABLES[table]
    predicted = getattr(model.fit(rows, target), "predict_proba", model.predict)(rows)
    assert_allclose(summed(shap.TreeExplainer(export_shap(model)), rows), predicted, atol=1e-9)


def test_shap_takes_background_rows_and_leaves_the_model_alone():
    rows = np.round(1000 * X)
    model = RandomForestRegressor(5, random_state=0).fit(rows, Y)
    explainer = shap.TreeExplainer(export_shap(model), rows[:20])
    assert_allclose(summed(explainer, rows), model.predict(rows), rtol=1e-5)
    assert model.estimators_[0].tree_.weighted_n_node_samples[0] == len(rows)


def test_what_shap_cannot_read_is_refused():
    with pytest.raises(NotFittedError):
        export_shap(RandomForestRegressor())
    with pytest.raises(TypeError, match="a tree or a forest, not AdaBoostClassifier"):
        export_shap(AdaBoostClassifier().fit(X, Y > 100))
    with pytest.raises(TypeError, match="not BaggingRegressor"):
        export_shap(sklearn.ensemble.BaggingRegressor(max_features=0.5).fit(X, Y))
    kinds = pd.DataFrame({"kind": pd.Categorical(list("abc"))})
    with pytest.raises(UnsupportedError, match="categories"):
        export_shap(DecisionTreeClassifier().fit(kinds, [0, 1, 0]))
