"""The text and JSON reports."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuoob
from gpuoob.analysis.importance import Importance
from gpuoob.report.formatting import format_number
from gpuoob.report.json import table_report_to_dict
from gpuoob.report.text import render_table_report
from gpuoob.report_data import build_importance_data

from .examples import SPECIAL_CHARACTER_LABELS, evaluate_classification, evaluate_regression

COMMON_KEYS = [
    "format",
    "task",
    "backend",
    "rule",
    "metrics",
    "coverage",
    "findings",
    "invalid_estimate",
    "baseline_metrics",
]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(np.nan, "undefined"), (0.123456, "0.1235"), (-12345.6, "-12,346"), (9999.6, "10,000"), (1e13, "1e+13")],
)
def test_format_number(value, expected):
    assert format_number(value) == expected


def test_text_has_four_parts_then_findings():
    result = evaluate_regression(60, 4, choices=["features"])
    lines = str(result).splitlines()
    assert lines[0] == "Out-of-bag evaluation: regression, numpy backend"
    assert [line[0] for line in lines[1:] if line[0] != " "] == ["1", "2", "3", "4", *"!" * len(result.findings)]
    text = " ".join(str(result).split())
    assert f"mse = {result.metrics['mse']:.4g}" in text and f"r2 {result.metrics['r2']:.4g}" in text
    assert "optimistically biased (informed_choices)" in text


def test_text_escapes_control_characters():
    result = evaluate_classification(SPECIAL_CHARACTER_LABELS[1:])
    comparison = gpuoob.compare(dict.fromkeys(SPECIAL_CHARACTER_LABELS, result))
    for text in (str(result), str(comparison)):
        assert "\x1b" not in text and r"猫\x1b\n" in text


def test_evaluation_json_has_format_1_keys():
    assert list(evaluate_regression().to_dict()) == COMMON_KEYS
    result = evaluate_classification(["b", "a"], threshold=0.4)
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert list(document) == [*COMMON_KEYS, "confusion", "class_metrics", "class_errors"]
    assert document["rule"] == {
        "description": "Class 'a' if its probability is above 0.4; ties are assigned to 'a'.",
        "voting": "soft",
        "threshold": 0.4,
        "equality": "positive",
        "classes": ["b", "a"],
        "weighted": False,
        "n_groups": None,
        "choices": [],
    }
    assert document["metrics"] == dict(result.metrics)
    assert document["confusion"] == result.confusion.tolist()
    assert document["class_errors"] == result.class_errors.tolist()
    assert document["coverage"]["by_class"] == {"b": [65, 65], "a": [65, 65]}
    assert document["findings"] == [{"code": each.code, "message": each.message} for each in result.findings] != []


def test_json_has_null_for_undefined_metric():
    assert gpuoob.evaluate(None, np.arange(9) / 2, np.full(9, 0.5)).to_dict()["metrics"]["r2"] is None


def test_comparison_json_has_format_1_keys():
    comparison = gpuoob.compare({"biased": evaluate_regression(bias=1), "unbiased": evaluate_regression()})
    document = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    scalar_keys = ["metric", "best", "reported", "corrected", "indistinguishable", "n_cases", "n_shared"]
    assert list(document) == ["format", *scalar_keys, "table", "findings"]
    assert (document["best"], document["corrected"]) == ("unbiased", comparison.corrected)
    assert list(document["table"][1]) == ["name", "value", "difference", "se", "distinguishable"]
    assert list(document["findings"][0]) == ["candidate", "code", "message"]


def test_importance_text_is_sorted_and_json_is_not():
    importance = Importance(("a", "b"), np.array([1.0, 2.0]), np.array([0.5, np.nan]))
    data = build_importance_data(evaluate_regression(60, 100), importance)
    rows = [line.split() for line in render_table_report(data).splitlines()[-2:]]
    assert rows == [["b", "2", "undefined"], ["a", "1", "0.5"]]
    expected = {"task": "regression", "names": ["a", "b"], "mean": [1, 2], "se": [0.5, None], "findings": []}
    assert table_report_to_dict(data) == {"format": 1, "label": "Importance", **expected}


@pytest.mark.skipif(sys.hexversion < 0x030F0000, reason="needs lazy imports")
def test_text_and_json_import_no_page_library():
    code = (
        "import sys; from tests.report.examples import evaluate_classification;"
        "result = evaluate_classification(['a', 'b']); str(result); result.to_dict();"
        "assert not {'matplotlib', 'jinja2', 'scipy.special'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
