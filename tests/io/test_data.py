import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

from gpuoob import InputError
from gpuoob.io.schema import ModelSchema, get_model_schema

DataTable = pytest.importorskip("gpuoob.io.data").DataTable

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RNG.normal(size=40),
        "day": ["2024-01-02"] * 40,
        "kind": RNG.choice(["None", "two\nlines", "a;b|é"], 40),
        "b": np.r_[RNG.random(39), np.nan],
        "flag": RNG.random(40) < 0.5,
    }
)
WRITERS = {
    "plain.csv": lambda path: FRAME.to_csv(path, index=False),
    "index.csv.gz": FRAME.to_csv,
    "short_header.tsv": lambda path: FRAME.to_csv(path, sep="\t", index_label=False),
    "excel.csv": lambda path: path.write_text("\ufeffSurvey;;;;\n" + FRAME.to_csv(sep=";", decimal=",") + ";;;;;\n"),
    "windows.csv": lambda path: FRAME.to_csv(path, encoding="cp1252"),
    "unicode.txt": lambda path: FRAME.to_csv(path, sep="\t", encoding="utf-16"),
    "table.zip": FRAME.to_csv,
    "index.parquet": lambda path: FRAME.set_axis(pd.Index(np.arange(40) ** 2, name="visit")).to_parquet(path),
}


def read_table(path, target, features=None, n_features=None, extras=()):
    table = DataTable(path, [target])
    indices = table.find_features(ModelSchema(features, n_features), [target], extras)
    X = table.get_features(ModelSchema(features or list(map(table.raw_table.get_name, indices))), indices)
    return (
        X,
        table.get_column(target, "y").to_values(),
        {name: table.get_column(name, "groups").to_values() for name in extras},
    )


@pytest.mark.parametrize("name", WRITERS)
def test_table_is_read_exactly(tmp_path, name):
    WRITERS[name](tmp_path / name)
    X, y, extras = read_table(tmp_path / name, "kind", n_features=4)
    pd.testing.assert_frame_equal(X, FRAME.drop(columns="kind"), check_exact=True)
    assert (y.tolist(), extras) == (FRAME["kind"].tolist(), {})


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data.csv").write_text("id,a,B,site,y\n1,0.5,2,7,1\n2,1.5,3,7,0\n")
    return tmp_path / "data.csv"


def test_features_select_and_order(data):
    X, y, extras = read_table(data, "Y", features=["b", "a"], extras=["site"])
    assert (list(X), X.to_numpy().tolist()) == (["b", "a"], [[2, 0.5], [3, 1.5]])
    assert (y.tolist(), extras["site"].tolist()) == ([1, 0], [7, 7])


@pytest.mark.parametrize(("count", "names"), [(2, "a B"), (3, "id a B"), (4, "id a B site")])
def test_feature_count_decides_about_ids_and_groups(data, count, names):
    assert list(read_table(data, "y", n_features=count, extras=["site"])[0]) == names.split()


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("z", {}, "no columns named 'z'. It has 'id', 'a'"),
        ("y", {"features": ["c"]}, "no columns named 'c'"),
        ("a", {"features": ["a"]}, "one of the model's features"),
        ("y", {"n_features": 9}, "has 9 features"),
    ],
)
def test_invalid_column_selection_is_rejected(data, target, options, message):
    with pytest.raises(InputError, match=message):
        read_table(data, target, **options)


@pytest.mark.parametrize("cell", ["(2,5)", "1.200,5", "#DIV/0!"])
def test_invalid_number_is_located(tmp_path, cell):
    (tmp_path / "data.csv").write_text(f"a;y\n1,5;0\n{cell};1\n")
    with pytest.raises(InputError, match=r"column 'a' of .*, data row 2: expected a number"):
        read_table(tmp_path / "data.csv", "y")


