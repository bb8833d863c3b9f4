"""A tour on scikit-learn's digits: accuracy, time beside scikit-learn, and the reference's view."""

import timeit
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
import sklearn.decomposition
import sklearn.ensemble
import sklearn.linear_model
import sklearn.metrics
import sklearn.neighbors
import sklearn.svm
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, train_test_split

import cs233fast
import cs233ref

N_CHECKED = 50  # the reference is plain Python, so it checks the first rows of each result
LINE = "{:<22}{:>9}{:>12}{:>14}{:>10}   {}"

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
rows, labels, checked = X.tolist(), y.tolist(), X_test[:N_CHECKED].tolist()


def report(
    name: str,
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
    reference: list[Any],
    classifies: bool = True,
) -> None:
    result = ours()
    accuracy = f"{np.mean(result == y_test):.3f}" if classifies else "-"
    fast, slow = (min(timeit.repeat(call, number=1, repeat=3)) for call in (ours, theirs))
    same = np.isclose(result[:N_CHECKED], reference, rtol=1e-9, atol=0).reshape(N_CHECKED, -1)
    agreement = f"{same.all(axis=1).sum()} of {N_CHECKED} rows agree"
    times = f"{1000 * fast:.1f} ms", f"{1000 * slow:.1f} ms", f"{slow / fast:.1f}x"
    print(LINE.format(name, accuracy, *times, agreement), flush=True)


print(f"Digits: {len(X)} training rows, {len(X_test)} test rows. The first run compiles.\n")
print(LINE.format("", "accuracy", "cs233fast", "scikit-learn", "speed-up", "reference"), flush=True)

report(
    "k-NN, k = 5",
    lambda: cs233fast.KNeighborsClassifier(5).fit(X, y).predict(X_test),
    lambda: sklearn.neighbors.KNeighborsClassifier(5).fit(X, y).predict(X_test),
    cs233ref.knn_predict(rows, labels, checked, 5),
)

chooser = cs233fast.KNeighborsClassifierCV().fit(X, y)
search = GridSearchCV(sklearn.neighbors.KNeighborsClassifier(), {"n_neighbors": range(1, 31)})
report(
    f"k-NN, chosen k = {chooser.n_neighbors_}",
    lambda: chooser.fit(X, y).predict(X_test),
    lambda: search.fit(X, y).predict(X_test),
    cs233ref.knn_predict(rows, labels, checked, chooser.n_neighbors_),
)

report(
    "Manhattan distances",
    lambda: cs233fast.pairwise_distances(X_test, X, "manhattan"),
    lambda: sklearn.metrics.pairwise_distances(X_test, X, "manhattan"),
    cs233ref.pairwise_distances(checked, rows, "manhattan"),
    classifies=False,
)

# scikit-learn cannot condense, so its side is 1-NN on all the rows. The reference condenses in
# plain Python, which takes too long on more than a few hundred.
FEW = 400
kept = cs233ref.condense(rows[:FEW], labels[:FEW])
report(
    f"Condensed, {len(kept)} of {FEW}",
    lambda: cs233fast.CondensedNearestNeighbour().fit(X[:FEW], y[:FEW]).predict(X_test),
    lambda: sklearn.neighbors.KNeighborsClassifier(1).fit(X[:FEW], y[:FEW]).predict(X_test),
    cs233ref.knn_predict([rows[i] for i in kept], [labels[i] for i in kept], checked, 1),
)

report(
    "k-means, k = 10",
    lambda: cs233fast.KMeans(10, init=X[:10], tol=0).fit_predict(X),
    lambda: sklearn.cluster.KMeans(10, init=X[:10], tol=0).fit_predict(X),
    cs233ref.kmeans(rows, rows[:10], 300)[1][:N_CHECKED],
    classifies=False,
)

EPOCHS: dict[str, Any] = {"max_iter": 20, "shuffle": False, "tol": None}
warnings.simplefilter("ignore", ConvergenceWarning)  # some digits need more epochs than that
planes = [cs233ref.perceptron(rows, np.where(y == c, 1, -1).tolist(), 20) for c in range(10)]
report(
    "Perceptron, 20 epochs",
    lambda: cs233fast.Perceptron(**EPOCHS).fit(X, y).predict(X_test),
    lambda: sklearn.linear_model.Perceptron(**EPOCHS).fit(X, y).predict(X_test),
    [np.argmax([cs233ref.dot(w, x) + b for w, b, _ in planes]) for x in checked],
)

signs, rbf = np.where(y[:FEW] % 2, 1, -1), partial(cs233ref.kernel, metric="rbf", gamma=0.001)
alphas, bias = cs233ref.svm(rows[:FEW], signs.tolist(), rbf, 1, tol=1e-3)
scores = [cs233ref.dot(list(signs * alphas), [rbf(r, x) for r in rows[:FEW]]) for x in checked]
report(
    f"SVM, odd or even, {FEW}",
    lambda: cs233fast.SVC(gamma=0.001).fit(X[:FEW], signs).predict(X_test),
    lambda: sklearn.svm.SVC(gamma=0.001).fit(X[:FEW], signs).predict(X_test),
    [np.sign(score + bias) for score in scores],
    classifies=False,
)

report(
    "PCA, first component",
    lambda: cs233fast.PCA(1).fit(X).transform(X_test)[:, 0],
    lambda: sklearn.decomposition.PCA(1).fit(X).transform(X_test)[:, 0],
    list((checked - X.mean(axis=0)) @ cs233ref.pca(rows, 1)[0][0]),
    classifies=False,
)

report(
    f"AdaBoost, 10 on {FEW}",
    lambda: cs233fast.AdaBoostClassifier(n_estimators=10).fit(X[:FEW], y[:FEW]).predict(X_test),
    lambda: (
        sklearn.ensemble.AdaBoostClassifier(n_estimators=10).fit(X[:FEW], y[:FEW]).predict(X_test)
    ),
    cs233ref.adaboost_predict(rows[:FEW], labels[:FEW], checked, 10),
)
