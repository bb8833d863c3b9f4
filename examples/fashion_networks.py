"""Two networks on Fashion-MNIST, by Xiao, Rasul and Vollgraf, in about two minutes on two cores.

They publish an accuracy of 0.871 for 100 hidden units. Pass a file name to save the pictures, which
need matplotlib.
"""

import sys
import time
import warnings

from fashion_mnist import load
from sklearn.exceptions import ConvergenceWarning

from cs233fast import CNNClassifier, MLPClassifier

NAMES = (
    "T-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
)

X, y, X_test, y_test = load()
mlp = MLPClassifier(100, early_stopping=True, random_state=0)
cnn = CNNClassifier(image_shape=(28, 28), dropout=0.25, batch_size=64, max_iter=9, random_state=0)

warnings.simplefilter("ignore", ConvergenceWarning)  # the epochs are capped on purpose
for model in (mlp, cnn):
    started = time.perf_counter()
    accuracy = model.set_params(verbose=sys.stderr.isatty()).fit(X, y).score(X_test, y_test)
    seconds = time.perf_counter() - started
    print(
        f"{type(model).__name__}: {accuracy:.4f} after {model.n_iter_} epochs, in {seconds:.0f} s"
    )

if len(sys.argv) > 1:
    from matplotlib.figure import Figure

    from cs233fast import plot

    figure = Figure((13, 9), layout="constrained")
    axes = figure.subplots(2, 2)
    plot.training_curve(mlp, ax=axes[0, 0])
    plot.filters(mlp, most=36, ax=axes[0, 1])
    plot.confusion_matrix(cnn, X_test, y_test, class_names=NAMES, ax=axes[1, 0])
    plot.filters(cnn, ax=axes[1, 1])
    figure.savefig(sys.argv[1], dpi=70)