def test_codes_that_resemble_numbers_stay_text(tmp_path):
    (tmp_path / "data.csv").write_text("a,y\n250.10,0\nV45.8,1\n")
    assert read_table(tmp_path / "data.csv", "y")[0]["a"].tolist() == ["250.10", "V45.8"]


@pytest.mark.parametrize("labels", [["NA", "EU"], ["null", "None"], ["007", "7"], ["TRUE", "FALSE"], ["1.1", "1.10"]])
@pytest.mark.parametrize("columns", [["code"], [1], make_column_selector(pattern="code")])
def test_columns_are_parsed_as_the_model_expects(labels, columns):
    X = pd.DataFrame({"age": [1, 2, 3], "code": [*labels, None]})
    y = [*labels, labels[0]]
    encoder = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    preprocessor = make_column_transformer((encoder, columns), remainder="passthrough")
    schema = get_model_schema(make_pipeline(preprocessor, DecisionTreeClassifier()).fit(X, y))
    X.assign(y=y).to_csv("data.csv")
    table = DataTable("data.csv", ["y"])
    pd.testing.assert_frame_equal(table.get_features(schema, table.find_features(schema, ["y"])), X)
    assert table.get_column("y", "y", schema.classes).to_values().tolist() == y


def test_worksheet_with_the_target_is_read_below_its_title():
    pytest.importorskip("openpyxl")
    model = make_pipeline(OrdinalEncoder(), DecisionTreeClassifier()).fit([["007"], ["010"]], ["TRUE", "FALSE"])
    with pd.ExcelWriter("data.xlsx") as writer:
        for name in ("About", "Data"):
            pd.DataFrame([["Survey", "2024"]]).to_excel(writer, sheet_name=name, header=False, index=False)
        pd.DataFrame({"code": [7, 10], "y": [True, False]}).to_excel(writer, sheet_name="Data", startrow=2, index=False)
    table = DataTable("data.xlsx", ["y"])
    schema = get_model_schema(model)
    assert table.get_features(schema, table.find_features(schema, ["y"])).tolist() == [["007"], ["010"]]
    assert table.get_column("y", "y", schema.classes).to_values().tolist() == ["TRUE", "FALSE"]


def test_new_rows_are_read_with_their_ids(data):
    table = DataTable(data, ["a"])
    schema = ModelSchema(["a"])
    assert table.get_features(schema, table.find_features(schema)).to_numpy().tolist() == [[0.5], [1.5]]
    assert (table.get_row_ids().name, table.get_row_ids().values.tolist()) == ("id", [1, 2])


def test_numbers_and_booleans_give_a_numeric_array_without_feature_names(tmp_path):
    (tmp_path / "data.csv").write_text("a,b,c,d,y\n0.1,1,TRUE,,0\n0.2,,FALSE,,1\n0.3,3,,,1\n")
    X = DataTable("data.csv", ["y"]).get_features(ModelSchema(), range(4))
    expected = np.array([[0.1, 1, 1, np.nan], [0.2, np.nan, 0, np.nan], [0.3, 3, np.nan, np.nan]])
    np.testing.assert_array_equal(X, expected, strict=True)


def test_other_spellings_of_a_class_are_matched(tmp_path):
    (tmp_path / "data.csv").write_text("a,y\n1,gue\u0301ri\n2,MORT\n3, mort.\n", encoding="utf-8")
    y = DataTable("data.csv", ["y"]).get_column("y", "y", ["guéri", "mort"]).to_values()
    assert y.tolist() == ["guéri", "mort", "mort"]


@pytest.mark.parametrize(("cell", "expected"), [("3", 3), ("2.5", 2.5), (" 2,5", 2.5), ("NA", np.nan)])
def test_cell_after_the_sample_is_parsed(tmp_path, cell, expected):
    (tmp_path / "data.csv").write_text("a;y\n" + "1;0\n" * 1200 + f"{cell};1\n")
    np.testing.assert_array_equal(read_table("data.csv", "y")[0]["a"], [1] * 1200 + [expected])
