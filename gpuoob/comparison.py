"""`compare`: several evaluations of the same cases, ranked."""

__lazy_modules__ = ["gpuoob.report", "gpuoob.report_data"]

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from .analysis.ranking import Ranking, rank_candidates
from .core.finding import Finding
from .errors import InputError
from .evaluation import Evaluation
from .report import html, json, text
from .report_data import build_comparison_data


@dataclass(frozen=True, repr=False)
class Comparison(Ranking):
    """Candidates ranked by a metric.

    Attributes
    ----------
    table : tuple of Candidate
        Best first, each with `name`, `value`, `difference`, `se` and `distinguishable`.
    corrected : float
        The best candidate's metric on new cases, corrected for its selection.
    findings : tuple of (name, Finding)
        The findings of every candidate.
    """

    findings: tuple[tuple[Hashable, Finding], ...]

    @property
    def best(self) -> Any:
        """The name of the best candidate."""
        return self.table[0].name

    @property
    def reported(self) -> float:
        """The best candidate's metric on the cases that selected it."""
        return self.table[0].value

    @property
    def indistinguishable(self) -> tuple[Any, ...]:
        """The names of the other candidates that are not significantly worse than the best."""
        return tuple(row.name for row in self.table[1:] if not row.distinguishable)

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as JSON data, with None for NaN."""
        return json.comparison_to_dict(build_comparison_data(self))

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return one self-contained page, and write it to `path` if there is one."""
        return html.save_page(html.render_page(build_comparison_data(self)), path)

    def _repr_html_(self) -> str:
        return html.render_fragment(build_comparison_data(self))

    def __str__(self) -> str:
        return text.render_comparison(build_comparison_data(self))

    def __repr__(self) -> str:
        return f"<Comparison best={self.best!r}, {self.metric}={self.reported:.6g}, corrected={self.corrected:.6g}>"


def compare(candidates: Mapping[Any, Evaluation], metric: str | None = None, seed: int = 0) -> Comparison:
    """Rank evaluations on the cases that all of them cover, and correct the best one's metric for its selection.

    Parameters
    ----------
    candidates : mapping of names to Evaluation
        At least two, with the same y, weights and groups.
    metric : str, optional
        Any of the evaluations' `metrics`. By default, the primary one.
    seed : int, default=0
        For the resampling.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If any candidate's OOB predictions support no claim about new cases. The message names the candidate.
    """
    requirement = "candidates must be a mapping from names to evaluations, such as {'deep': a, 'shallow': b}"
    if not isinstance(candidates, Mapping):
        raise InputError(f"{requirement}, got {type(candidates).__name__}.")
    for name, candidate in candidates.items():
        if not isinstance(candidate, Evaluation):
            raise InputError(f"{requirement}, got {type(candidate).__name__} for {name!r}.")
    if len(candidates) < 2:
        raise InputError(f"compare needs at least two candidates, got {len(candidates)}.")
    contexts = {name: evaluation._context for name, evaluation in candidates.items()}
    with next(iter(contexts.values())).backend.device_context():
        ranking = rank_candidates(contexts, metric, seed)
    findings = tuple((row.name, finding) for row in ranking.table for finding in candidates[row.name].findings)
    return Comparison(**vars(ranking), findings=findings)
