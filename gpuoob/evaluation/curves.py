"""The methods of an Evaluation that follow the trees."""

from ..analysis.curves import compute_curve, compute_running_predictions
from ..analysis.tree_count import estimate_trees_needed
from ..core.types import Array, ArrayLike
from .base import EvaluationBase


class CurveMethods(EvaluationBase):
    def curve(self, metric: str | None = None) -> Array:
        """Compute a metric after trees 1 to t, over the cases covered by then.

        Parameters
        ----------
        metric : str, optional
            A metric made of per-case losses, other than "r2"; a concordance; or "class_errors". By default, the
            primary metric.

        Returns
        -------
        ndarray of shape (n_trees,), or (n_trees, n_classes) for "class_errors"
        """
        return self._run(compute_curve, metric, True).copy()

    def tree_errors(self) -> Array:
        """Compute each tree's primary metric on its OOB cases. Their mean is not the error of the forest.

        Returns
        -------
        ndarray of shape (n_trees,)
        """
        return self._run(compute_curve, None, False).copy()

    def running_predictions(self, rows: ArrayLike) -> Array:
        """Compute some cases' OOB predictions after each tree.

        Parameters
        ----------
        rows : slice, int, array-like of indices or Boolean mask
            The cases.

        Returns
        -------
        array of shape (n_rows, n_trees) or (n_rows, n_trees, K)
        """
        return self._to_output_array(self._run(compute_running_predictions, rows), has_column_axis=True)

    def trees_needed(self, tolerance: float, metric: str | None = None) -> int:
        """Estimate the number of trees at which a metric's standard deviation across seeds is `tolerance`.

        Parameters
        ----------
        tolerance : float
            In the units of the metric.
        metric : str, optional
            A metric made of per-case losses. By default, the primary metric.

        Returns
        -------
        int
        """
        return self._run(estimate_trees_needed, tolerance, metric)
