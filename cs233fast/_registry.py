"""The one list of the estimators and of the other top-level names. It imports none of them."""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str  # in cs233fast
    sklearn: str | None = None  # the module in scikit-learn that has the same name
    inputs: tuple[str, ...] = ()  # the kinds that `fit` takes, beyond a dense X and one target


# A "memmap" is streamed. An estimator without that kind treats a memory map as an array.
MEMMAP, SPARSE, DASK, MULTI_OUTPUT = "memmap", "sparse", "dask", "multi-output"
_EVERY_KIND = MEMMAP, SPARSE, DASK, MULTI_OUTPUT

ESTIMATORS = {
    "NearestNeighbors": Entry("neighbors", "neighbors", (SPARSE, DASK)),
    "KNeighborsClassifier": Entry("neighbors", "neighbors", (SPARSE, DASK, MULTI_OUTPUT)),
    "KNeighborsClassifierCV": Entry("neighbors", None, (SPARSE, MULTI_OUTPUT)),
    "KNeighborsRegressor": Entry("neighbors", "neighbors", (SPARSE, DASK, MULTI_OUTPUT)),
    "KNeighborsTransformer": Entry("neighbors", "neighbors", (SPARSE,)),
    "RadiusNeighborsClassifier": Entry("neighbors", "neighbors", (SPARSE, MULTI_OUTPUT)),
    "RadiusNeighborsRegressor": Entry("neighbors", "neighbors", (SPARSE, MULTI_OUTPUT)),
    "RadiusNeighborsTransformer": Entry("neighbors", "neighbors", (SPARSE,)),
    "CondensedNearestNeighbour": Entry("condensed", None, (SPARSE,)),
    "KMeans": Entry("kmeans", "cluster", (MEMMAP, SPARSE, DASK)),
    "DBSCAN": Entry("density", "cluster", (SPARSE,)),
    "Perceptron": Entry("perceptron", "linear_model", (MEMMAP, SPARSE)),
    "KernelPerceptron": Entry("perceptron", None, (SPARSE,)),
    "SVC": Entry("svm", "svm", (SPARSE,)),
    "SVR": Entry("svm", "svm", (SPARSE,)),
    "LinearSVR": Entry("svm", "svm", (SPARSE,)),
    "LinearSVC": Entry("svm", "svm", (SPARSE,)),
    "LogisticRegression": Entry("logistic", "linear_model", (MEMMAP, SPARSE, DASK)),
    "LogisticRegressionCV": Entry("logistic", "linear_model", (SPARSE,)),
    "AdaBoostClassifier": Entry("adaboost", "ensemble", (SPARSE,)),
    "AdaBoostRegressor": Entry("adaboost", "ensemble", (SPARSE,)),
    "DecisionTreeClassifier": Entry("tree", "tree", (SPARSE, MULTI_OUTPUT)),
    "DecisionTreeRegressor": Entry("tree", "tree", (SPARSE, MULTI_OUTPUT)),
    "ExtraTreeClassifier": Entry("tree", "tree", (SPARSE, MULTI_OUTPUT)),
    "ExtraTreeRegressor": Entry("tree", "tree", (SPARSE, MULTI_OUTPUT)),
    "RandomForestClassifier": Entry("ensemble", "ensemble", (SPARSE, DASK, MULTI_OUTPUT)),
    "RandomForestRegressor": Entry("ensemble", "ensemble", (SPARSE, DASK, MULTI_OUTPUT)),
    "ExtraTreesClassifier": Entry("ensemble", "ensemble", (SPARSE, DASK, MULTI_OUTPUT)),
    "ExtraTreesRegressor": Entry("ensemble", "ensemble", (SPARSE, DASK, MULTI_OUTPUT)),
    "MLPClassifier": Entry("neural_network", "neural_network", (MEMMAP, SPARSE, MULTI_OUTPUT)),
    "MLPRegressor": Entry("neural_network", "neural_network", (MEMMAP, SPARSE, MULTI_OUTPUT)),
    "CNNClassifier": Entry("neural_network", None, (MEMMAP, SPARSE, MULTI_OUTPUT)),
    "PCA": Entry("pca", "decomposition", (MEMMAP, SPARSE, DASK)),
    "LinearDiscriminantAnalysis": Entry("lda", "discriminant_analysis", (MEMMAP, DASK)),
    "LinearRegression": Entry("least_squares", "linear_model", _EVERY_KIND),
    "Ridge": Entry("least_squares", "linear_model", _EVERY_KIND),
    "RidgeClassifier": Entry("least_squares", "linear_model", _EVERY_KIND),
    "RidgeCV": Entry("least_squares", "linear_model", (SPARSE, MULTI_OUTPUT)),
    "KernelRidge": Entry("least_squares", "kernel_ridge", (SPARSE, MULTI_OUTPUT)),
    "Lasso": Entry("lasso", "linear_model", (SPARSE, MULTI_OUTPUT)),
    "ElasticNet": Entry("lasso", "linear_model", (SPARSE, MULTI_OUTPUT)),
    "LassoCV": Entry("lasso", "linear_model", (SPARSE,)),
    "ElasticNetCV": Entry("lasso", "linear_model", (SPARSE,)),
}
_PAIRWISE = (
    "pairwise_distances",
    "pairwise_kernels",
    "euclidean_distances",
    "nan_euclidean_distances",
    "manhattan_distances",
    "cosine_distances",
    "haversine_distances",
    "linear_kernel",
    "cosine_similarity",
    "polynomial_kernel",
    "sigmoid_kernel",
    "rbf_kernel",
    "laplacian_kernel",
    "additive_chi2_kernel",
    "chi2_kernel",
)
PUBLIC = {
    **ESTIMATORS,
    "k_means": Entry("kmeans", "cluster", (MEMMAP, SPARSE, DASK)),
    "kmeans_plusplus": Entry("kmeans", "cluster", (MEMMAP, SPARSE)),
    "lasso_path": Entry("lasso", "linear_model", (SPARSE,)),
    "enet_path": Entry("lasso", "linear_model", (SPARSE,)),
    "dbscan": Entry("density", "cluster", (SPARSE,)),
    "kneighbors_graph": Entry("neighbors", "neighbors", (SPARSE,)),
    "radius_neighbors_graph": Entry("neighbors", "neighbors", (SPARSE,)),
    "silhouette_samples": Entry("silhouette", "metrics", (SPARSE,)),
    "silhouette_score": Entry("silhouette", "metrics", (SPARSE,)),
    **dict.fromkeys(_PAIRWISE, Entry("pairwise", "metrics.pairwise", (SPARSE,))),
    "polynomial_features": Entry("pairwise"),
    "accelerate": Entry("accel"),
    "NotSeparableError": Entry("exceptions"),
}
