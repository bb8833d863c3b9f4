"""Moving a scikit-learn pipeline here: two imports change, and nothing else."""

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cs233fast import PCA  # was: from sklearn.decomposition import PCA
from cs233fast.svm import SVC  # was: from sklearn.svm import SVC

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
pipeline = make_pipeline(StandardScaler(), PCA(), SVC())
search = GridSearchCV(pipeline, {"pca__n_components": [10, 30], "svc__C": [1, 10]}, cv=3).fit(X, y)
print("Best settings:", search.best_params_)
print(f"Test accuracy: {search.score(X_test, y_test):.3f}")
