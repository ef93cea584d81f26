import json

import numpy as np
import pandas as pd
import pytest

from gpuoob import InputError
from gpuoob.io.r_objects import read_r_object
from gpuoob.io.readers import read_arrays, read_bundle
from gpuoob.io.schema import ModelSchema

from .helpers import FIXTURES, load_bundle, load_files

rdata = pytest.importorskip("rdata")
DataTable = pytest.importorskip("gpuoob.io.data").DataTable

DIRECTORIES = sorted(path.parent for path in FIXTURES.glob("r/*/expected.json"))


def test_all_ten_cases_are_present():
    assert len(DIRECTORIES) == 10


@pytest.mark.parametrize("file_name", ["csv", "case.rds", "case.RData"])
@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_r_files_reproduce_the_package_result(directory, file_name):
    expected = json.loads((directory / "expected.json").read_text())
    if file_name == "csv":
        bundle = load_files(directory / "inbag.csv", directory / "predictions.csv", directory / "y.csv")
    else:
        bundle = load_bundle(directory / file_name)
    oob = bundle.inbag == 0
    counts = oob.sum(1)
    covered = counts > 0
    assert oob.shape == (expected["n_cases"], expected["n_trees"])
    assert counts.tolist() == expected["derived"]["oob_times"]

    kind = expected["prediction_values"]
    if kind == "numbers":
        assert (bundle.task, bundle.classes, bundle.code_base) == (None, None, None)
        means = (bundle.predictions * oob).sum(1)[covered] / counts[covered]
        assert np.mean((means - bundle.y[covered]) ** 2) == pytest.approx(expected["peer"]["error"], rel=1e-11)
        return
    levels = expected["levels"]
    y_encoded = np.array([levels.index(label) for label in bundle.y])
    if (kind, file_name) == ("level_codes", "csv"):
        assert (bundle.classes, bundle.code_base) == (None, None)  # a CSV file does not record them
    else:
        assert (bundle.task, list(bundle.classes)) == ("classification", levels)
        assert bundle.code_base == {"level_codes": 1, "labels": 0, "probabilities": None}[kind]
    if kind == "probabilities":
        means = (bundle.predictions * oob[..., None]).sum(1)[covered] / counts[covered, None]
        error = np.mean((1 - means[np.arange(len(means)), y_encoded[covered]]) ** 2)
        assert error == pytest.approx(expected["peer"]["error"], rel=1e-11)
        return
    codes = bundle.predictions - (kind == "level_codes")
    votes = np.stack([((codes == k) & oob).sum(1) for k in range(len(levels))], axis=1)
    assert votes.tolist() == expected["derived"]["vote_counts"]
    reported = np.array(expected["peer"]["oob_prediction"])[covered]
    assert np.mean(reported != bundle.y[covered]) == pytest.approx(expected["peer"]["error"])


def test_masked_matrix_with_text_row_names(tmp_path):
    np.save(tmp_path / "y.npy", np.arange(10.0))
    bundle = load_files(None, FIXTURES / "ten_by_ten.csv", tmp_path / "y.npy")
    assert bundle.predictions.shape == (10, 10)
    np.testing.assert_array_equal(bundle.predictions[0], [np.nan, np.nan, 7, 8, 2, 1, np.nan, 5, 3, 2])


def test_factor_supplies_class_order_and_codes(tmp_path):
    y = pd.Categorical(["4", "1", "2"], categories=["4", "2", "1"])
    codes = np.array([[1.0, 1], [3, 3], [2, 3]])
    rdata.write_rds(tmp_path / "a.RDS", {"inbag": np.zeros((3, 2)), "predictions": codes, "y": y})
    bundle = load_bundle(tmp_path / "a.RDS")
    assert (bundle.classes, bundle.code_base, bundle.y.tolist()) == (["4", "2", "1"], 1, ["4", "1", "2"])


def test_labels_in_a_csv_beside_a_factor_are_not_codes(tmp_path):
    rdata.write_rds(tmp_path / "y.rds", pd.Categorical(["4", "1", "2"], categories=["4", "2", "1"]))
    (tmp_path / "p.csv").write_text('"","V1","V2"\n"1","1",NA\n"2",NA,"2"\n"3","2","1"\n')
    bundle = load_files(None, tmp_path / "p.csv", tmp_path / "y.rds")
    assert (bundle.classes, bundle.code_base, bundle.y.tolist()) == ([4, 2, 1], "labels", [4, 1, 2])


