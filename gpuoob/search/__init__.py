"""`OOBSearch`: a grid search that fits each candidate once. This package needs scikit-learn."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from ..core.finding import Severity
from ..core.types import Array, ArrayLike
from ..errors import FindingWarning, InputError
from ..models.imported import Model
from ..utils.checks import check_integer
from ..utils.progress import ProgressBar
from ..validation.options import make_options
from .candidates import CandidateEvaluator, TrainingData, build_candidate, fit_candidate
from .results import collect_results, compare_results, make_results_table

# From here, a tree is fitted almost wholly without the GIL. Threads within one forest then balance the load better
# than a process per candidate, and neither copy a forest nor hold several.
MIN_CASES_FOR_THREADS = 10_000


def _has_method(name: str) -> Callable[["OOBSearch"], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), name)


class OOBSearch(MetaEstimatorMixin, BaseEstimator):
    """Fit a bagged ensemble once per combination of parameters, and select the best by its OOB predictions.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn estimator that `evaluate_model` takes once fitted, or a Pipeline that ends in one.
    param_grid : dict or list of dicts
        The values to try for each parameter, as for `GridSearchCV`.
    metric : str, optional
        Any metric that `compare` takes. By default, that of the estimator's `score`: "accuracy" or "r2".
    n_jobs : int, optional
        The parallel jobs for fitting; -1 is one per CPU. The result does not depend on it.
    seed : int, default=0
        For the selection correction, and for each `random_state` in `estimator` that is None.
    backend, memory_limit
        As for `evaluate`. They apply to the evaluations; scikit-learn fits on the CPU.
    progress : bool, default=False
        Show a progress bar on stderr.

    Attributes
    ----------
    best_estimator_ : estimator
        The best candidate, fitted on all of X.
    best_params_ : dict
    best_index_ : int
        Its index in the grid, and its label in `results_`.
    best_score_ : float
        Its OOB metric, on the cases that selected it. An error is not negated.
    corrected_score_ : float
        Its expected metric on new cases, with the selection and finite-ensemble corrections.
    results_ : DataFrame of shape (n_candidates, n_parameters + 5)
        Best first: `param_<name>`, the metric, `difference` from the best, its paired `se`, whether it is
        `distinguishable` from the best, and `fit_seconds`.
    comparison_ : Comparison
        The same ranking with each candidate's findings, for `print`, `to_dict` and `to_html`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> search = OOBSearch(RandomForestClassifier(50), {"min_samples_leaf": [1, 60]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'min_samples_leaf': 1}
    """

    __metadata_request__fit: ClassVar[dict[str, None]] = {"sample_weight": None}

    def __init__(
        self,
        estimator: Model,
        param_grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]],
        *,
        metric: str | None = None,
        n_jobs: int | None = None,
        seed: int = 0,
        backend: str = "auto",
        memory_limit: int | str | None = None,
        progress: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.metric = metric
        self.n_jobs = n_jobs
        self.seed = seed
        self.backend = backend
        self.memory_limit = memory_limit
        self.progress = progress

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike = None, **fit_params: Any) -> Self:
        """Fit and rank the candidates.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_cases, n_features)
        y : array-like of shape (n_cases,) or (n_cases, n_outputs)
        groups : array-like of shape (n_cases,), optional
            A case is OOB for a tree only if the tree drew no row of its group.
        **fit_params
            For the estimator's `fit`. `sample_weight`, of shape (n_cases,), also weights the metric, and goes to the
            last step of a Pipeline.

        Returns
        -------
        OOBSearch

        Raises
        ------
        InputError
            As soon as a candidate's OOB predictions support no claim about new cases, as with duplicate rows.
        """
        check_integer(self.seed, "seed", min_value=0)
        make_options(backend=self.backend, memory_limit=self.memory_limit)  # before the first, slow, fit
        grid = list(ParameterGrid(self.param_grid))
        if not grid:
            raise InputError(f"param_grid must give at least one candidate, got {self.param_grid!r}.")
        if y is None:
            raise InputError("OOBSearch requires y to be passed, but the target y is None.")
        X, y, groups = indexable(X, y, groups)
        data = TrainingData(X, y, groups, fit_params)
        estimators = [build_candidate(self.estimator, parameters, self.seed) for parameters in grid]
        evaluator = CandidateEvaluator(self.metric, self.backend, self.memory_limit, data)
        candidates = zip(estimators, range(len(grid)), grid, strict=True)
        if len(grid) == 1 or len(y) >= MIN_CASES_FOR_THREADS:
            outputs = (evaluator.evaluate(*candidate, self.n_jobs) for candidate in candidates)
        else:
            parallel = Parallel(self.n_jobs, return_as="generator_unordered", batch_size=1)
            outputs = parallel(delayed(evaluator.evaluate)(*candidate, None) for candidate in candidates)
        with ProgressBar(self.progress, "Fitting candidates", len(grid)) as progress_bar:
            results, model_index, best_model = collect_results(outputs, progress_bar)

        comparison = compare_results(results, self.seed)
        results_by_name = {result.name: result for result in results}
        best = results_by_name[comparison.best]
        if best.grid_index != model_index:
            # The ranking uses only the cases that all candidates cover. The seeds make a second fit the same model.
            del best_model
            best_model = fit_candidate(estimators[best.grid_index], data, self.n_jobs)
        self.best_estimator_ = best_model
        self.best_index_ = best.grid_index
        self.best_params_ = grid[best.grid_index]
        self.best_score_ = comparison.reported
        self.corrected_score_ = comparison.corrected
        self.comparison_ = comparison
        self.results_ = make_results_table(comparison, results_by_name, grid)
        for finding in best.findings:
            if finding.severity is Severity.WARNING:
                warnings.warn(f"{finding.code}: {finding.message}", FindingWarning, stacklevel=2)
        return self

    def _get_best_estimator(self) -> Model:
        check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: ArrayLike) -> Array:
        """Return the best estimator's predictions, of shape (n_new,) or (n_new, n_outputs)."""
        return self._get_best_estimator().predict(X)

    @available_if(_has_method("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the best estimator's probabilities, of shape (n_new, n_classes)."""
        return self._get_best_estimator().predict_proba(X)

    @available_if(_has_method("predict_log_proba"))
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the best estimator's log probabilities, of shape (n_new, n_classes)."""
        return self._get_best_estimator().predict_log_proba(X)

    @available_if(_has_method("decision_function"))
    def decision_function(self, X: ArrayLike) -> Array:
        """Return the best estimator's decision values, of shape (n_new,) or (n_new, n_classes)."""
        return self._get_best_estimator().decision_function(X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> float:
        """Return the best estimator's own `score` on X and y, which is accuracy or R² whatever `metric` is."""
        score_params = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self._get_best_estimator().score(X, y, **score_params))

    @property
    def classes_(self) -> Array:
        """The best estimator's labels, of shape (n_classes,)."""
        return self._get_best_estimator().classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return int(self._get_best_estimator().n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """The column names of X, of shape (n_features,), if it has any."""
        return self._get_best_estimator().feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        estimator_tags = copy.deepcopy(get_tags(self.estimator))
        for name in ("estimator_type", "classifier_tags", "regressor_tags", "input_tags", "target_tags"):
            setattr(tags, name, getattr(estimator_tags, name))
        tags.target_tags.required = True
        return tags
