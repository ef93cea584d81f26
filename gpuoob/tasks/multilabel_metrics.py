"""The metrics that count a case's misclassified outputs."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np

from ..backends import CPU, Backend
from ..backends.portable.outputs import predict_outputs
from ..core.outputs import get_column_bounds
from ..core.sums import OOBSums
from ..core.target import Target
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.metric import Linearization, Statistic
from ..engine.reducers import concatenate_chunks
from ..engine.running_sums import RunningSumReducer


def get_output_classes(target: Target) -> Array:
    assert target.output_classes is not None  # `Multilabel.encode_y` sets them
    return target.output_classes


class OutputDecoder(NamedTuple):
    """Converts the columns of `core.outputs` to class indices, (..., n_cases, n_outputs)."""

    backend: Backend
    column_bounds: Array
    thresholds: Array

    @classmethod
    def from_context(cls, context: EvaluationContext) -> Self:
        output_classes = get_output_classes(context.target)
        rule = context.options.decision_rule
        thresholds = [rule.get_decision_threshold(len(classes), context.rtol) for classes in output_classes]
        return cls(context.backend, get_column_bounds(output_classes), np.array(thresholds, np.float64))

    def predict(self, oob_sums: OOBSums) -> Array:
        return predict_outputs(self.backend, oob_sums, self.column_bounds, self.thresholds)

    def decode(self, indicators: Array) -> Array:
        one_tree = OOBSums(indicators, self.backend.xp.ones(len(indicators), np.int32))
        return predict_outputs(self.backend, one_tree, self.column_bounds, np.full(len(self.column_bounds) - 1, 0.5))


@cache_in_context
def get_encoded_y(context: EvaluationContext) -> Array:
    """Return y as (n_cases, n_outputs) class indices."""
    return OutputDecoder.from_context(context).decode(context.target.y_true)


@dataclass(frozen=True)
class OutputErrors(Statistic):
    """The weighted mean over cases of the fraction of misclassified outputs, or of whether there is any."""

    is_subset: bool
    is_complement: bool = False
    has_curve = True

    def _score_cases(self, decoder: OutputDecoder, y_encoded: Array, oob_sums: OOBSums) -> Array:
        n_errors = (decoder.predict(oob_sums) != y_encoded).sum(axis=-1)
        losses = (n_errors > 0).astype(np.float64) if self.is_subset else n_errors / y_encoded.shape[1]
        return 1 - losses if self.is_complement else losses

    def linearize(self, context: EvaluationContext, oob_sums: OOBSums, case_weights: Array) -> Linearization:
        scores = self._score_cases(OutputDecoder.from_context(context), get_encoded_y(context), oob_sums)
        weight_sum = case_weights.sum()
        value = (scores * case_weights).sum() / weight_sum
        return Linearization(float(value), (scores - value) / weight_sum)

    def _sum_scores(self, decoder: OutputDecoder, y_encoded: Array, weights: Array, oob_sums: OOBSums) -> Array:
        """Return (n_trees, 2): the weighted score and the weight of the covered cases."""
        weights = weights * (oob_sums.counts > 0)
        scores = self._score_cases(decoder, y_encoded, oob_sums)
        return decoder.backend.xp.stack([(scores * weights).sum(axis=1), weights.sum(axis=1)], axis=1)

    def compute_curve(self, context: EvaluationContext, analysis: str, is_cumulative: bool) -> Array:
        backend = context.backend
        trees = slice(0, context.require_source(analysis).n_trees)
        decoder = OutputDecoder.from_context(context)
        y_encoded = get_encoded_y(context)
        weights = context.get_case_weights()

        def make_reducer(rows: slice) -> RunningSumReducer:
            function = partial(self._sum_scores, decoder, y_encoded[rows], weights[rows])
            return RunningSumReducer(backend, function, trees, is_cumulative=is_cumulative)

        ranges = context.reduce_source(analysis, make_reducer, 64 * context.prediction_format.n_columns)
        totals = reduce(np.add, (CPU.asarray(concatenate_chunks(backend, chunks)) for chunks in ranges))
        return totals[:, 0] / totals[:, 1]


HAMMING_LOSS = OutputErrors(is_subset=False)
SUBSET_ERROR = OutputErrors(is_subset=True)
SUBSET_ACCURACY = OutputErrors(is_subset=True, is_complement=True)
