import joblib
import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from gpuoob import InputError
from gpuoob.io.models import load_model

skops_io = pytest.importorskip("skops.io")

X = np.random.default_rng(0).normal(size=(30, 3))
Y = (X[:, 0] > 0).astype(int)


def make_forest():
    return RandomForestClassifier(3, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        make_forest(),
        BaggingClassifier(KNeighborsClassifier(), 2),
        make_pipeline(ColumnTransformer([("fill", SimpleImputer(), [0])], remainder="passthrough"), make_forest()),
        GridSearchCV(make_forest(), {"max_depth": [1, 2]}, cv=KFold(2), scoring="accuracy"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_skops_model_loads_without_trust(tmp_path, model):
    skops_io.dump(model.fit(X, Y), tmp_path / "m.SKOPS")
    np.testing.assert_array_equal(
        load_model(tmp_path / "m.SKOPS", trust_pickle=False).predict_proba(X), model.predict_proba(X)
    )


@pytest.mark.parametrize("function", [make_forest, np.load])
def test_skops_rejects_untrusted_types_by_name(tmp_path, function):
    skops_io.dump(FunctionTransformer(function), tmp_path / "m.skops")
    with pytest.raises(InputError, match=rf"\.{function.__name__}'"):
        load_model(tmp_path / "m.skops", trust_pickle=True)


def test_pickle_requires_trust(tmp_path):
    joblib.dump(make_forest().fit(X, Y), tmp_path / "m.joblib")
    with pytest.raises(InputError, match="--trust-pickle"):
        load_model(tmp_path / "m.joblib", trust_pickle=False)
    assert len(load_model(tmp_path / "m.joblib", trust_pickle=True).estimators_) == 3


def test_treelite_checkpoint_loads_unless_truncated(tmp_path):
    treelite = pytest.importorskip("treelite")
    treelite.sklearn.import_model(make_forest().fit(X, Y)).serialize(tmp_path / "m.tl")
    assert load_model(tmp_path / "m.tl", trust_pickle=False).num_tree == 3
    (tmp_path / "m.tl").write_bytes((tmp_path / "m.tl").read_bytes()[:200])
    with pytest.raises(InputError, match="truncated"):
        load_model(tmp_path / "m.tl", trust_pickle=False)


@pytest.mark.parametrize("name", ["m.skops", "m.tl", "m.pkl"])
def test_invalid_model_file_is_rejected(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n" * 9)
    with pytest.raises(InputError, match="cannot be read as"):
        load_model(tmp_path / name, trust_pickle=True)


@pytest.mark.parametrize("name", ["BalancedRandomForestClassifier", "BalancedBaggingClassifier"])
def test_skops_imbalanced_learn_model_loads_without_trust(name):
    model = getattr(pytest.importorskip("imblearn.ensemble"), name)(n_estimators=2).fit(X, Y)
    skops_io.dump(model, "m.skops")
    np.testing.assert_array_equal(load_model("m.skops").predict_proba(X), model.predict_proba(X))
