"""The methods of an Evaluation that predict new cases. They need `evaluate_model`, and refit nothing."""

import warnings

from ..analysis.conformal import predict_set
from ..analysis.jackknife import predict_jackknife_interval
from ..analysis.quantiles import (
    QuantileScores,
    compute_oob_quantiles,
    predict_quantile_interval,
    predict_quantiles,
    score_oob_quantiles,
)
from ..analysis.standard_error import predict_standard_error
from ..core.types import Array, ArrayLike
from ..utils.checks import check_choice
from .base import EvaluationBase

INTERVAL_METHODS = {"jackknife+": predict_jackknife_interval, "quantile": predict_quantile_interval}


class PredictionMethods(EvaluationBase):
    def predict_interval(self, X_new: ArrayLike, level: float = 0.9, method: str = "jackknife+") -> tuple[Array, Array]:
        """Bound the y of new cases, from a regression model.

        Parameters
        ----------
        X_new : array-like of shape (n_new, n_features)
            In the form of the X that was evaluated.
        level : float, default=0.9
            The intended fraction of new cases within their bounds.
        method : {"jackknife+", "quantile"}, default="jackknife+"
            The jackknife+-after-bootstrap gives nearly one width. "quantile" calibrates the forest's quantiles on the
            OOB cases, so that the width follows the noise.

        Returns
        -------
        low, high : arrays of shape (n_new,) or (n_new, K)
            Infinite if there are too few cases, or groups, for the level.
        """
        check_choice(method, "method", INTERVAL_METHODS)
        low, high = self._run(INTERVAL_METHODS[method], X_new, level)
        return self._to_output_array(low, has_column_axis=True), self._to_output_array(high, has_column_axis=True)

    def predict_quantiles(self, X_new: ArrayLike, quantiles: ArrayLike) -> Array:
        """Estimate quantiles of the y of new cases, from the training cases that share their leaves.

        Parameters
        ----------
        X_new : array-like of shape (n_new, n_features)
            In the form of the X that was evaluated.
        quantiles : float or array-like of shape (n_quantiles,)
            Levels from 0 to 1.

        Returns
        -------
        array of shape (n_new, n_quantiles) or (n_new, n_quantiles, K)
            The smallest training y whose cumulative forest weight reaches each level.
        """
        return self._to_output_array(self._run(predict_quantiles, X_new, quantiles), has_column_axis=True)

    def compute_oob_quantiles(self, quantiles: ArrayLike) -> Array:
        """Estimate quantiles of each training case's y, from its OOB trees.

        Parameters
        ----------
        quantiles : float or array-like of shape (n_quantiles,)
            Levels from 0 to 1.

        Returns
        -------
        array of shape (n_cases, n_quantiles) or (n_cases, n_quantiles, K)
            NaN where no tree is OOB.
        """
        return self._to_output_array(self._run(compute_oob_quantiles, quantiles), has_column_axis=True)

    def score_oob_quantiles(self, quantiles: ArrayLike) -> QuantileScores:
        """Compare the OOB quantiles with y.

        Parameters
        ----------
        quantiles : float or array-like of shape (n_quantiles,)
            Levels from 0 to 1.

        Returns
        -------
        QuantileScores
            With `pinball_loss` and `fraction_below` of shape (n_quantiles,), and the `coverage` and the mean `width`
            of the range from the lowest to the highest quantile.
        """
        return self._run(score_oob_quantiles, quantiles)

    def predict_set(self, X_new: ArrayLike, level: float = 0.9, *, per_class: bool = False) -> Array:
        """Select the classes that each new case may have, from a classifier.

        Parameters
        ----------
        X_new : array-like of shape (n_new, n_features)
            In the form of the X that was evaluated.
        level : float, default=0.9
            The intended fraction of new cases whose class is in their set.
        per_class : bool, default=False
            Calibrate each class on its own cases, so that `level` holds within every class.

        Returns
        -------
        Boolean array of shape (n_new, n_classes)
            The columns are in the order of `classes`. A set may be empty.
        """
        return self._to_output_array(self._run(predict_set, X_new, level, per_class))

    def predict_standard_error(self, X_new: ArrayLike, method: str = "infinitesimal") -> Array:
        """Estimate how much the model's predictions would vary between training samples.

        Parameters
        ----------
        X_new : array-like of shape (n_new, n_features)
            In the form of the X that was evaluated.
        method : {"infinitesimal", "jackknife"}, default="infinitesimal"
            The infinitesimal jackknife or the jackknife-after-bootstrap, each with its Monte Carlo correction.

        Returns
        -------
        array of shape (n_new,) or (n_new, K)
            For a classifier, a column per class probability. NaN where the corrected variance is negative.

        Warns
        -----
        RuntimeWarning
            With the number of negative variances, and about how many trees would remove them.
        """
        standard_errors = self._run(predict_standard_error, X_new, method)
        if standard_errors.n_negative:
            warnings.warn(standard_errors.describe_negative_variances(), RuntimeWarning, stacklevel=2)
        return self._to_output_array(standard_errors.values, has_column_axis=True)
