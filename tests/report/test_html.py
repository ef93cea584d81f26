"""The HTML pages, parsed as a browser would parse them."""

import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuoob
from gpuoob.report import html
from gpuoob.report.formatting import format_number
from gpuoob.report_data import build_comparison_data, build_report_data

from .examples import (
    SPECIAL_CHARACTER_LABELS,
    Page,
    evaluate_classification,
    evaluate_regression,
    make_regression_arrays,
)

matplotlib = pytest.importorskip("matplotlib")

CURVE_TITLE = "Error as trees are added"
COVERAGE_TITLE = "OOB trees per case"
SUSPECTS_TITLE = "Possibly mislabeled cases"


def test_page_shows_result_in_order():
    result = evaluate_regression(60, 4, choices=["features"])
    page = Page(result.to_html())
    interval = result.interval()
    data = build_report_data(result, interval=interval)
    expected = [
        data.conclusion,
        *(finding.message for finding in result.findings),
        *(f"{name} {format_number(value)}" for name, value in result.metrics.items()),
        f"90% interval {format_number(interval.low)} to {format_number(interval.high)}",
        "calibrated by simulation",
        data.aggregation,
        data.decision_rule,
        data.choices,
    ]
    assert re.search(".*".join(map(re.escape, expected)), page.text)
    assert page.get_texts("code")[::2] == [
        "uncovered_cases",
        "informed_choices",
        "no_better_than_baseline",
        "few_trees",
    ]
    assert page.get_texts("h2") == ["Metrics", "Method", CURVE_TITLE, COVERAGE_TITLE, SUSPECTS_TITLE, "Residuals"]


def test_page_shows_the_given_interval():
    result = evaluate_regression()
    assert "80% interval" in html.render_page(build_report_data(result, True, result.interval("rmse", 0.8)))
    assert "interval" not in " ".join(Page(html.render_page(build_report_data(result, True, None))).get_texts("p"))


def test_page_is_identical_on_every_backend(backend):
    arrays = make_regression_arrays(2000, 6)
    markup = backend.evaluate(*arrays).to_html()
    reference = gpuoob.evaluate(*arrays, backend="numpy").to_html()
    assert Page(markup).text.replace(f"{backend.name} backend", "numpy backend") == Page(reference).text
    assert re.findall('base64,[^"]+', markup) == re.findall('base64,[^"]+', reference) != []


def test_page_omits_sections_that_need_per_tree_data():
    inbag, predictions, y = make_regression_arrays()
    accumulator = gpuoob.Accumulator(y, backend="numpy")
    accumulator.update(inbag, predictions)
    aggregated = gpuoob.evaluate(None, predictions[:, 0].copy(), y, backend="numpy")
    for result, titles in [
        (accumulator.result(), [COVERAGE_TITLE, SUSPECTS_TITLE, "Residuals"]),
        (aggregated, ["Residuals"]),
    ]:
        page = Page(result.to_html())
        assert page.get_texts("h2") == ["Metrics", "Method", *titles]
        assert ("90%" in page.text) == (result is not aggregated)


def test_page_has_residuals_per_output():
    page = Page(evaluate_regression(60, 20, (2,), sample_weight=np.arange(60.0)).to_html())
    assert page.get_texts("h2")[-2:] == [f"Residuals of output {k} (2 outputs)" for k in (0, 1)]
    assert "weighted by sample_weight" in page.text


