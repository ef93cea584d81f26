"""The report data of a comparison."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from ..analysis.ranking import Candidate
from ..core.finding import Finding
from ..report.data import ColumnStyle, ComparisonData, Figure, Notice, Section, Table
from ..report.figures.comparison import CandidateStatus, Difference, draw_differences
from ..report.figures.style import get_rows_height
from ..report.formatting import format_number
from ..utils.formatting import format_values
from .messages import list_bias_codes, make_notice

JSON_ATTRIBUTES = ("metric", "best", "reported", "corrected", "indistinguishable", "n_cases", "n_shared", "table")
MAX_NAMES = 6
LEGEND_HEIGHT_INCHES = 0.2


class ComparisonLike(Protocol):
    """What this layer needs of `Comparison`, which is in a layer above."""

    @property
    def metric(self) -> str: ...
    @property
    def metric_description(self) -> str: ...
    @property
    def table(self) -> Sequence[Candidate]: ...
    @property
    def corrected(self) -> float: ...
    @property
    def indistinguishable(self) -> Sequence[Hashable]: ...
    @property
    def n_cases(self) -> int: ...
    @property
    def n_shared(self) -> int: ...
    @property
    def has_ensemble_correction(self) -> bool: ...
    @property
    def findings(self) -> Sequence[tuple[Hashable, Finding]]: ...


def _get_status(rank: int, candidate: Candidate) -> CandidateStatus:
    if rank == 0:
        return CandidateStatus.BEST
    return CandidateStatus.WORSE if candidate.distinguishable else CandidateStatus.NOT_SIGNIFICANT


def make_differences_figure(comparison: ComparisonLike) -> Figure:
    differences = [
        Difference(candidate.name, candidate.difference, candidate.se, _get_status(rank, candidate))
        for rank, candidate in enumerate(comparison.table)
    ]
    draw = partial(draw_differences, differences=differences, metric_name=comparison.metric)
    return Figure(draw, get_rows_height(len(differences)) + LEGEND_HEIGHT_INCHES)


def _make_table(comparison: ComparisonLike) -> Table:
    number_columns = [(heading, ColumnStyle.NUMBER) for heading in (comparison.metric, "Difference", "Paired SE")]
    rows = [
        (str(row.name), *map(format_number, (row.value, row.difference, row.se)), _get_status(rank, row).value)
        for rank, row in enumerate(comparison.table)
    ]
    return Table([("Candidate", ColumnStyle.LABEL), *number_columns, ("Status", ColumnStyle.LABEL)], rows)


def _describe_scope(comparison: ComparisonLike) -> str:
    return (
        f"{len(comparison.table)} candidates by {comparison.metric} ({comparison.metric_description}), on the "
        f"{comparison.n_shared:,} of {comparison.n_cases:,} cases that all of them cover."
    )


def _describe_conclusion(comparison: ComparisonLike) -> str:
    best = comparison.table[0]
    corrections = (
        "selection and finite-ensemble corrections" if comparison.has_ensemble_correction else "selection correction"
    )
    if comparison.indistinguishable:
        significance = f"not significantly different from {format_values(comparison.indistinguishable, MAX_NAMES)}"
    else:
        significance = "significantly better than every other candidate"
    return (
        f"{best.name!r} is best, with {comparison.metric} {format_number(best.value)}; with the {corrections}, expect "
        f"{format_number(comparison.corrected)}. It is {significance}. "
        "The correction does not replace an untouched test set."
    )


def _merge_findings(comparison: ComparisonLike) -> Iterator[Notice]:
    """Yield each code once, with the first candidate's message and the names of the others."""
    findings_by_code: dict[str, list[tuple[Hashable, Finding]]] = {}
    for name, finding in comparison.findings:
        findings_by_code.setdefault(finding.code, []).append((name, finding))
    for (first_name, finding), *others in findings_by_code.values():
        suffix = f" Also found in {format_values([name for name, _ in others], MAX_NAMES)}." if others else ""
        yield make_notice(finding)._replace(message=f"In {first_name!r}: {finding.message}{suffix}")


def _get_json_fields(comparison: ComparisonLike) -> dict[str, Any]:
    findings = [
        {"candidate": name, "code": finding.code, "message": finding.message} for name, finding in comparison.findings
    ]
    return {**{name: getattr(comparison, name) for name in JSON_ATTRIBUTES}, "findings": findings}


def build_comparison_data(comparison: ComparisonLike) -> ComparisonData:
    """Collect the report of a comparison. This runs no analysis."""
    table = _make_table(comparison)
    sections = [
        Section(
            "Differences from the best",
            figures=[make_differences_figure(comparison)],
            note="Paired on the same cases, so the sampling error that the candidates share cancels.",
        ),
        Section(
            "Candidates",
            tables=[table],
            note="Not significant: not significantly different from the best, allowing for the number of candidates.",
        ),
    ]
    return ComparisonData(
        title="Out-of-bag comparison",
        scope=_describe_scope(comparison),
        conclusion=_describe_conclusion(comparison),
        is_biased=bool(list_bias_codes(finding for _, finding in comparison.findings)),
        notices=list(_merge_findings(comparison)),
        sections=sections,
        get_json_fields=partial(_get_json_fields, comparison),
        table=table,
    )
