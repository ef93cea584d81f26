"""Ranks the evaluated candidates of a search."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.ranking import rank_summaries
from ..comparison import Comparison
from ..core.finding import Finding
from ..models.imported import Model
from ..utils.progress import ProgressBar
from .candidates import CandidateResult, Parameters


def collect_results(
    outputs: Iterable[tuple[CandidateResult, Model]], progress_bar: ProgressBar
) -> tuple[list[CandidateResult], int, Model]:
    """Return the results in the order of the grid, and the index and the model of the one with the lowest loss."""
    results = []
    best_model = None
    best_key = (np.inf, 0)
    for result, model in outputs:
        results.append(result)
        if best_model is None or (result.loss, result.grid_index) < best_key:
            best_model = model
            best_key = (result.loss, result.grid_index)
        del model  # otherwise it is held during the next fit
        progress_bar.advance(1)
    return sorted(results, key=lambda result: result.grid_index), best_key[1], best_model


def compare_results(results: list[CandidateResult], seed: int) -> Comparison:
    with results[0].summary.context.backend.device_context():
        ranking = rank_summaries({result.name: result.summary for result in results}, seed)
    findings_by_name: dict[Any, tuple[Finding, ...]] = {result.name: result.findings for result in results}
    findings = tuple((row.name, finding) for row in ranking.table for finding in findings_by_name[row.name])
    return Comparison(**vars(ranking), findings=findings)


def make_results_table(
    comparison: Comparison, results_by_name: Mapping[Any, CandidateResult], grid: list[Parameters]
) -> pd.DataFrame:
    results = [results_by_name[row.name] for row in comparison.table]
    index = pd.Index([result.grid_index for result in results], name="candidate")
    # As objects, None stays None and 5 stays an integer beside 0.5.
    parameters = pd.DataFrame([grid[grid_index] for grid_index in index], index, dtype=object).add_prefix("param_")
    scores = pd.DataFrame(comparison.table, index).drop(columns="name").rename(columns={"value": comparison.metric})
    return parameters.join(scores).assign(fit_seconds=[result.fit_seconds for result in results])