def test_probabilities_in_order_of_first_appearance_are_sorted(tmp_path):
    probabilities = np.random.default_rng(0).random((4, 2, 3))
    rdata.write_rds(tmp_path / "a.rds", {"predictions": probabilities, "y": np.array([7.0, 3, 3, 7])})
    bundle = load_bundle(tmp_path / "a.rds")
    assert bundle.classes == [3, 7]
    np.testing.assert_array_equal(bundle.predictions, probabilities[:, ::-1].transpose(0, 2, 1))


def test_data_frame_is_a_data_table(tmp_path):
    frame = pd.DataFrame({"a": [0.1, 0.2], "kind": pd.Categorical(["v", "u"]), "b": [3.0, np.nan]}, index=[4, 9])
    rdata.write_rds(tmp_path / "data.rds", frame)
    table = DataTable("data.rds", ["kind"])
    indices = table.find_features(ModelSchema(), ["kind"])
    X = table.get_features(ModelSchema(), indices)
    y = table.get_column("kind", "y").to_values()
    assert table.get_row_ids().values.tolist() == [4, 9]
    assert (indices, y.tolist()) == ([0, 2], ["v", "u"])
    np.testing.assert_array_equal(X, [[0.1, 3], [0.2, np.nan]])
    with pytest.raises(InputError, match="no columns named 'other'"):
        table.get_column("other", "y")


def test_bundle_without_y_lists_its_entries(tmp_path):
    rdata.write_rda(tmp_path / "a.RData", {"predictions": np.zeros((2, 2)), "y_encoded": np.zeros(2)})
    with pytest.raises(InputError, match=r"named 'y'.*'y_encoded'"):
        load_bundle(tmp_path / "a.RData")


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]])
@pytest.mark.parametrize("y", [np.array([True, False, True]), np.array([1.0, 0, 1])])
def test_positive_class_does_not_depend_on_row_order(y, order):
    positive = np.array([0.75, 0.125, 0.5])[order]
    columns = [positive, 1 - positive] if y[order][0] else [1 - positive, positive]
    predictions = np.stack(columns, axis=1)[..., None]
    rdata.write_rds("a.rds", {"inbag": np.zeros((3, 1)), "predictions": predictions, "y": y[order]})
    bundle = load_bundle("a.rds")
    assert (bundle.classes, bundle.predictions[:, 0, 1].tolist()) == ([0, 1], positive.tolist())


@pytest.mark.parametrize("class_names", [["yes", "no"], ["no", "yes"]])
def test_factor_levels_order_the_class_axis(class_names):
    rdata.write_rds("y.rds", pd.Categorical(["yes", "no"], ["no", "unused", "yes"]))
    frame = pd.DataFrame({"yes.1": [0.75, 0.125], "no.1": [0.25, 0.875]})
    frame[[f"{name}.1" for name in class_names]].to_csv("p.csv")
    bundle = load_files(None, "p.csv", "y.rds")
    assert (bundle.classes, bundle.predictions[:, 0, 1].tolist()) == (["no", "yes"], [0.75, 0.125])


def test_unused_levels_are_dropped_unless_predicted_or_requested():
    y = pd.Categorical(["b", "d"], ["a", "b", "c", "d"])
    rdata.write_rds("a.rds", {"predictions": np.array([[2, np.nan], [3, 4]]), "y": y})
    bundle = load_bundle("a.rds")
    assert (bundle.classes, bundle.code_base) == (["b", "c", "d"], 0)
    np.testing.assert_array_equal(bundle.predictions, [[0, np.nan], [1, 2]])
    assert load_bundle("a.rds", list("abcd")).classes == list("abcd")


def test_unsupported_object_is_named():
    rdata.write_rds("a.rds", {"predictions": np.array([1j, 2j]), "y": np.zeros(2)})
    with pytest.raises(InputError, match=r"'predictions' in a\.rds must be .* class 'complex'"):
        load_bundle("a.rds")
    rdata.write_rds("frame.rds", pd.DataFrame({"a": [1.0]}))
    with pytest.raises(InputError, match=r"must be list\(inbag, predictions, y\).* class 'data\.frame'"):
        load_bundle("frame.rds")


def test_r_object_exposes_nested_lists():
    rdata.write_rds("fit.rds", {"forest": {"nodes": [np.array([1.0]), np.array([2.0, 3])]}})
    nodes = read_r_object("fit.rds").entries["forest"].entries["nodes"].items
    assert [node.to_array().array.tolist() for node in nodes] == [[1], [2, 3]]


def test_row_names_show_that_a_frame_was_shuffled_after_the_fit():
    arrays = read_bundle(FIXTURES / "r" / "special_cases" / "shuffled_after_fit.rds")
    with pytest.raises(InputError, match="data frame was shuffled"):
        read_arrays({}, known_arrays=arrays)
