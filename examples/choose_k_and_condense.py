"""Choose k from one search per fold, then keep only the rows that 1-NN needs."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from cs233fast import CondensedNearestNeighbour, KNeighborsClassifierCV

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

full = KNeighborsClassifierCV(range(1, 16)).fit(X, y)
print(f"k = {full.n_neighbors_} on {len(X)} rows: test accuracy {full.score(X_test, y_test):.3f}")

# Hart's rule keeps what k = 1 needs. A larger k would outvote the few prototypes of each region.
small = CondensedNearestNeighbour().fit(X, y)
n_kept = len(small.sample_indices_)
print(f"k = 1 on {n_kept} prototypes: test accuracy {small.score(X_test, y_test):.3f}")
print(f"Training rows that the prototypes get wrong: {(small.predict(X) != y).sum()}")