def test_page_lists_classes_with_highest_error():
    result = evaluate_classification(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    page = Page(result.to_html())
    worst_indices = np.argsort(-result.class_errors, kind="stable")[:10]
    assert page.get_texts("td")[-40::4] == result.classes[worst_indices].tolist()
    assert page.get_texts("td")[-38::4] == [format_number(error) for error in result.class_errors[worst_indices]]


def test_page_escapes_labels_without_warnings():
    result = evaluate_classification(SPECIAL_CHARACTER_LABELS)
    comparison = gpuoob.compare(dict.fromkeys(SPECIAL_CHARACTER_LABELS, result))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pages = Page(result.to_html()), Page(comparison.to_html())
    for page in pages:
        assert "script" not in page.tags
        assert {*SPECIAL_CHARACTER_LABELS[:2], r"猫\x1b\n"} <= set(page.get_texts("td"))
        assert {SPECIAL_CHARACTER_LABELS[1], r"猫\x1b\n"} <= set(page.get_texts("text"))


def test_forest_page_has_importance_by_feature_name():
    ensemble = pytest.importorskip("sklearn.ensemble")
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=SPECIAL_CHARACTER_LABELS)
    y = X[SPECIAL_CHARACTER_LABELS[0]]
    forest = ensemble.RandomForestRegressor(10, random_state=0).fit(X, y)
    page = Page(gpuoob.evaluate_model(forest, X, y, backend="numpy").to_html())
    assert page.get_texts("h2")[-4:] == ["Permutation importance", "Feature tests", "Impurity importance", "Outliers"]
    assert page.get_texts("td")[-12] == SPECIAL_CHARACTER_LABELS[0]
    assert page.get_texts("text").count(SPECIAL_CHARACTER_LABELS[0]) == 2
    assert "script" not in page.tags


def test_page_has_no_external_references():
    markup = evaluate_classification(["a", "b"]).to_html()
    page = Page(markup)
    assert not re.search(r"https?:|@import|<script|<link", markup)
    ids = [value for name, value in page.attributes if name == "id"]
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    links = {link for link in links + re.findall(r"url\((.*?)\)", markup) if not link.startswith("data:image/png")}
    assert len(ids) == len(set(ids))
    assert links and links <= {f"#{name}" for name in ids}


@pytest.mark.parametrize("shape", [(100_000, 3), (10, 20_000)])
def test_page_size_is_bounded_for_large_results(shape):
    assert len(evaluate_regression(*shape).to_html().encode()) < 200_000


def test_comparison_page_lists_every_candidate():
    comparison = gpuoob.compare({f"bias {k}": evaluate_regression(bias=1 + k / 20) for k in range(100)})
    markup = comparison.to_html()
    page = Page(markup)
    assert build_comparison_data(comparison).conclusion in page.get_texts("p")
    assert page.get_texts("td")[::5] == [row.name for row in comparison.table]
    assert page.get_texts("td")[3::5] == [format_number(row.se) for row in comparison.table]
    assert len(markup) < 100_000


def test_page_is_independent_of_threads_and_rcparams():
    result = evaluate_regression()
    expected = result.to_html()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "svg.image_inline": False}):
        before = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(3) as pool:
            assert set(pool.map(lambda _: result.to_html(), range(3))) == {expected}
        assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_page_bytes_repeat_across_processes_without_pyplot(tmp_path):
    code = (
        "import sys; from tests.report.examples import evaluate_classification; "
        "evaluate_classification(['a', '猫']).to_html(sys.argv[1]); assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "page.html"], check=True, cwd=Path(__file__).parents[2])
    assert (tmp_path / "page.html").read_bytes() == evaluate_classification(["a", "猫"]).to_html().encode()


def test_save_page_rejects_unwritable_path(tmp_path):
    with pytest.raises(gpuoob.InputError, match="cannot be written"):
        html.save_page("page", tmp_path / "absent" / "page.html")


def test_fragment_styles_are_scoped():
    page = Page(evaluate_regression()._repr_html_())
    assert not {"html", "head", "body", "title"} & set(page.tags)
    assert page.tags.count("svg") == 3
    (style_sheet,) = page.get_texts("style")
    selectors = ",".join(re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/|@media[^{]*\{", "", style_sheet))).split(",")
    assert {selector.split()[0] for selector in selectors} == {".gpuoob"}


def test_only_fragment_renders_without_matplotlib(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    for result in (
        evaluate_classification(["a", "b"]),
        gpuoob.compare({"a": evaluate_regression(), "b": evaluate_regression(bias=1)}),
    ):
        page = Page(result._repr_html_())
        assert "'report' extra" in page.text and "table" in page.tags and "svg" not in page.tags
        with pytest.raises(gpuoob.BackendError, match="'report' extra"):
            result.to_html(tmp_path / "page.html")
    assert not list(tmp_path.iterdir())
