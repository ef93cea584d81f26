import sys

import numpy as np
import pytest

from gpuoob.cli.imports import defer_scikit_learn_imports

from .helpers import list_imported_modules

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports need Python 3.15")


def test_pipeline_is_evaluated_without_unrelated_estimators():
    pytest.importorskip("polars")
    import joblib
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=80), "color": rng.choice(["red", "blue"], 80)})
    y = np.where(X["size"] + rng.normal(size=80) > 0, "yes", "no")
    encoder = make_column_transformer((OneHotEncoder(), ["color"]), (SimpleImputer(), ["size"]))
    model = make_pipeline(encoder, RandomForestClassifier(41, oob_score=True, random_state=0)).fit(X, y)
    joblib.dump(model, "model.joblib")
    X.assign(y=y).to_csv("data.csv", index=False)
    arguments = ["--model", "model.joblib", "--trust-pickle", "--data", "data.csv", "--target", "y"]
    modules = list_imported_modules(["evaluate", *arguments, "--cases", "cases.csv"])
    probabilities = pd.read_csv("cases.csv").filter(like="yes").iloc[:, 0]
    np.testing.assert_allclose(probabilities, model[-1].oob_decision_function_[:, 1])
    assert "sklearn.ensemble._forest" in modules
    assert not modules & {"sklearn.svm", "sklearn.ensemble._gb"}


def test_model_that_needs_experimental_modules_loads():
    pytest.importorskip("polars")
    skops = pytest.importorskip("skops.io")
    ensemble = pytest.importorskip("imblearn.ensemble")
    X = np.random.default_rng(0).normal(size=(80, 2)).round(3)
    y = (X[:, 0] > 0.5) * 1
    skops.dump(ensemble.BalancedBaggingClassifier(random_state=0).fit(X, y), "model.skops")
    np.savetxt("data.csv", np.c_[X, y], "%g", ",", header="first,second,y", comments="")
    assert "imblearn" in list_imported_modules(["evaluate", "--model=model.skops", "--data=data.csv", "--target=y"])


def test_import_settings_are_restored_after_an_error():
    with pytest.raises(KeyError), defer_scikit_learn_imports():
        assert sys.get_lazy_imports() == "all"
        raise KeyError
    assert (sys.get_lazy_imports(), sys.get_lazy_imports_filter()) == ("normal", None)
