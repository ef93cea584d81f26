"""The methods of an Evaluation that measure the features."""

from dataclasses import replace

from ..analysis.feature_groups import FeatureGroupsLike
from ..analysis.importance import Importance, compute_importance
from ..analysis.impurity import compute_impurity_importance
from .base import EvaluationBase


class ImportanceMethods(EvaluationBase):
    def importance(
        self,
        n_repeats: int = 1,
        seed: int = 0,
        *,
        feature_groups: FeatureGroupsLike = None,
        local: bool = False,
        metric: str | None = None,
    ) -> Importance:
        """Compute the OOB permutation importance of each feature of a model.

        Parameters
        ----------
        n_repeats : int, default=1
            Permutations per tree and feature.
        seed : int, default=0
            One seed gives the same permutations on every backend.
        feature_groups : mapping or "transformed", optional
            From a name to the columns of X, by name or index, that are permuted together. By default each column is a
            group. "transformed" selects the features that a Pipeline gives its ensemble instead.
        local : bool, default=False
            Also compute `local` (n_cases, n_features), `p_value` and, for a classifier, `per_class`.
        metric : str, optional
            Measure how much worse this metric of the whole ensemble becomes, instead of each tree's loss.

        Returns
        -------
        Importance
            With `names`, `mean` and `se` of shape (n_features,), and `to_frame()`.
        """
        importance = self._run(compute_importance, n_repeats, seed, feature_groups, local, metric)
        if importance.local is None:
            return importance
        return replace(importance, local=self._to_output_array(importance.local))

    def compute_impurity_importance(self, *, feature_groups: FeatureGroupsLike = None) -> Importance:
        """Compute each feature's decrease in impurity, corrected on the OOB cases so that noise averages zero.

        Parameters
        ----------
        feature_groups : mapping or "transformed", optional
            As for `importance`. A group's value is the sum over its features.

        Returns
        -------
        Importance
            With `names`, `mean` and `se` of shape (n_features,), and `to_frame()`.
        """
        return self._run(compute_impurity_importance, feature_groups)
