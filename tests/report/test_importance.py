"""The figures and sections of importance by class and of outliers."""

import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

import gpuoob
from gpuoob import plot
from gpuoob.report_data import build_report_data

figure_module = pytest.importorskip("matplotlib.figure")
X, Y = load_wine(return_X_y=True, as_frame=True)


def test_plots_show_class_importances_and_outlier_scores():
    result = gpuoob.evaluate_model(RandomForestClassifier(20, random_state=0).fit(X, Y), X, Y)
    first_ax, second_ax = figure_module.Figure().subplots(2)
    frame = result.importance(local=True).to_frame()
    assert_allclose(plot.class_importance(result, first_ax).images[0].get_array(), frame.filter(like="class_"))
    assert [label.get_text()[:8] for label in first_ax.get_yticklabels()] == [name[:8] for name in frame.index]
    widths = [bar.get_width() for bar in plot.outliers(result, second_ax).patches]
    assert_allclose(widths, result.compute_outlier_scores().to_frame()["score"][:20])
    with pytest.raises(gpuoob.InputError, match="local=True"):
        plot.class_importance(result.importance(), first_ax)


def test_page_reports_the_features_of_a_pipeline_that_mixes_columns():
    model = make_pipeline(PCA(2), RandomForestClassifier(20, random_state=0)).fit(X, Y)
    sections = build_report_data(gpuoob.evaluate_model(model, X, Y), with_analyses=True).sections
    by_title = {section.title: section for section in sections}
    assert {"Importance by class", "Impurity importance", "Outliers"} <= by_title.keys()
    assert [row[0] for row in by_title["Feature tests"].tables[0].rows] == ["pca0", "pca1"]
