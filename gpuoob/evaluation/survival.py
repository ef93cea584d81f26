"""The methods of an Evaluation of survival times."""

from ..analysis.survival import SurvivalCurves, compute_brier_scores, compute_curves, compute_uno_c
from ..core.types import ArrayLike
from ..tasks.survival.curves import BrierScores
from .base import EvaluationBase


class SurvivalMethods(EvaluationBase):
    def _compute_curves(self, times: ArrayLike, rows: ArrayLike, is_survival: bool) -> SurvivalCurves:
        curves = self._run(compute_curves, times, rows, is_survival)
        return curves._replace(values=self._to_output_array(curves.values))

    def compute_oob_survival(self, times: ArrayLike = None, rows: ArrayLike = None) -> SurvivalCurves:
        """Compute each case's probability of no event: the mean Kaplan-Meier curve of its OOB leaves.

        Parameters
        ----------
        times : array-like of shape (n_times,), optional
            Increasing times. By default, every distinct time in y.
        rows : slice, int, array-like of indices or Boolean mask, optional
            The cases; by default all.

        Returns
        -------
        SurvivalCurves
            `times`, and `values` of shape (n_rows, n_times), which are NaN where no tree is OOB.
        """
        return self._compute_curves(times, rows, True)

    def compute_oob_cumulative_hazard(self, times: ArrayLike = None, rows: ArrayLike = None) -> SurvivalCurves:
        """Compute each case's cumulative hazard: the mean Nelson-Aalen curve of its OOB leaves.

        Parameters
        ----------
        times, rows : optional
            As for `compute_oob_survival`.

        Returns
        -------
        SurvivalCurves
            `times`, and `values` of shape (n_rows, n_times), which are NaN where no tree is OOB.
        """
        return self._compute_curves(times, rows, False)

    def compute_brier_scores(self, times: ArrayLike = None) -> BrierScores:
        """Score the OOB survival probabilities at each time, with inverse probability of censoring weights.

        Parameters
        ----------
        times : array-like of shape (n_times,), optional
            Increasing times, below the last in y. By default, 100 from the 10th to the 90th percentile of y's.

        Returns
        -------
        BrierScores
            `times` and `scores` of shape (n_times,), and `integrated`, their mean over time.
        """
        return self._run(compute_brier_scores, times)

    def compute_uno_c(self, max_time: float) -> float:
        """Compute Uno's C over the events before `max_time`, which leaves out the largest censoring weights.

        Parameters
        ----------
        max_time : float
            scikit-survival's `tau`.

        Returns
        -------
        float
            NaN if no pair is comparable.
        """
        return self._run(compute_uno_c, max_time)
