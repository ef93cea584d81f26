"""The report's plots, for Matplotlib. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from typing import TYPE_CHECKING

from .analysis.importance import Importance
from .comparison import Comparison
from .engine.task import Task
from .errors import InputError, import_optional
from .evaluation import Evaluation
from .report.data import Figure
from .report_data.comparison import make_differences_figure
from .report_data.sections import confusion as confusion_section
from .report_data.sections import probabilities as probabilities_section
from .report_data.sections import residuals as residuals_section
from .report_data.sections import survival as survival_section
from .report_data.sections.coverage import make_coverage_figure
from .report_data.sections.curve import make_curve_figure
from .report_data.sections.importance import make_class_importance_figure, make_importance_figure
from .report_data.sections.outliers import make_outliers_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "calibration",
    "class_importance",
    "comparison",
    "confusion",
    "coverage",
    "curve",
    "importance",
    "outliers",
    "precision_recall",
    "residuals",
    "survival",
]


def curve(result: Evaluation, ax: "Axes | None" = None, *, metric: str | None = None) -> "Axes":
    """Plot a metric after trees 1 to t.

    Parameters
    ----------
    result : Evaluation
    ax : Axes, optional
    metric : str, optional
        As for `Evaluation.curve`; "class_errors" gives a line per class.

    Returns
    -------
    Axes
    """
    _check_evaluation(result, "curve")
    return _draw_figure(result._run(make_curve_figure, metric), ax)


def coverage(result: Evaluation, ax: "Axes | None" = None) -> "Axes":
    """Plot the histogram of OOB trees per case, against the binomial distribution of equal OOB probabilities.

    Parameters
    ----------
    result : Evaluation
        Not of aggregated predictions.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _check_evaluation(result, "coverage")
    return _draw_figure(result._run(make_coverage_figure), ax)


def confusion(result: Evaluation, ax: "Axes | None" = None) -> "Axes":
    """Plot the confusion matrix, shaded by each cell's fraction of its true class.

    Parameters
    ----------
    result : Evaluation
        Of classification. Cells are annotated for up to 10 classes; over 300, consecutive classes share a cell.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _check_evaluation(result, "confusion", confusion_section.TASK)
    return _draw_figure(result._run(confusion_section.make_confusion_figure), ax)


def precision_recall(result: Evaluation, ax: "Axes | None" = None) -> "Axes":
    """Plot precision against recall over all thresholds, with a dotted line for a constant predictor.

    Parameters
    ----------
    result : Evaluation
        Of classification. It shows the second of two classes, or each of the five largest against the rest.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _check_evaluation(result, "precision_recall", probabilities_section.TASK)
    return _draw_figure(result._run(probabilities_section.make_precision_recall_figure), ax)


def calibration(result: Evaluation, ax: "Axes | None" = None) -> "Axes":
    """Plot the observed fraction of a class against its mean OOB probability, in ten bins of equal width.

    Parameters
    ----------
    result : Evaluation
        Of classification. It shows the same classes as `precision_recall`.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _check_evaluation(result, "calibration", probabilities_section.TASK)
    return _draw_figure(result._run(probabilities_section.make_calibration_figure), ax)


def residuals(result: Evaluation, ax: "Axes | None" = None, *, output: int = 0) -> "Axes":
    """Plot the residuals (y - prediction) against the OOB prediction. More than 1,000 cases are binned, not sampled.

    Parameters
    ----------
    result : Evaluation
        Of regression.
    ax : Axes, optional
    output : int, default=0
        The column of a y of shape (n_cases, K).

    Returns
    -------
    Axes
    """
    _check_evaluation(result, "residuals", residuals_section.TASK)
    return _draw_figure(result._run(residuals_section.make_residuals_figure, output), ax)


def survival(result: Evaluation, ax: "Axes | None" = None) -> "Axes":
    """Plot the Kaplan-Meier curve of each quartile of OOB risk.

    Parameters
    ----------
    result : Evaluation
        Of survival.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _check_evaluation(result, "survival", survival_section.TASK)
    return _draw_figure(result._run(survival_section.make_survival_figure), ax)


def importance(result: Evaluation | Importance, ax: "Axes | None" = None) -> "Axes":
    """Plot the 20 most important features, with one standard error.

    Parameters
    ----------
    result : Evaluation or Importance
        An evaluation of a model, or what its `importance` or `compute_impurity_importance` returned.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not isinstance(result, Importance):
        _check_evaluation(result, "importance")
        result = result.importance()
    return _draw_figure(make_importance_figure(result), ax)


def class_importance(result: Evaluation | Importance, ax: "Axes | None" = None) -> "Axes":
    """Plot the importance of the 20 most important features within each of the first 20 classes.

    Parameters
    ----------
    result : Evaluation or Importance
        An evaluation of a classifier, or what its `importance(local=True)` returned.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not isinstance(result, Importance):
        _check_evaluation(result, "class_importance")
        result = result.importance(local=True)
    return _draw_figure(make_class_importance_figure(result), ax)


def outliers(result: Evaluation, ax: "Axes | None" = None) -> "Axes":
    """Plot the 20 highest outlier scores, labeled by row index and class.

    Parameters
    ----------
    result : Evaluation
        Of a forest.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _check_evaluation(result, "outliers")
    return _draw_figure(result._run(make_outliers_figure), ax)


def comparison(comparison: Comparison, ax: "Axes | None" = None) -> "Axes":
    """Plot the 20 best candidates' differences from the best, with one paired standard error.

    Parameters
    ----------
    comparison : Comparison
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not isinstance(comparison, Comparison):
        raise InputError(f"The comparison plot needs a Comparison, got {type(comparison).__name__}.")
    return _draw_figure(make_differences_figure(comparison), ax)


def _check_evaluation(result: Evaluation, plot_name: str, task_class: type[Task] = Task) -> None:
    if not isinstance(result, Evaluation):
        raise InputError(f"The {plot_name} plot needs an Evaluation, got {type(result).__name__}.")
    if not isinstance(result._context.task, task_class):
        raise InputError(f"The {plot_name} plot needs a result of {task_class.name}, got one of {result.task}.")


def _draw_figure(figure: Figure, ax: "Axes | None") -> "Axes":
    if ax is None:
        ax = import_optional("matplotlib.pyplot", "report").subplots(layout="constrained")[1]
    figure.draw(ax)
    return ax
