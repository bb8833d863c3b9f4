"""Predicting with a machine for each pair of classes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from cs233fast._base import Mixin, rowwise
from cs233fast._core.data.arrays import Array, Floats, Indices, allocate
from cs233fast._core.parallel.blas import blas_threads_unless_tiny
from cs233fast._core.parallel.blocks import row_blocks, run_blocks
from cs233fast._core.parallel.progress import progress, silent
from cs233fast._kernels.linear.scores import plane_scores
from cs233fast._kernels.svm.one_vs_one import Machines, pair_scores, tally
from cs233fast._kernels.svm.probability import couple
from cs233fast._validation.matrix import as_indices, as_parameters
from cs233fast._validation.parameters import check_flag, check_n_jobs, check_option, is_one_of
from cs233fast.exceptions import InvalidError

_BLOCK_SCORES = 1 << 16
_Method = Callable[[Any, Any], Floats]


def _has_probabilities(model: "OneVsOneMixin") -> bool:
    if not model._wants_probabilities():
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


_with_probabilities: Callable[[_Method], _Method] = available_if(_has_probabilities)


class OneVsOneMixin(Mixin):
    """As in scikit-learn, a pair's score is positive for its first class, unless it is the only
    pair: then `dual_coef_`, `coef_`, `intercept_` and the score are positive for the second."""

    @rowwise
    def decision_function(self, X: Any) -> Floats:
        """Return a score per row and class, or per pair; for two classes, only the second's."""
        n_classes = len(self.classes_)
        if n_classes == 2:
            return self._from_scores(X, 1, np.negative)[:, 0]
        if self._check_voting() == "ovo":
            return self._from_scores(X, n_classes * (n_classes - 1) // 2, np.positive)
        return self._from_scores(X, n_classes, lambda scores: tally(scores, n_classes, True))

    @rowwise
    def predict(self, X: Any) -> Array:
        """Return the class that wins the most pairs."""
        if self._check_voting() == "ovo" and self.break_ties:
            raise InvalidError("break_ties must be False when decision_function_shape is 'ovo'.")
        n_classes = len(self.classes_)
        break_ties = bool(self.break_ties) and n_classes > 2
        winners = self._from_scores(
            X, 1, lambda scores: tally(scores, n_classes, break_ties).argmax(axis=1, keepdims=True)
        )
        return np.take(self.classes_, winners[:, 0].astype(np.int64))

    @_with_probabilities
    @rowwise
    def predict_proba(self, X: Any) -> Floats:
        """Return calibrated probabilities. Near a boundary they may disagree with `predict`."""
        if not len(self.probA_):
            raise ValueError("This SVC was fitted with probability=False. Fit it again.")
        n_classes = len(self.classes_)
        shape = (n_classes * (n_classes - 1) // 2,)
        A, B = (as_parameters(getattr(self, name), name, shape) for name in ("probA_", "probB_"))
        with blas_threads_unless_tiny(n_classes**2):
            return self._from_scores(X, n_classes, lambda scores: couple(scores, A, B, n_classes))

    @_with_probabilities
    @rowwise
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def _wants_probabilities(self) -> bool:
        """scikit-learn's own default is "deprecated"."""
        unset = is_one_of(self.probability, "deprecated")
        return not unset and check_flag("probability", self.probability)

    def _check_voting(self) -> str:
        check_flag("break_ties", self.break_ties)
        return check_option("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))

    def _remember_machines(self, classes: Array, codes: Indices, machines: Machines) -> None:
        sign, solutions = -1 if len(classes) == 2 else 1, machines.solutions
        self.classes_, self.dual_coef_ = classes, sign * machines.dual_coef
        self.n_support_ = np.bincount(codes[machines.support], minlength=len(classes))
        self.intercept_ = sign * np.array([solution.bias for solution in solutions])
        self.probA_, self.probB_ = machines.sigmoids.T.copy()
        self._forget("coef_")
        if solutions[0].weights is not None:
            self.coef_ = sign * np.array([solution.weights for solution in solutions])

    def _from_scores(self, X: Any, width: int, reduce: Callable[[Floats], Array]) -> Floats:
        """Apply `reduce` to each block's scores by pair, which are too many to keep at once."""
        n_classes = len(self.classes_)
        n_pairs, sign = n_classes * (n_classes - 1) // 2, -1 if n_classes == 2 else 1
        biases = as_parameters(self.intercept_, "intercept_", (n_pairs,))

        def finish(block: slice, scores: Floats) -> None:
            results[block] = reduce(sign * scores)

        if "coef_" in vars(self):
            n_threads = check_n_jobs(self.n_jobs)
            queries = self._as_queries(X, n_threads)
            coef = as_parameters(self.coef_, "coef_", (n_pairs, queries.shape[1]))
            results = allocate((len(queries), width), "scores")

            def work(block: slice) -> int:
                finish(block, plane_scores(queries[block], coef, biases, 1, silent))
                return len(results[block])

            size = min(_BLOCK_SCORES // n_pairs, 256 * _BLOCK_SCORES // coef.size)
            with progress(len(queries), "scoring", "row", self.verbose) as advance:
                run_blocks(work, row_blocks(len(queries), size), n_threads, advance)
            return results

        support, queries, n_threads = self._read_queries(X)
        dual_coef = as_parameters(self.dual_coef_, "dual_coef_", (n_classes - 1, len(support.rows)))
        n_support = as_indices(self.n_support_, "n_support_", len(support.rows) + 1)
        if len(n_support) != n_classes or n_support.sum() != len(support.rows):
            raise ValueError("n_support_ must count the support vectors of each class.")
        results = allocate((len(queries), width), "scores")
        with progress(len(queries), "scoring", "row", self.verbose) as advance:
            pair_scores(
                support, dual_coef, n_support, queries,
                lambda block, scores: finish(block, scores + biases), n_threads, advance,
            )  # fmt: skip
        return results
