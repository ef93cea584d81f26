"""The attributes of an Evaluation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..analysis.coverage import Coverage, compute_coverage
from ..analysis.findings import collect_findings
from ..backends import CPU
from ..core.finding import Finding
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.metric import compute_metric


class Metrics(Mapping[str, float]):
    """A read-only mapping of the task's metrics. Each is computed when it is first read."""

    def __init__(self, context: EvaluationContext) -> None:
        self._context = context

    def __getitem__(self, name: str) -> float:
        return compute_metric(self._context, name)

    def __contains__(self, name: object) -> bool:
        return name in self._context.task.metrics

    def __iter__(self) -> Iterator[str]:
        return iter(self._context.task.metrics)

    def __len__(self) -> int:
        return len(self._context.task.metrics)

    def __repr__(self) -> str:
        return repr(dict(self))


def make_read_only(array: Array) -> Array:
    """Return a view that cannot be written. CuPy has no such flag, so a CuPy array must not be one that is reused."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationBase:
    _context: EvaluationContext

    def _run[Result](self, analysis: Callable[..., Result], *arguments: object) -> Result:
        """Call `analysis(context, *arguments)` on the context's device."""
        with self._context.backend.device_context():
            return analysis(self._context, *arguments)

    def _to_output_array(self, array: Array, *, has_column_axis: bool = False) -> Array:
        """Move a per-case array to where the inputs resided, and drop a last axis that y did not have."""
        context = self._context
        if has_column_axis and context.prediction_format.n_columns == 1 and not context.target.is_matrix:
            array = array[..., 0]
        with context.output_backend.device_context():
            return make_read_only(context.output_backend.asarray(array))

    def _compute_host_array(self, analysis: Callable[[EvaluationContext], Array | None]) -> Array | None:
        array = self._run(analysis)
        return None if array is None else make_read_only(array)

    @property
    def task(self) -> str:
        """The name of the task, such as "regression" or "classification"."""
        return self._context.task.name

    @property
    def backend(self) -> str:
        """Where the evaluation ran: "numpy" or "cupy"."""
        return self._context.backend.name

    @property
    def metrics(self) -> Mapping[str, float]:
        """Each metric of the task by name, over the covered cases; NaN where it is undefined."""
        return Metrics(self._context)

    @property
    def coverage(self) -> Coverage:
        """How many cases have an OOB tree, and how many OOB trees they have."""
        return self._run(compute_coverage)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What limits this result, most severe first."""
        return self._run(collect_findings)

    @property
    def classes(self) -> Array | None:
        """The labels, of shape (n_classes,), in the order of every class axis; None for regression.

        For multilabel, it holds an array of labels per output.
        """
        return self._compute_host_array(lambda context: context.target.declared_classes)

    @cached_property
    def y(self) -> Array:
        """y as evaluated, of shape (n_cases,) or (n_cases, K). Labels are on the host."""
        context = self._context
        with context.backend.device_context():
            y = context.task.decode_y(context.target).copy()
        return self._to_output_array(y) if context.task.has_numeric_y else make_read_only(y)

    @cached_property
    def predictions(self) -> Array:
        """Means, probabilities or vote fractions, of shape (n_cases,) or (n_cases, K); NaN where no tree is OOB."""
        return self._to_output_array(self._run(EvaluationContext.compute_means), has_column_axis=True)

    @cached_property
    def counts(self) -> Array | None:
        """The OOB trees per case, of shape (n_cases,); None for predictions that came aggregated."""
        if self._context.n_trees is None:
            return None
        return self._to_output_array(self._run(lambda context: context.oob_sums.counts.copy()))

    @cached_property
    def covered(self) -> Array:
        """Whether each case has an OOB tree, of shape (n_cases,)."""
        return self._to_output_array(self._run(lambda context: context.oob_sums.counts > 0))

    @cached_property
    def labels(self) -> Array | None:
        """The predicted labels on the host, of shape (n_cases,), masked where no tree is OOB; None for regression."""
        labels = self._run(self._context.task.predict_labels)
        if labels is None:
            return None
        mask = make_read_only(np.ma.getmaskarray(labels))
        return np.ma.MaskedArray(make_read_only(np.ma.getdata(labels)), mask, hard_mask=True)

    @cached_property
    def confusion(self) -> Array | None:
        """Cases or their weights, of shape (n_classes, n_classes), with a row per true class; None for regression."""
        return self._compute_host_array(self._context.task.compute_confusion)

    @property
    def class_errors(self) -> Array | None:
        """Each class's error rate, of shape (n_classes,), NaN if it has no covered case; None for regression."""
        return self._compute_host_array(self._context.task.compute_class_errors)

    def score[Score](self, function: Callable[[Array, Array], Score]) -> Score:
        """Apply a metric of your own to the covered cases, without weights.

        Parameters
        ----------
        function : callable
            Takes y and the OOB predictions, each with n_covered rows. For classification, those are probabilities.

        Returns
        -------
        object
            What `function` returns.
        """
        y = self.y
        backend = self._context.output_backend if y.dtype.kind in "biuf" else CPU
        with backend.device_context():
            is_covered = backend.asarray(self.covered)
            y = backend.asarray(y)[is_covered]
            predictions = backend.asarray(self.predictions)[is_covered]
        return function(y, predictions)
