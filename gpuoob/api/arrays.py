"""`evaluate`: from in-bag counts and per-tree predictions to an Evaluation."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from ..analysis.bags import detect_mismatched_bags
from ..backends import Backend, get_array_backend, select_backend
from ..core.finding import Finding
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.sums import RegressionTotal
from ..core.target import Target
from ..core.types import ArrayLike
from ..engine.context import EvaluationContext, build_context
from ..engine.reducers import accumulate_source
from ..engine.task import Task
from ..errors import InputError
from ..evaluation import Evaluation, build_evaluation
from ..sources.base import Resources
from ..sources.factory import make_array_source, try_prediction_formats
from ..tasks.inference import get_declared_task, infer_task
from ..tasks.regression import REGRESSION
from ..validation.alignment import check_index_alignment, find_case_index
from ..validation.matrices import ArrayInputs, check_masked_elements, check_not_row_indices
from ..validation.options import CodeBase, EvaluationOptions, make_options
from ..validation.target import TargetInput


def evaluate(
    inbag: ArrayLike,
    predictions: ArrayLike,
    y: ArrayLike,
    *,
    task: str | None = None,
    classes: ArrayLike = None,
    code_base: CodeBase = None,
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
    """Evaluate an ensemble from its in-bag counts and per-tree predictions.

    Parameters
    ----------
    inbag : array-like of shape (n_cases, n_trees) or None
        How often each tree drew each case; 0 is OOB. With None, NaN or a mask in `predictions` marks in-bag elements.
    predictions : array-like of shape (n_cases, n_trees), (n_cases, n_trees, K), (n_cases,) or (n_cases, 1, K)
        Numbers, P(class 1) or labels; K class probabilities or outputs; or, without `inbag`, aggregated predictions.
    y : array-like of shape (n_cases,) or (n_cases, K)
        The true values or labels. For survival, a structured array of event and time, and `predictions` are risks.
    task : {"regression", "classification", "multilabel", "survival"}, optional
        By default it is inferred, where the input leaves no ambiguity.
    classes : array-like of shape (n_classes,), optional
        The order of the class axis. Of two classes, the second is positive.
    code_base : {0, 1, "labels"}, optional
        0 or 1 if the predictions are indices into `classes`, "labels" if they are labels.
    voting : {"soft", "hard"}, default="soft"
        Whether to average the probabilities, or to give each tree one vote.
    threshold : float, default=0.5
        For two classes, the probability above which the positive class is predicted.
    equality : {"positive", "negative"}, default="positive"
        The class of a probability that equals `threshold`.
    sample_weight : array-like of shape (n_cases,), optional
        The weights of the cases in the metrics.
    groups : array-like of shape (n_cases,), optional
        A tree counts for a case only if it drew no row of the case's group.
    choices : iterable of {"preprocessing", "features", "threshold", "model"}, default=()
        What was decided by looking at this y.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute. With "auto", where the arrays reside.
    memory_limit : int or str, optional
        Working memory, in bytes or as a size such as "2GB". By default, a quarter of what is free.
    progress : bool, default=False
        Whether to show a progress bar on stderr for long work.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> inbag = [[0, 2], [1, 0], [0, 0]]
    >>> evaluate(inbag, [[9, 0], [0, 9], [15, 17]], [8, 11, 14], task="regression").metrics["mse"]
    3.0
    """
    options = make_options(
        task=task,
        classes=classes,
        code_base=code_base,
        voting=voting,
        threshold=threshold,
        equality=equality or "positive",
        choices=choices,
        backend=backend,
        memory_limit=memory_limit,
        progress=progress,
    )
    check_index_alignment(inbag=inbag, predictions=predictions, y=y, sample_weight=sample_weight, groups=groups)
    case_index = find_case_index(y, predictions, inbag)
    y = TargetInput(y)
    inputs = ArrayInputs.from_arguments(inbag, predictions, y.n_cases)
    selected_backend = select_backend(backend, inputs.backend)

    def evaluate_task(task: Task) -> EvaluationContext:
        target = task.make_target(y, options, sample_weight, groups, selected_backend)
        context = _build_array_context(task, options, target, inputs, selected_backend)
        context.case_index = case_index
        return context

    with selected_backend.device_context():
        if _should_try_regression(y, options, inputs):
            with suppress(InputError):  # the task decides which error applies
                context = evaluate_task(REGRESSION)
                if context.summary.totals[RegressionTotal.N_FRACTIONAL].any():
                    return build_evaluation(context)
        return build_evaluation(evaluate_task(infer_task(y, options, inputs)))


def _should_try_regression(y: TargetInput, options: EvaluationOptions, inputs: ArrayInputs) -> bool:
    """A fractional y implies regression. The metrics show whether there is one, which saves a synchronization."""
    return (
        not inputs.is_dask
        and inputs.predictions.nbytes <= get_array_backend(y.array).max_speculative_bytes
        and get_declared_task(y, options) is None
        and y.array.dtype.kind == "f"
    )


def _build_array_context(
    task: Task, options: EvaluationOptions, target: Target, inputs: ArrayInputs, backend: Backend
) -> EvaluationContext:
    resources = Resources(backend, options.get_memory_bytes(backend), options.progress)

    def accumulate(prediction_format: PredictionFormat, target: Target) -> EvaluationContext:
        source = make_array_source(inputs, prediction_format, resources, target)
        return build_context(
            task,
            options,
            target,
            accumulate_source(source),
            backend=backend,
            output_backend=inputs.backend,
            prediction_format=prediction_format,
            dtype=source.dtype,
            n_trees=source.n_trees,
            source=source,
        )

    # Groups hide elements, so the first pass ignores them, and validates everything that is OOB as given.
    ungrouped_target = target if target.groups is None else replace(target, groups=None, n_groups=0)
    prediction_formats = task.list_prediction_formats(inputs, target, options)
    context = try_prediction_formats(prediction_formats, lambda candidate: accumulate(candidate, ungrouped_target))
    if inputs.predictions.dtype.kind != "b":
        task.check_prediction_format(context)
    if inputs.is_aggregated or inputs.has_aggregated_columns:
        context.target = target
        context.n_trees = None
        context.source = None
        return context
    n_elements = target.n_cases * inputs.predictions.shape[1]
    findings: list[Finding] = []
    if inputs.inbag is None:
        check_masked_elements(context.summary.n_oob, n_elements)
        _check_not_aggregated_probabilities(context)
    else:
        check_not_row_indices(context.n_draws / n_elements, target.n_cases)
        findings += detect_mismatched_bags(context, has_draws=context.n_draws > 0)
    if target.groups is not None:
        context = accumulate(context.prediction_format, target)
    context.input_findings = findings
    return context


def _check_not_aggregated_probabilities(context: EvaluationContext) -> None:
    kind, n_columns, _ = context.prediction_format
    if kind != PredictionKind.NUMBERS and n_columns == 1 and context.n_trees == 2:
        counts = context.oob_sums.counts
        if bool(((counts == 0) | ((counts == 2) & (abs(context.oob_sums.sums[:, 0] - 1) < 1e-6))).all()):
            raise InputError("predictions looks like two classes' aggregated probabilities. Pass predictions[:, 1].")
