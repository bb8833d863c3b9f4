"""Draw every picture of cs233fast.plot into one file: pictures.png, or the one that you name."""

import sys

from matplotlib.figure import Figure
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs, make_moons

import cs233fast as fast
from cs233fast import plot

moons, side = make_moons(200, noise=0.2, random_state=0)
side = ["upper" if each == 0 else "lower" for each in side]
blobs, _ = make_blobs(400, centers=4, random_state=3)
iris, (digits, digit), wine = load_iris(), load_digits(return_X_y=True), load_wine()
flowers, species = iris.data, iris.target_names[iris.target]
few, which = digits[digit < 4], digit[digit < 4]

figure = Figure((17, 21), layout="constrained")
panels = iter(figure.subplots(6, 3).flat)
plot.decision_regions(fast.SVC(C=10).fit(moons, side), moons, side, ax=next(panels))
model = fast.KNeighborsClassifier().fit(flowers, species)
plot.decision_regions(model, flowers, species, projection="lda", ax=next(panels))
plot.prototypes(fast.CondensedNearestNeighbour().fit(moons, side), moons, side, ax=next(panels))
plot.error_against_k(fast.KNeighborsClassifierCV().fit(flowers, species), ax=next(panels))
plot.kmeans_cells(fast.KMeans(4, random_state=0).fit(blobs), blobs, ax=next(panels))
plot.elbow(blobs, ax=next(panels))
plot.explained_variance(fast.PCA(20).fit(digits), ax=next(panels))
plot.pca_beside_lda(wine.data, wine.target_names[wine.target], ax=(next(panels), next(panels)))
plot.training_curve(fast.Perceptron().fit(few, which), ax=next(panels))
plot.training_curve(fast.LogisticRegression().fit(digits, digit), ax=next(panels))
boosted = fast.AdaBoostClassifier().fit(moons, side)
plot.training_curve(boosted, moons, side, ax=next(panels))
tree = fast.DecisionTreeClassifier().fit(flowers, species)
plot.tree(tree, max_depth=2, feature_names=iris.feature_names, ax=next(panels))
forest = fast.RandomForestClassifier(random_state=0).fit(wine.data, wine.target)
plot.importances(forest, feature_names=wine.feature_names, ax=next(panels))
plot.decision_regions(forest.fit(moons, side), moons, side, ax=next(panels))
images = digits.reshape(-1, 8, 8) / 16
network = fast.CNNClassifier(16, batch_size=32, early_stopping=True, random_state=0)
plot.training_curve(network.fit(images[:1000], digit[:1000]), ax=next(panels))
plot.filters(network, ax=next(panels))
plot.confusion_matrix(network, images[1000:], digit[1000:], ax=next(panels))
figure.savefig(sys.argv[1] if sys.argv[1:] else "pictures.png", dpi=80)
