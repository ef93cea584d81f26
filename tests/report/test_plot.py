"""Each plot draws the result's values."""

import math
import subprocess
import sys

import numpy as np
import pytest

import gpuoob
from gpuoob import plot
from gpuoob.analysis.importance import Importance

from .examples import evaluate_classification, evaluate_regression, make_regression_arrays

pytest.importorskip("matplotlib")


def get_texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().add_subplot()


@pytest.mark.parametrize("metric", [None, "mae"])
def test_curve_draws_the_metric(ax, metric):
    result = evaluate_regression()
    assert plot.curve(result, ax, metric=metric) is ax
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [np.arange(1, 21), result.curve(metric)])
    assert ax.get_ylabel() == f"OOB {metric or 'mse'}"


def test_curve_has_a_named_line_for_each_class(ax):
    result = evaluate_classification(["_a", r"$\b$", "c"])
    plot.curve(result, ax, metric="class_errors").figure.draw_without_rendering()
    np.testing.assert_array_equal(np.transpose([line.get_ydata() for line in ax.lines]), result.curve("class_errors"))
    assert get_texts(ax.get_legend().get_texts()) == ["_a", r"$\b$", "c"]


def test_coverage_draws_histogram_and_binomial(ax):
    result = evaluate_regression(60, 4)
    plot.coverage(result, ax)
    observed, edges, _ = ax.patches[0].get_data()
    np.testing.assert_array_equal(observed, np.bincount(result.counts, minlength=5))
    np.testing.assert_array_equal(edges, np.arange(6) - 0.5)
    p = (59 / 60) ** 60
    expected = [(k, 60 * math.comb(4, k) * p**k * (1 - p) ** (4 - k)) for k in range(5)]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected)


def test_coverage_of_many_trees_is_binned_and_loses_no_case(ax):
    inbag, predictions, y = make_regression_arrays(12, 5000)
    inbag[0] = 1
    plot.coverage(gpuoob.evaluate(inbag, predictions, y, backend="numpy"), ax)
    observed = ax.patches[0].get_data().values
    assert (len(observed) <= 100, observed[0], observed.sum()) == (True, 1, 12)
    assert ax.lines[0].get_ydata().sum() == pytest.approx(12, rel=1e-3)


def test_coverage_when_every_case_is_always_oob(ax):
    inbag, predictions, y = make_regression_arrays()
    plot.coverage(gpuoob.evaluate(0 * inbag, predictions, y, backend="numpy"), ax)
    assert ax.lines[0].get_xydata().tolist() == [[20, 60]]


@pytest.mark.parametrize("weights", [None, np.full(130, 0.5)])
def test_confusion_draws_row_fractions_and_totals(ax, weights):
    result = evaluate_classification(["c", "a", "b"], sample_weight=weights)
    plot.confusion(result, ax)
    matrix = result.confusion
    np.testing.assert_allclose(ax.images[0].get_array(), matrix / matrix.sum(axis=1, keepdims=True))
    assert {t.get_position()[::-1]: float(t.get_text()) for t in ax.texts} == dict(np.ndenumerate(matrix))
    assert get_texts(ax.get_xticklabels()) == get_texts(ax.get_yticklabels()) == ["c", "a", "b"]


def test_residuals_are_those_of_the_scored_cases(ax):
    weights = np.arange(60.0) % 3
    result = evaluate_regression(60, 3, (2,), sample_weight=weights)
    plot.residuals(result, ax, output=1)
    scored = result.covered & (weights > 0)
    predicted = result.predictions[scored, 1]
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [predicted, result.y[scored, 1] - predicted])


def test_many_residuals_are_binned_with_their_outliers(ax):
    inbag, predictions, y = make_regression_arrays(3000, 5)
    inbag[7] = 0
    y[7] = 100
    result = gpuoob.evaluate(inbag, predictions, y, backend="numpy")
    image = plot.residuals(result, ax).images[0]
    counts = image.get_array().filled(0)
    left, right, low, high = image.get_extent()
    predicted = result.predictions[result.covered]
    expected = np.histogram2d(y[result.covered] - predicted, predicted, counts.shape, [(low, high), (left, right)])[0]
    np.testing.assert_array_equal(counts, expected)
    assert (counts.sum(), counts[-1].sum()) == (result.coverage.n_covered, 1)


def test_constant_residuals_fall_in_one_bin(ax):
    result = gpuoob.evaluate(None, np.full(2000, 1.5), np.full(2000, 1.5), backend="numpy")
    assert plot.residuals(result, ax).images[0].get_array().max() == 2000


def test_importance_shows_the_top_twenty(ax):
    mean = np.arange(5000.0)
    plot.importance(Importance(tuple(f"x{k}" for k in range(5000)), mean, mean / 10), ax)
    top = mean[:-21:-1]
    assert [bar.get_width() for bar in ax.patches] == top.tolist()
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0].T, [0.9 * top, 1.1 * top])
    assert get_texts(ax.get_yticklabels()) == [f"x{k:.0f}" for k in top]
    assert ax.get_ylabel() == "Top 20 of 5,000 features"


def test_importance_names_are_literal_text(ax):
    names = (r"$\nonsense$", "a\x1b[2J\n", "start" + "-" * 200 + "end")
    plot.importance(Importance(names, np.array([3.0, 2, 1]), np.full(3, np.nan)), ax).figure.draw_without_rendering()
    assert get_texts(ax.get_yticklabels()) == [r"$\nonsense$", r"a\x1b[2J\n", "start-----…------end"]


def test_comparison_draws_differences_by_status(ax):
    comparison = gpuoob.compare({bias: evaluate_regression(bias=bias) for bias in (2, 0, 0.001)})
    plot.comparison(comparison, ax)
    drawn = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    for rank, (row, status) in enumerate(zip(comparison.table, ("Best", "Not significant", "Worse"), strict=True)):
        assert drawn[status] == [[row.difference, rank]]
        assert ax.collections[rank].get_segments()[0][:, 0].tolist() == [row.difference + s * row.se for s in (-1, 1)]
    assert get_texts(ax.get_yticklabels()) == [str(row.name) for row in comparison.table]


def test_inapplicable_plot_raises_with_cause(ax):
    aggregated = gpuoob.evaluate(None, np.arange(9) / 2, np.arange(9) / 3, backend="numpy")
    for draw, result, match in [
        (plot.curve, aggregated, "aggregated"),
        (plot.coverage, aggregated, "aggregated"),
        (plot.confusion, aggregated, "classification"),
        (plot.importance, aggregated, "evaluate_model"),
        (plot.residuals, evaluate_classification(["a", "b"]), "regression"),
        (plot.curve, aggregated.metrics, "needs an Evaluation"),
        (plot.class_importance, None, "needs an Evaluation, got NoneType"),
        (plot.comparison, aggregated, "needs a Comparison, got Evaluation"),
    ]:
        with pytest.raises(gpuoob.InputError, match=match):
            draw(result, ax)
    with pytest.raises(gpuoob.InputError, match="from 0 to 0"):
        plot.residuals(aggregated, ax, output=1)


def test_plot_creates_figure_without_axes():
    from matplotlib import pyplot

    figure = plot.coverage(evaluate_regression()).figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_import_does_not_load_matplotlib():
    code = "import sys, gpuoob.plot, gpuoob.report.html; gpuoob.plot.curve; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
