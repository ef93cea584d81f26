"""The evaluation of a subset of the cases, in time proportional to the size of the subset."""

from dataclasses import replace

from ..backends import Backend
from ..core.sums import OOBSums
from ..core.types import Array
from .context import EvaluationContext


def select_cases(context: EvaluationContext, rows: Array) -> EvaluationContext:
    """Return a context without a source for the cases at the indices `rows`. It may have no covered case."""
    target = context.target.transfer(lambda array: array[rows])
    if target.groups is not None:
        distinct_groups, target.groups = context.backend.xp.unique(target.groups, return_inverse=True)
        target.n_groups = len(distinct_groups)
    return context.derive(target=target, oob_sums=context.oob_sums.select(rows), n_draws=0, squared_deviations=None)


def transfer_cases(context: EvaluationContext, backend: Backend) -> EvaluationContext:
    """Return a context without a source whose per-case arrays reside on `backend`."""
    target = context.target.transfer(backend.asarray)
    oob_sums = OOBSums(backend.asarray(context.oob_sums.sums), backend.asarray(context.oob_sums.counts))
    transferred = replace(
        context, backend=backend, target=target, oob_sums=oob_sums, source=None, squared_deviations=None
    )
    transferred.summary = context.summary
    return transferred
