"""`evaluate_model`: from a fitted ensemble and its training data to an Evaluation."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from ..analysis.bags import detect_mismatched_bags
from ..backends import CPU, get_array_backend, select_backend
from ..core.ensemble import Ensemble
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.target import Target
from ..core.types import ArrayLike
from ..engine.context import ModelInput, build_context
from ..engine.reducers import Accumulation
from ..errors import InputError
from ..evaluation import Evaluation, build_evaluation
from ..models.features import get_column_names
from ..models.findings import (
    find_duplicate_rows,
    find_score_difference,
    find_supervised_preprocessing,
    find_unverified_bags,
)
from ..models.imported import FeaturePreparer, ImportedModel, Model, VerifiedSums
from ..models.importing import align_with_target, convert_classes, import_model, select_fitted_rows
from ..models.verification import accumulate_verified
from ..models.wrappers import Preprocessing, as_input_table, unwrap_model
from ..sources.base import Resources, Source
from ..sources.features import is_sparse
from ..sources.forest import ForestSource, make_ensemble_source
from ..sources.softmax import SoftmaxForest
from ..tasks import get_task
from ..validation.alignment import check_index_alignment, find_case_index
from ..validation.options import check_choices, make_options
from ..validation.target import TargetInput

# Cases x trees from which the traversal is expected to outweigh initializing CUDA and copying X.
GPU_MIN_ELEMENTS = 20_000_000


def evaluate_model(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    inbag: ArrayLike = None,
    task: str | None = None,
    classes: ArrayLike = None,
    code_base: None = None,
    voting: str = "soft",
    threshold: float = 0.5,
    equality: str | None = None,
    sample_weight: ArrayLike = None,
    groups: ArrayLike = None,
    choices: Iterable[str] = (),
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool = False,
) -> Evaluation:
    """Evaluate a fitted bagged ensemble on the X and y that it was fitted on.

    Parameters
    ----------
    model : estimator or list of estimators
        A fitted RandomForest, ExtraTrees or Bagging model, which may be in a Pipeline or a search; a LightGBM
        estimator or Booster with `boosting="rf"`; a ranger or randomForest fit from `load_model`; or, with `inbag`,
        a list of fitted estimators or an averaging Treelite model.
    X : array-like, DataFrame or sparse matrix of shape (n_cases, n_features)
        The training data. It may hold NaN, and text if the model takes text.
    y : array-like of shape (n_cases,) or (n_cases, n_outputs)
        The training target.
    inbag : array-like of shape (n_cases, n_trees), optional
        How often each tree drew each case, for a model that does not record it.
    equality : {"positive", "negative"}, default="negative"
        The class of a probability that equals `threshold`. The default is that of the model's own `predict`.
    task, classes, code_base, voting, threshold, sample_weight, groups, choices, backend, memory_limit, progress
        As for `evaluate`. `task` must be the model's, and `code_base` must be None.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> evaluate_model(forest, X, y).metrics["accuracy"] == forest.oob_score_
    True
    """
    if code_base is not None:
        raise InputError(f"code_base must be None, since a model records its own classes, got {code_base!r}.")
    options = make_options(
        task=task,
        classes=classes,
        voting=voting,
        threshold=threshold,
        equality=equality or "negative",
        choices=choices,
        backend=backend,
        memory_limit=memory_limit,
        progress=progress,
    )
    check_index_alignment(X=X, sample_weight=sample_weight, groups=groups)
    unwrapped = unwrap_model(model)
    preprocessing = unwrapped.preprocessing
    imported, X_prepared = import_model(unwrapped.model, preprocessing.transform(X), inbag)
    X, y, sample_weight, groups = (select_fitted_rows(imported, values) for values in (X, y, sample_weight, groups))
    y_input = TargetInput(y)
    ensemble = replace(imported.ensemble, classes=convert_classes(imported, y_input))
    if task not in (None, imported.task_name) and (task, imported.task_name) != ("classification", "multilabel"):
        raise InputError(f"task is {task!r}, but the model was fitted for {imported.task_name}.")
    if classes is None:
        options.classes = ensemble.classes
    if unwrapped.is_search_result:
        options.choices = check_choices([*options.choices, "model"])

    model_task = get_task(imported.task_name)
    with CPU.device_context():
        host_target = model_task.make_target(y_input, options, sample_weight, groups, CPU)
        model_task.check_target(host_target)
    prediction_format = model_task.get_model_format(host_target, options)
    ensemble = align_with_target(ensemble, host_target, X_prepared.shape[0], prediction_format.n_columns)
    input_backend = get_array_backend(X_prepared.data if is_sparse(X_prepared) else X_prepared)
    prefer_gpu = ensemble.has_trees and host_target.n_cases * len(ensemble.learners) >= GPU_MIN_ELEMENTS
    selected_backend = select_backend(backend, input_backend, prefer_gpu)

    with selected_backend.device_context():
        target = host_target.transfer(selected_backend.asarray)
        resources = Resources(selected_backend, options.get_memory_bytes(selected_backend), options.progress)
        source, verified = _accumulate(
            replace(imported, ensemble=ensemble),
            X_prepared,
            host_target,
            prediction_format,
            resources,
            partial(preprocessing.differs_from_training, X, y),
        )
        if verified.unverified_reason:  # otherwise the trees confirm the order, whatever the index
            check_index_alignment(X=X, y=y, inbag=inbag)
        context = build_context(
            model_task,
            options,
            target,
            Accumulation(verified.oob_sums, []),
            backend=selected_backend,
            output_backend=input_backend,
            prediction_format=prediction_format,
            dtype=source.dtype,
            n_trees=source.n_trees,
            source=source,
        )
        context.n_draws = verified.n_draws
        context.case_index = find_case_index(X, y)
        context.model_input = ModelInput(
            _get_feature_names(ensemble, preprocessing, X, X_prepared.shape[1]),
            partial(_prepare_new_cases, preprocessing, imported.prepare_features),
            None if preprocessing.keeps_columns(X_prepared.shape[1]) else partial(as_input_table, X),
        )
        context.input_findings = [
            *detect_mismatched_bags(context, has_draws=True),
            *find_supervised_preprocessing(preprocessing),
            *find_duplicate_rows(X_prepared, host_target),
            *find_score_difference(context, ensemble),
            *find_unverified_bags(verified.unverified_reason),
            *imported.findings,
        ]
        return build_evaluation(context)


def _accumulate(
    imported: ImportedModel,
    X: ArrayLike,
    host_target: Target,
    prediction_format: PredictionFormat,
    resources: Resources,
    is_mismatch_explained: Callable[[], bool],
) -> tuple[Source, VerifiedSums]:
    """Make the source and the first pass over it, which verifies X and y."""
    trees_per_iteration = imported.score_trees_per_iteration
    if trees_per_iteration:
        if prediction_format.is_votes:
            raise InputError("voting must be 'soft' for a model that averages raw scores, got 'hard'.")
        prediction_format = prediction_format._replace(kind=PredictionKind.NUMBERS)
    source = make_ensemble_source(imported.ensemble, X, prediction_format, resources, host_target.groups)
    if imported.accumulate is None or not isinstance(source, ForestSource):
        return source, accumulate_verified(source, host_target.y_true, is_mismatch_explained)
    verified = imported.accumulate(source, host_target)
    if not trees_per_iteration:
        return source, verified
    forest = SoftmaxForest(source, trees_per_iteration)
    oob_sums = forest.convert_sums(verified.oob_sums)
    return forest, verified._replace(oob_sums=oob_sums, n_draws=verified.n_draws // trees_per_iteration)


def _get_feature_names(
    ensemble: Ensemble, preprocessing: Preprocessing, X: ArrayLike, n_features: int
) -> tuple[str, ...]:
    names = ensemble.feature_names or preprocessing.get_output_names(get_column_names(X))
    return tuple(map(str, names or (f"x{index}" for index in range(n_features))))


def _prepare_new_cases(preprocessing: Preprocessing, prepare_features: FeaturePreparer, X: ArrayLike) -> ArrayLike:
    return prepare_features(preprocessing.transform(X))
