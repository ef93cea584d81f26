"""Sections are found automatically, reuse cached analyses, and scale to many classes."""

import sys
import tracemalloc
from collections import Counter
from functools import cache

import numpy as np
import pytest

import gpuoob
from gpuoob import plot
from gpuoob.backends import CPU
from gpuoob.report_data import build_report_data, sections

from .examples import Page, evaluate_classification, evaluate_regression

NEW_SECTION = """
from gpuoob.report.data import Section
from gpuoob.tasks.regression import Regression

ORDER = 15
TASK = Regression

def build_sections(context, interval):
    yield Section("Case count", paragraphs=[f"<{context.target.n_cases}>"])

def get_json_fields(context):
    return {"case_count": context.target.n_cases}
"""


def test_new_section_needs_only_one_file(monkeypatch, tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "case_count.py").write_text(NEW_SECTION)
    monkeypatch.setattr(sections, "__path__", [*sections.__path__, str(tmp_path)])
    monkeypatch.setattr(sections, "_import_modules", cache(sections._import_modules.__wrapped__))
    result = evaluate_regression()
    page = Page(result.to_html())
    del sys.modules[f"{sections.__name__}.case_count"]
    assert page.get_texts("h2")[:3] == ["Metrics", "Case count", "Method"]
    assert "<60>" in page.get_texts("p")
    assert result.to_dict()["case_count"] == 60
    assert "case_count" not in evaluate_classification(["a", "b"]).to_dict()


@pytest.mark.parametrize("model_name", ["RandomForestRegressor", "RandomForestClassifier"])
def test_second_display_runs_no_backend_operation(monkeypatch, model_name):
    pytest.importorskip("matplotlib")
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = (X[:, 0] > 0).astype(int)
    model = getattr(pytest.importorskip("sklearn.ensemble"), model_name)(10, random_state=0).fit(X, y)
    result = gpuoob.evaluate_model(model, X, y, backend="numpy")
    call_counts = Counter()

    def count_calls(name, operation):
        def run_operation(*args, **kwargs):
            call_counts[name] += 1
            return operation(*args, **kwargs)

        return run_operation

    for name in ("accumulate", "sum_staged_losses", "sum_permutation_losses", "launch_portable", "fetch_totals"):
        monkeypatch.setattr(type(CPU), name, count_calls(name, getattr(type(CPU), name)))
    fragment = result._repr_html_()
    assert call_counts["sum_permutation_losses"] and call_counts["sum_staged_losses"]
    call_counts.clear()
    assert result._repr_html_() == fragment
    assert not call_counts


def test_reports_form_no_dense_confusion_matrix_for_many_classes():
    figure_module = pytest.importorskip("matplotlib.figure")
    n_classes = 1500
    y = np.arange(2 * n_classes) // 2
    votes = np.repeat(np.where(y < 1400, y, 0)[:, None], 2, axis=1)
    result = gpuoob.evaluate(np.zeros_like(votes), votes, y, classes=np.arange(n_classes), code_base="labels")
    # These need memory per case and class, so they run before the measurement.
    result.curve()
    dict(result.metrics)
    assert result.baseline_metrics and result.findings
    evaluate_classification(["a", "b"]).to_dict()
    tracemalloc.start()
    str(result)
    document = result.to_dict()
    data = build_report_data(result, with_analyses=True)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * n_classes**2
    assert document["confusion"] is None
    assert document["confusion_entries"] == [[label, label if label < 1400 else 0, 2] for label in range(n_classes)]
    assert ("1400", "2", "1", "0") in [table.rows[0] for section in data.sections for table in section.tables]
    ax = plot.confusion(result, figure_module.Figure().add_subplot())
    fractions = ax.images[0].get_array()
    assert (fractions.shape, fractions[7, 7], fractions[280, 0]) == ((300, 300), 1, 1)
    assert ax.get_ylabel() == "True class, in bins of 5"
