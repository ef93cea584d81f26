"""Tables in the formats and styles in which they are commonly saved."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from gpuoob import InputError
from gpuoob.io.bundle import parse_class_names

from .helpers import ROLES, assert_bundle_equal, load_files, load_texts, load_vector, make_arrays

pytest.importorskip("polars")

N_CASES = 40


def name_columns(frame):
    return frame.add_prefix("V")


def to_csv(frame, **options):
    return name_columns(frame).to_csv(index=False, **options)


def edit_lines(text, change):
    return "".join(change(text.splitlines(keepends=True)))


def make_delimiters(frame):
    return "," * (frame.shape[1] - 1)


WRITERS = {
    "header": to_csv,
    "bare": lambda f: f.to_csv(index=False, header=False),
    "pandas": lambda f: f.to_csv(),
    "pandas, no index": lambda f: f.to_csv(index=False),
    "index, no header": lambda f: f.to_csv(header=False),
    "shuffled index": lambda f: name_columns(f).set_axis(np.arange(N_CASES)[::-1] * 7).to_csv(),
    "index saved twice": lambda f: name_columns(f).rename_axis("Unnamed: 0").reset_index().to_csv(),
    "named index": lambda f: (
        name_columns(f).set_axis([f"p{i}" for i in range(N_CASES)]).rename_axis("patient").to_csv()
    ),
    "numbered patients": lambda f: name_columns(f).rename_axis("patient").to_csv(),
    "one name throughout": lambda f: "n,n" + make_delimiters(f).replace(",", ",n") + "\n" + f.to_csv(header=False),
    "id last": lambda f: name_columns(f).assign(ID=range(N_CASES)).to_csv(index=False),
    "write.table": lambda f: name_columns(f).rename(index=str).to_csv(sep=" ", index_label=False, quoting=2),
    "semicolons": lambda f: name_columns(f).to_csv(sep=";", decimal=","),
    "semicolons, no index": lambda f: to_csv(f, sep=";", decimal=","),
    "tabs": lambda f: to_csv(f, sep="\t"),
    "bom and crlf": lambda f: "\ufeff" + f.to_csv(index=False, header=False, lineterminator="\r\n"),
    "blank lines": lambda f: edit_lines(to_csv(f), lambda x: ["\n", *x[:5], "\n", *x[5:], "\n\n"]),
    "line of spaces": lambda f: edit_lines(to_csv(f), lambda x: [*x[:5], "  \n", *x[5:]]),
    "empty rows": lambda f: edit_lines(
        to_csv(f), lambda x: [*x[:5], make_delimiters(f) + "\n", *x[5:], make_delimiters(f) + "\n"]
    ),
    "title": lambda f: "Forest of 3 May\n\n" + name_columns(f).to_csv(),
    "title, no index": lambda f: "Forest\nsaved on Monday\n\n" + to_csv(f),
    "separator line": lambda f: "sep=,\n" + to_csv(f),
    "comments": lambda f: "# Exported: 2022-04-01\n# Seed: 1\n" + to_csv(f),
    "quoted empty row": lambda f: name_columns(f).to_csv() + '"",""' + make_delimiters(f) + "\n",
    "trailing separator, no index": lambda f: to_csv(f, lineterminator="\n").replace("\n", ",\n"),
    "padded title": lambda f: f"Forest,{make_delimiters(f)}\n" + name_columns(f).to_csv(),
    "trailing separator": lambda f: name_columns(f).to_csv(lineterminator="\n").replace("\n", ",\n"),
    "spaces after commas": lambda f: name_columns(f).to_csv().replace(",", ", "),
    "carriage returns": lambda f: to_csv(f, lineterminator="\r"),
    "windows-1252": lambda f: to_csv(f, sep=";", decimal=",").encode("cp1252"),
    "utf-16": lambda f: to_csv(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "remarks": lambda f: name_columns(f).assign(Remarks=['a;b,\n"c"'] + [""] * (N_CASES - 1)).to_csv(index=False),
    "savetxt": lambda f: f.astype(float if f[0].dtype.kind == "i" else f[0].dtype).to_csv(
        index=False, header=False, float_format="%.18e"
    ),
}


@pytest.mark.parametrize("changed", [*ROLES, "all"])
@pytest.mark.parametrize("kind", ["numbers", "text", "integers"])
@pytest.mark.parametrize("style", WRITERS)
def test_csv_styles_give_identical_arrays(tmp_path, style, kind, changed):
    arrays = make_arrays(kind)
    writers = [WRITERS[style] if changed in (role, "all") else to_csv for role in ROLES]
    texts = [write(pd.DataFrame(array)) for write, array in zip(writers, arrays, strict=True)]
    assert_bundle_equal(load_texts(*texts), arrays)


@pytest.mark.parametrize("kind", ["numbers", "text", "integers"])
@pytest.mark.parametrize("suffix", [".CSV.GZ", ".zip", ".xlsx", ".parquet", ".npy", ".npz"])
def test_formats_give_identical_arrays(tmp_path, suffix, kind):
    arrays = make_arrays(kind)
    paths = [tmp_path / (role + suffix) for role in ROLES]
    for array, path in zip(arrays, paths, strict=True):
        if suffix == ".parquet":
            name_columns(pd.DataFrame(array, index=pd.Index(np.arange(N_CASES) // 2, name="visit"))).to_parquet(path)
        elif suffix == ".xlsx":
            pytest.importorskip("openpyxl")
            with pd.ExcelWriter(path) as writer:
                pd.DataFrame([["Forest of 3 May"]]).to_excel(writer, header=False, index=False)
                name_columns(pd.DataFrame(array)).to_excel(writer, startrow=2, index=False)
        elif suffix == ".zip":
            name_columns(pd.DataFrame(array)).to_csv(path)
        elif suffix == ".CSV.GZ":
            path.write_bytes(gzip.compress(to_csv(pd.DataFrame(array)).encode()))
        else:
            (np.save if suffix == ".npy" else np.savez)(path, array)
    bundle = load_files(*paths)
    assert_bundle_equal(bundle, arrays)
    if suffix in (".parquet", ".CSV.GZ"):
        assert all(array.strides[0] == array.itemsize for array in (bundle.inbag, bundle.predictions))


def test_first_row_resembling_pandas_header_is_data(tmp_path):
    bundle = load_texts("0,1,2\n1,0,0\n", "1.5,2.5,3\n4,5,6\n", "0\n2.5\n")
    assert (bundle.inbag.tolist(), bundle.y.tolist()) == ([[0, 1, 2], [1, 0, 0]], [0, 2.5])


def test_consecutive_tree_column_is_data(tmp_path):
    bundle = load_texts("0,3\n1,0\n2,0\n", "1.5,2\n4,5\n1.5,5\n", "1\n2\n3.5\n")
    assert bundle.inbag.tolist() == [[0, 3], [1, 0], [2, 0]]


def test_trees_with_the_same_names_are_matched_by_name(tmp_path):
    bundle = load_texts("V1,V2\n0,1\n0,1\n", "V2,V1\n2,1\n4,3\n", "y\n1\n2\n")
    assert bundle.predictions.tolist() == [[1, 2], [3, 4]]


def test_dtype_widens_after_the_sample(tmp_path):
    inbag = "a;b\n" + "1;0\n" * 99 + "1e+05;300\n"
    bundle = load_texts(inbag, "a;b\n" + "1;2\n" * 99 + "NA;2,5\n", "y\n" + "1\n" * 100)
    assert bundle.inbag[-1].tolist() == [100_000, 300]
    np.testing.assert_array_equal(bundle.predictions[-1], [np.nan, 2.5])


def test_empty_row_of_masked_predictions_is_a_case(tmp_path):
    bundle = load_texts(None, ",1.5\n,\n2.5,\n", "y\n1\n2\n3\n")
    np.testing.assert_array_equal(bundle.predictions, [[np.nan, 1.5], [np.nan, np.nan], [2.5, np.nan]])


def test_quoted_empty_cell_in_one_column_is_a_case():
    bundle = load_texts(None, 'p\n1.5\n""\n\n  \n2.5\n', "y\n1\n2\n3\n")
    np.testing.assert_array_equal(bundle.predictions, [1.5, np.nan, 2.5])


def test_empty_row_does_not_turn_the_first_label_into_a_header():
    assert load_texts(None, "a,b\nu,\n,\n,v\nu,v\n", "u\nv\nv\nu\n").y.tolist() == list("uvvu")


def test_unique_integer_predictions_are_not_row_names():
    predictions = np.random.default_rng(0).permutation(60).reshape(20, 3)
    text = pd.DataFrame(predictions).to_csv(header=False, index=False)
    assert load_texts("0,1,0\n" * 20, text, "y\n" + "1\n" * 20).predictions.tolist() == predictions.tolist()


def test_masked_labels_with_an_empty_last_tree(tmp_path):
    bundle = load_texts(None, "a,b,c\n" + "u,v,\n,u,\n" * 4, "y\n" + "u\nv\n" * 4)
    np.testing.assert_array_equal(bundle.predictions, [[0, 1, np.nan], [np.nan, 0, np.nan]] * 4)


def test_one_column_of_predictions_is_aggregated(tmp_path):
    bundle = load_texts(None, '"","x"\n"1",0.5\n"2",NA\n', "y\nTRUE\nFALSE\n")
    np.testing.assert_array_equal(bundle.predictions, [0.5, np.nan])
    assert bundle.y.dtype == bool and bundle.y.tolist() == [True, False]


@pytest.mark.parametrize(("cell", "code_base"), [('"{}"', "labels"), ("{}", None)])
def test_quotes_distinguish_labels_from_codes(tmp_path, cell, code_base):
    predictions = "a,b\n" + f"{cell},{cell}\n".format(1, 2) * 3
    bundle = load_texts("a,b\n" + "0,1\n" * 3, predictions, '"x"\n"1"\n"2"\n"4"\n')
    assert (bundle.task, bundle.code_base, bundle.y.tolist()) == ("classification", code_base, [1, 2, 4])


@pytest.mark.parametrize("kind", ["numbers", "integers"])
def test_quoting_all_cells_does_not_imply_labels(tmp_path, kind):
    arrays = make_arrays(kind)
    bundle = load_texts(*(to_csv(pd.DataFrame(a), quoting=csv.QUOTE_ALL) for a in arrays))
    assert_bundle_equal(bundle, arrays)
    assert (bundle.task, bundle.code_base) == (None, None)


@pytest.mark.parametrize(
    ("names", "y", "classes"),
    [
        (("X5", "X.1"), "-1\n5", [5, -1]),
        (("a.b", "X2.x"), "2+x\na b", ["a b", "2+x"]),
        (("u", "v"), "v\nv", ["u", "v"]),
    ],
)
def test_wide_columns_match_mangled_labels(tmp_path, names, y, classes):
    predictions = "{0}.1,{1}.1,{0}.2,{1}.2\n.1,.9,.2,.8\n.3,.7,.4,.6\n".format(*names)
    bundle = load_texts("a,b\n0,1\n0,0\n", predictions, f"y\n{y}\n")
    assert bundle.classes == classes
    assert bundle.predictions.tolist() == [[[0.1, 0.9], [0.2, 0.8]], [[0.3, 0.7], [0.4, 0.6]]]


def test_parquet_categorical_gives_the_class_order(tmp_path):
    pd.DataFrame({"y": pd.Categorical(["low", "high"], ["low", "mid", "unused", "high"])}).to_parquet(
        tmp_path / "y.parquet"
    )
    (predictions := tmp_path / "p.csv").write_text("a,b\nhigh,\nlow,mid\n")
    bundle = load_files(None, predictions, tmp_path / "y.parquet")
    assert bundle.classes == ["low", "mid", "high"]
    np.testing.assert_array_equal(bundle.predictions, [[2, np.nan], [0, 1]])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["0,1\n1,0\n1,0\n", "0,1\n1,1\n1,1\n", "0\n1\n1\n"], "may be headers or data"),
        ([None, "0,2.5\n1,NA\n2,3.5\n", "y\n1\n2\n3\n"], "may be row names or data"),
        (["a,b\n0,1\n1,0\n", "a,b\n1,2\n3,4\n", "y\n1\n"], "same number of cases.*has 1 below the header 'y'"),
        (["a,b\n0,1\n1,0\n0,1\n", "a,b\n1,2\n3,4\n1,2\n", "y\nu\nu\n"], "same number of cases"),
        (["a,b,c\n0,1,0\n1,0,0\n1,0,0\n0,1", "a\n1\n", "y\n1\n"], "expected 3 cells, got 2.*truncated"),
        (["a,b\n0,1\n1,o\n", "a,b\n1,2\n1,2\n", "y\n1\n2\n"], "data row 2, column 'b': expected a number, got 'o'"),
        ([None, "a,b\n1.5,2\n1.5,#DIV/0!\n", "y\n1\n2\n"], "data row 2, column 'b': expected a number, got '#DIV/0!'"),
        ([None, "a,b\nu,v\nv,w\n", "y\nu\nv\n"], "data row 2, column 'b': expected a class of y .* got 'w'"),
        ([None, "a\n1.5\n2.5\n3.5\n", "y\n1.5\n2..5\n3\n"], r"data row 2: expected a number, got '2\.\.5'"),
        ([None, "a\n1.5\n2\n3\n4\n", "y\n#DIV/0!\n2\n3\n4\n"], "data row 1: .* formula error, got '#DIV/0!'"),
        ([None, "a,b\nu,v\nv,u\nu,u\n", "y\nu\nv\nV\n"], "has both 'v' and 'V'"),
        ([None, "a\n1.5\n2.5\n3.5\n", "y\n$1\n$2\n$3\n"], "contains fractions"),
        ([None, "a\n1\n2\n2\n2\n", "y\nu\nv\nv\nV\n"], "has both 'v' and 'V'"),
        ([None, "a\nu\nv\nu\n", "y\nu\nNA\nu\n"], "data row 2: expected a label"),
        ([None, "a\n1.5\n2.5\n", 'y\n"1,250"\n"2,500"\n'], "thousands or decimals"),
        ([None, "a\n1.5\n2.5\n", "y,z\n1.5,2\n2.5,3\n"], "one column for y, got 2: 'y', 'z'"),
        ([None, "u.1,v.1,u.2\n0,1,0\n0,1,0\n", "y\nu\nv\n"], "one column named class.tree for each"),
        ([None, "u.1,v.1\n0,1\n0,1\n", "y\nu\nw\n"], "none for y's class 'w'"),
        ([None, "a\n1.5\n2.5\n", "id\n7\n9\n"], "only the IDs 'id'"),
        ([None, "a,b\n", "y\n1\n"], "no data rows|same number of cases"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        load_texts(*texts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0\n0\n1\n2.5\n", [0, 1, 2.5]),
        ("0\n1\n2.5\n", [0, 1, 2.5]),
        ("a\nb\nc\n", ["a", "b", "c"]),
        ("site\nb\nb\nc\n", ["b", "b", "c"]),
        (",patient_id\n0,7\n1,7\n2,9007199254740993\n", [7, 7, 9007199254740993]),
        ("subject\n1.1\n1.10\n1.1\n", ["1.1", "1.10", "1.1"]),
        ("subject\n007\n7\n7\n", ["007", "7", "7"]),
        ("patient_id,sample_id\n4,500\n4,502\n5,501\n", [4, 4, 5]),
        ("site,checked\nb,\nb,twice\nc,\n", ["b", "b", "c"]),
    ],
)
def test_vector_header_and_ids_are_resolved(tmp_path, text, expected):
    assert load_vector(text, 3).tolist() == expected
    with pytest.raises(InputError, match="inbag has 9"):
        load_vector(text, 9)


def test_quoted_labels_that_are_one_number_are_rejected(tmp_path):
    with pytest.raises(InputError, match="two labels but one number"):
        load_vector('"x"\n' + '"1.1"\n"1.10"\n' * 3, 6, "y")


@pytest.mark.parametrize("role", ["y", "sample_weight", "groups"])
def test_several_candidate_columns_require_a_name(role):
    text = "price,weight\n" + "".join(f"{price},0.5\n" for price in range(900, 100, -40))
    with pytest.raises(InputError, match=r"got 2: 'price', 'weight'.*vector.txt:COLUMN"):
        load_vector(text, 20, role)
    assert load_vector(text, 20, role, "Price").tolist() == list(range(900, 100, -40))


def test_repeated_id_is_a_candidate_for_groups():
    with pytest.raises(InputError, match="'patient_id', 'site'"):
        load_vector("patient_id,site\n1,a\n1,a\n2,b\n", 3)


def test_quotes_in_another_column_do_not_imply_labels():
    bundle = load_texts("a\n0\n0\n0\n", "a\n3\n3\n5\n", '"y","note"\n3,"a"\n3,"b"\n5,"c"\n')
    assert (bundle.task, bundle.y.tolist()) == (None, [3, 3, 5])


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("gpuoob.io.delimited.CHUNK_BYTES", 64)
    monkeypatch.setattr("gpuoob.io.delimited.MIN_CHUNK_ROWS", 1)
    monkeypatch.setattr("gpuoob.io.parquet.MAX_UNBATCHED_CELLS", 1)
    monkeypatch.setattr("gpuoob.io.parquet.BATCH_CELLS", 1)


@pytest.mark.parametrize("kind", ["numbers", "text"])
@pytest.mark.parametrize("style", ["pandas", "bare", "remarks", "blank lines", "windows-1252"])
def test_chunk_boundaries_do_not_change_the_arrays(small_chunks, style, kind):
    arrays = make_arrays(kind)
    assert_bundle_equal(load_texts(*(WRITERS[style](pd.DataFrame(array)) for array in arrays)), arrays)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_dtype_widens_across_chunks(small_chunks, suffix):
    frame = pd.DataFrame({"V1": [100] * 70 + [1] * 130, "V2": [2] * 199 + [300], "V3": [3] * 199 + [None]})
    getattr(frame.astype("Int64"), f"to_{suffix}")(f"p.{suffix}", index=False)
    np.save("y.npy", np.zeros(200))
    np.testing.assert_array_equal(load_files(None, f"p.{suffix}", "y.npy").predictions, frame.to_numpy(float))


@pytest.mark.parametrize("kind", ["integers", "text"])
def test_parquet_batches_give_identical_arrays(small_chunks, kind):
    arrays = make_arrays(kind)
    for role, array in zip(ROLES, arrays, strict=True):
        name_columns(pd.DataFrame(array)).to_parquet(f"{role}.parquet")
    assert_bundle_equal(load_files(*(f"{role}.parquet" for role in ROLES)), arrays)


def test_counts_and_labels_use_one_byte():
    bundle = load_texts(*(to_csv(pd.DataFrame(array)) for array in make_arrays("text")))
    assert (bundle.inbag.dtype, bundle.predictions.dtype) == (np.uint8, np.uint8)


def test_invalid_cell_among_many_numbers_is_located():
    text = "V1,V2\n" + "".join(f"{index}.5,{index}.25\n" for index in range(900)) + "1.5,oops\n"
    with pytest.raises(InputError, match="data row 901, column 'V2': expected a number, got 'oops'"):
        load_texts(None, text, "y\n" + "1\n" * 901)


@pytest.mark.parametrize("column_names", [["a", "b"], ["b", "a"]])
def test_probability_matrix_is_aggregated(column_names):
    frame = pd.DataFrame({"a": [0.75, 0.5, None], "b": [0.25, 0.5, None]})[column_names]
    bundle = load_texts(None, frame.to_csv(), "y\na\nb\nb\n")
    assert (bundle.inbag, bundle.classes) == (None, column_names)
    np.testing.assert_array_equal(bundle.predictions, frame[column_names[1]])


def test_class_names_of_a_boolean_y_must_be_booleans():
    y = np.array([True, False])
    assert parse_class_names(["TRUE", "0"], y) == [True, False]
    with pytest.raises(InputError, match="--classes must be TRUE and FALSE"):
        parse_class_names(["yes", "true"], y)
