"""The methods of an Evaluation that estimate a metric on new cases."""

from ..analysis.interval import Interval, compute_interval
from ..analysis.threshold import TunedThreshold, tune_cost_threshold, tune_threshold
from ..errors import InputError
from .base import EvaluationBase


class EstimateMethods(EvaluationBase):
    def interval(self, metric: str | None = None, level: float = 0.9) -> Interval:
        """Estimate the fitted forest's metric on new cases, with an interval that is calibrated by simulation.

        Parameters
        ----------
        metric : str, optional
            Any of `metrics`. By default, the primary one.
        level : float, default=0.9
            The confidence level.

        Returns
        -------
        Interval
            With `estimate`, `low` and `high`.

        Raises
        ------
        InputError
            If the OOB predictions support no claim about new cases, as with `duplicate_rows`.
        """
        return self._run(compute_interval, self._context.task.primary_metric if metric is None else metric, level)

    def tune_threshold(
        self,
        metric: str | None = None,
        seed: int = 0,
        *,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
    ) -> TunedThreshold:
        """Find the best threshold for two classes, and correct its metric for the selection.

        Parameters
        ----------
        metric : {"error_rate", "accuracy", "balanced_error", "f1", "mcc"}, default="error_rate"
            What to optimize.
        seed : int, default=0
            For the resampling.
        false_positive_cost, false_negative_cost : float, optional
            Minimize the mean cost per case instead of a metric. If only one is given, the other is 1.

        Returns
        -------
        TunedThreshold
            With `threshold`, `reported` and `corrected`.
        """
        costs = (false_positive_cost, false_negative_cost)
        if all(cost is None for cost in costs):
            return self._run(tune_threshold, metric, seed)
        if metric is not None:
            raise InputError(f"metric must be None when a cost is given, got {metric!r}.")
        return self._run(tune_cost_threshold, *(1.0 if cost is None else cost for cost in costs), seed)
