"""The duplicate detector on tables with and without copied rows."""

import numpy as np
import pytest
from scipy import sparse

from gpuoob.models import duplicates
from gpuoob.models.duplicates import count_duplicate_rows

N_CASES = 2000


def encode_one_hot(codes):
    return np.hstack([np.equal.outer(column, np.unique(column)) for column in codes.T]) * 1.0


def draw_codes(rng, n_levels, n_features):
    return rng.integers(n_levels, size=(N_CASES, n_features)) * 1.0


def draw_correlated_codes(rng, n_features):
    return np.clip(np.rint(rng.normal(size=(N_CASES, 1)) + 0.6 * rng.normal(size=(N_CASES, n_features))), -2, 2)


# Tables in which copies are distinguishable from chance.
DIVERSE_TABLES = {
    "continuous": lambda rng: rng.normal(size=(N_CASES, 6)),
    "one continuous": lambda rng: rng.normal(size=(N_CASES, 1)),
    "five levels": lambda rng: draw_codes(rng, 5, 10),
    "five levels, narrow": lambda rng: draw_codes(rng, 5, 7),
    "binary": lambda rng: draw_codes(rng, 2, 20),
    "mixed": lambda rng: np.c_[draw_codes(rng, 2, 8), rng.normal(size=N_CASES)],
    "rounded": lambda rng: np.c_[draw_codes(rng, 3, 4), np.rint(rng.normal(40, 12, (N_CASES, 2)))],
    "one-hot": lambda rng: encode_one_hot(draw_codes(rng, 8, 6)),
    "sparse": lambda rng: (rng.random((N_CASES, 300)) < 0.02) * 1.0,
    "correlated": lambda rng: draw_correlated_codes(rng, 14),
    "missing": lambda rng: np.where(rng.random((N_CASES, 10)) < 0.2, np.nan, draw_codes(rng, 5, 10)),
}
# Tables with many repeats by chance.
REPETITIVE_TABLES = {
    "saturated": lambda rng: draw_codes(rng, 3, 3),
    "three levels": lambda rng: draw_codes(rng, 3, 6),
    "few binary": lambda rng: draw_codes(rng, 2, 13),
    "two integers": lambda rng: draw_codes(rng, 60, 2),
    "one integer": lambda rng: draw_codes(rng, 500, 1),
    "scaled one-hot": lambda rng: 3 * encode_one_hot(draw_codes(rng, 12, 3)) - 0.7,
    "wide one-hot": lambda rng: encode_one_hot(draw_codes(rng, 70, 2)),
    "very sparse": lambda rng: (rng.random((N_CASES, 200)) < 0.008) * 1.0,
    "skewed": lambda rng: rng.geometric(0.7, (N_CASES, 10)) * 1.0,
    "few correlated": lambda rng: draw_correlated_codes(rng, 7),
    "redundant": lambda rng: np.tile(draw_codes(rng, 4, 6), 2),
    "zero rows": lambda rng: rng.normal(size=(N_CASES, 5)) * (rng.random((N_CASES, 1)) < 0.7),
    "inactive rows": lambda rng: np.c_[
        draw_codes(rng, 4, 2), rng.normal(size=(N_CASES, 5)) * (rng.random((N_CASES, 1)) < 0.6)
    ],
}
TARGETS = {
    "rare class": lambda rng, score: rng.random(N_CASES) < 0.1,
    "noisy class": lambda rng, score: score + rng.logistic(size=N_CASES) > np.median(score),
    "deterministic class": lambda rng, score: score > np.quantile(score, 0.7),
    "deterministic number": lambda rng, score: score,
}


def make_table(table_name, target_name, seed=0):
    rng = np.random.default_rng(seed)
    X = (DIVERSE_TABLES | REPETITIVE_TABLES)[table_name](rng)
    score = (np.nan_to_num(X) * rng.normal(size=X.shape[1])).sum(axis=1)
    return X, TARGETS[target_name](rng, score)[:, None] * 1.0, rng


@pytest.mark.parametrize("table_name", DIVERSE_TABLES | REPETITIVE_TABLES)
def test_duplicates_ignore_chance_repeats(table_name):
    for target_name in TARGETS:
        X, y, _ = make_table(table_name, target_name)
        assert count_duplicate_rows(X, y, None) == 0, target_name


@pytest.mark.parametrize("table_name", DIVERSE_TABLES)
def test_duplicates_detect_copied_rows(table_name):
    X, y, rng = make_table(table_name, "rare class")
    all_rows = np.arange(N_CASES)
    copies = {
        "oversampled": rng.choice(np.flatnonzero(y), 1600),
        "doubled": all_rows,
        "partly doubled": all_rows[:500],
    }
    for name, copied_rows in copies.items():
        rows = np.r_[all_rows, copied_rows]
        expected = len(rows) - len(np.unique(np.nan_to_num(np.c_[X, y], nan=-9)[rows].astype(np.float32), axis=0))
        assert count_duplicate_rows(X[rows], y[rows], None) == expected, name
        assert count_duplicate_rows(sparse.csr_array(X[rows]), y[rows], None) == expected, name
        assert count_duplicate_rows(X[rows], y[rows], rows) == 0, name


def test_duplicates_detect_copies_by_a_continuous_target():
    X, _, rng = make_table("saturated", "rare class")
    rows = np.r_[np.arange(N_CASES), np.arange(300)]
    assert count_duplicate_rows(X[rows], rng.normal(size=(N_CASES, 1))[rows], None) == 300


@pytest.mark.parametrize("prevalence", [0.5, 0.1, 0.02])
def test_duplicates_ignore_features_that_are_shared_by_a_cluster(prevalence):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))[rng.integers(200, size=N_CASES)]
    assert count_duplicate_rows(X, (rng.random((N_CASES, 1)) < prevalence) * 1.0, None) == 0


def test_duplicates_read_few_columns_of_distinct_rows(monkeypatch):
    column_counts = []
    hash_segments = duplicates._hash_segments
    monkeypatch.setattr(
        duplicates, "_hash_segments", lambda X, n: column_counts.append(X.shape[1]) or hash_segments(X, n)
    )
    X = np.random.default_rng(0).normal(size=(N_CASES, 50))
    assert count_duplicate_rows(X, X[:, :1], None) == 0
    assert column_counts == []
    assert count_duplicate_rows(X, np.sign(X[:, :1]), None) == 0
    assert column_counts == [2]


@pytest.mark.parametrize("is_adjacent", [False, True])
def test_duplicates_pass_the_screening_sample_at_the_minimum_fraction(backend, is_adjacent):
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    rows = np.r_[np.arange(20_000), np.arange(420)]
    X = X[np.sort(rows) if is_adjacent else rows]
    assert count_duplicate_rows(backend.to_backend(X), np.sign(X[:, :1]), None) == 420


@pytest.mark.parametrize("n_copies", [2, 3])
@pytest.mark.parametrize("n_features", [8, 9, 10])
def test_uniform_copies_are_counted_among_few_possible_rows(n_copies, n_features):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(200, n_features)) * 1.0
    y = rng.integers(2, size=(200, 1)) * 1.0
    assert count_duplicate_rows(X, y, None) == 0
    assert count_duplicate_rows(np.tile(X, (n_copies, 1)), np.tile(y, (n_copies, 1)), None) >= 200 * (n_copies - 1)
