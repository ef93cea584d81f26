"""Collects what a report shows from a result's cached analyses. `gpuoob.report` renders it."""

from .comparison import build_comparison_data
from .evaluation import build_report_data, compute_default_interval
from .importance import build_importance_data

__all__ = ["build_comparison_data", "build_importance_data", "build_report_data", "compute_default_interval"]
