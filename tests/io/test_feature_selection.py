"""Which numeric columns a default forest takes as IDs or dates."""

import numpy as np
import pandas as pd
import pytest

DataTable = pytest.importorskip("gpuoob.io.data").DataTable
select_features = pytest.importorskip("gpuoob.io.feature_selection").select_features

N_ROWS = 200
RNG = np.random.default_rng(0)
ROWS = np.arange(N_ROWS)
DAYS = RNG.integers(0, 900, N_ROWS)


def find_reason(name, values, path="data.csv", include=()):
    frame = pd.DataFrame({name: values}).assign(x=np.arange(len(values)) % 3, y=np.arange(len(values)) % 2)
    (frame.to_csv if path.endswith(".csv") else frame.to_parquet)(path, index=False)
    return select_features(DataTable(path, ["y"]), ["y"], [], include, []).excluded.get(name)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(ROWS[:10] + 1, id="ten rows"),
        pytest.param(RNG.permutation(N_ROWS) + 1001, id="shuffled"),
        pytest.param(RNG.permutation(5 * N_ROWS)[:N_ROWS], id="a shuffled fifth"),
        pytest.param(np.where(ROWS % 7, ROWS, np.nan), id="some missing"),
        pytest.param(np.r_[ROWS[:-1], 0], id="one repeated"),
    ],
)
@pytest.mark.parametrize("path", ["data.csv", "data.parquet"])
def test_ids_are_recognized_by_their_values(values, path):
    assert find_reason("v", values, path) == "row numbers or IDs"


@pytest.mark.parametrize(
    ("name", "values", "expected_reason"),
    [
        ("visit", 44_000 + DAYS, "probably spreadsheet serial dates"),
        ("visit", 44_000 + DAYS + ROWS / 256, "probably spreadsheet serial dates"),
        ("visit", 1_600_000_000 + 86_400 * DAYS, "probably Unix times in seconds"),
        ("visit", 1_600_000_000_000 + 86_400_000 * DAYS, "probably Unix times in milliseconds"),
        ("visit", pd.to_datetime(18_000 + DAYS, unit="D").strftime("%Y%m%d"), "probably dates as YYYYMMDD"),
        ("DOB", 12_000 + 20 * DAYS, "dates"),
        ("StartDate", np.where(ROWS % 9, 44_000 + DAYS % 4, 0), "dates"),
    ],
)
def test_dates_stored_as_numbers_are_left_out_unless_included(name, values, expected_reason):
    assert find_reason(name, values) == expected_reason
    assert find_reason(name, values, include=[name]) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("salary", RNG.normal(45_000, 9000, N_ROWS).round()),
        ("sales_to_date", 12_000 + 20 * DAYS),
        ("days_since_start_date", DAYS),
        ("candidates", 12_000 + 20 * DAYS),
        ("year", 1990 + DAYS % 30),
        ("rare_test", np.where(ROWS < 12, ROWS ^ 1, np.nan)),
    ],
)
def test_measurements_are_features(name, values):
    assert find_reason(name, values) is None


def test_independent_integers_are_not_ids_at_any_range():
    rng = np.random.default_rng(1)
    assert {find_reason("v", rng.integers(0, high, N_ROWS)) for high in np.geomspace(20, 1e6, 30).astype(int)} == {None}
