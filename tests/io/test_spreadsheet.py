"""Workbooks that LibreOffice saved, and formula errors in them and in text files."""

from pathlib import Path

import numpy as np
import pytest

from gpuoob import InputError
from gpuoob.io.schema import ModelSchema

from .helpers import FIXTURES, load_texts, load_vector

DataTable = pytest.importorskip("gpuoob.io.data").DataTable


@pytest.fixture(params=["ods", "xls", "xlsm", "xlsx"])
def table(request):
    return DataTable(FIXTURES / f"spreadsheets/formulas.{request.param}", ["size"])


def parse_feature(table, name, categories=()):
    return table.parse_feature(table.raw_table.find_column(name), categories).to_list()


def test_workbook_gives_calculated_values_despite_errors_in_other_columns(table):
    expected_columns = {
        "size": [0.1, 0.2, -3],
        "kind": ["élan", "ash tree", None],
        "day": ["2024-01-02", "2024-01-03", "2024-02-29"],
        "flag": [True, False, True],
        "lookup": [2, None, 3],
    }
    assert {name: parse_feature(table, name) for name in expected_columns} == expected_columns
    with pytest.raises(InputError, match="data row 3: expected a label, got no value"):
        table.get_column("kind", "y").to_values()


@pytest.mark.parametrize(
    ("name", "row", "cell"),
    [("ratio", 2, "#DIV/0!"), ("count", 3, "#REF!"), ("label", 2, r"#NAME\?"), ("root", 3, "(#VALUE!|Err:502)")],
)
def test_formula_error_is_located_in_any_role(table, name, row, cell):
    expected_message = f"column '{name}' of .*, data row {row}: .* got '{cell}'"
    for labels in ((), ("ash", "oak")):
        with pytest.raises(InputError, match=expected_message):
            parse_feature(table, name, labels)
        for role in ("y", "groups"):
            with pytest.raises(InputError, match=expected_message):
                table.get_column(name, role, labels)


def test_binary_workbook_is_rejected_by_extension():
    Path("data.XLSB").write_bytes((FIXTURES / "spreadsheets/formulas.xlsx").read_bytes())
    with pytest.raises(InputError, match=r"got data\.XLSB\. Save it as \.xlsx"):
        DataTable("data.XLSB", ["size"])


@pytest.mark.parametrize("cell", ["#REF!", "#BEZUG!", "#¡VALOR!", "#¿NOMBRE?", "#ДЕЛ/0!"])
def test_formula_error_in_exported_text_is_not_a_label(cell):
    with pytest.raises(InputError, match="data row 2: expected a value instead of a formula error"):
        load_vector(f"site\na\n{cell}\na\n", 3)


def test_formula_error_in_a_matrix_is_located():
    with pytest.raises(InputError, match="data row 2, column 'b': expected a number, got '#NUM!'"):
        load_texts("a,b\n0,1\n1,0\n", "a,b\n1.5,2\n3,#NUM!\n", "y\n1.5\n2.5\n")


def test_labels_that_resemble_formula_errors_are_kept():
    assert load_vector("site\n#1\n#FF0000\n#wow!\n#1\n", 4).tolist() == ["#1", "#FF0000", "#wow!", "#1"]
    Path("data.csv").write_text("kind,y\n#REF!,1\nash,2\n")
    X = DataTable("data.csv", ["y"]).get_features(ModelSchema(categories={0: ["#REF!", "ash"]}), [0])
    np.testing.assert_array_equal(X, [["#REF!"], ["ash"]])
