"""A plain scikit-learn script. Time it with `python`, and then with `cs233fast run`."""

from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

X, y = make_classification(10_000, 40, n_informative=20, n_classes=4, random_state=0)
for model in (
    LogisticRegression(),
    KNeighborsClassifier(),
    SVC(),
    RandomForestClassifier(random_state=0, n_jobs=-1),
    AdaBoostClassifier(random_state=0),
):
    pipeline = make_pipeline(StandardScaler(), PCA(30), model)
    print(f"{type(model).__name__:24}{cross_val_score(pipeline, X, y).mean():.3f}")
