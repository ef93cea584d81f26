"""What limits a result."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto


class Severity(Enum):
    WARNING = auto()  # changes the meaning of the primary metric, so it is a Python warning too
    INFO = auto()


# Most severe first.
SEVERITIES = {
    "mismatched_bags": Severity.WARNING,
    "inverted_mask": Severity.WARNING,
    "duplicate_rows": Severity.WARNING,
    "fitted_preprocessing": Severity.WARNING,
    "uncovered_class": Severity.WARNING,
    "uncovered_cases": Severity.WARNING,
    "omitted_rows": Severity.INFO,
    "informed_choices": Severity.INFO,
    "unverified_bags": Severity.INFO,
    "no_better_than_baseline": Severity.INFO,
    "heavy_tailed_loss": Severity.INFO,
    "few_trees": Severity.INFO,
    "rare_outcome": Severity.INFO,
    "undefined_metric": Severity.INFO,
    "differs_from_model": Severity.INFO,
}


@dataclass(frozen=True)
class Finding:
    """One limit of a result: `code` is stable, and `message` gives the cause and the remedy."""

    code: str
    message: str

    @property
    def severity(self) -> Severity:
        return SEVERITIES[self.code]


def sort_by_severity(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: list(SEVERITIES).index(finding.code)))
