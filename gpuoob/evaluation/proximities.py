"""The methods of an Evaluation that compare cases by their OOB leaves."""

from ..analysis.proximities import Neighbors, OutlierScores, compute_outlier_scores, find_neighbors
from .base import EvaluationBase, make_read_only


class ProximityMethods(EvaluationBase):
    def find_neighbors(self, n_neighbors: int = 5) -> Neighbors:
        """Find each case's nearest cases by OOB proximity, among those with a positive `sample_weight`.

        Parameters
        ----------
        n_neighbors : int, default=5
            Less than the number of cases. A case is not its own neighbor.

        Returns
        -------
        Neighbors
            With `indices` and `proximities` of shape (n_cases, n_neighbors), and `to_frame()`.
        """
        neighbors = self._run(find_neighbors, n_neighbors)
        return Neighbors(self._to_output_array(neighbors.indices), self._to_output_array(neighbors.proximities))

    def compute_outlier_scores(self) -> OutlierScores:
        """Compute Breiman's outlier score: how low each case's OOB proximities to its own class are.

        Returns
        -------
        OutlierScores
            With `scores` of shape (n_cases,), and `to_frame()`.
        """
        outliers = self._run(compute_outlier_scores)
        labels = None if outliers.labels is None else make_read_only(outliers.labels)
        return OutlierScores(self._to_output_array(outliers.scores), labels)
