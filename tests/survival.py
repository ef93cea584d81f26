"""Survival data, quadratic reference implementations, and a scikit-survival forest that needs no installation."""

from functools import cache
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestRegressor


def make_y(events, times):
    return np.rec.fromarrays([np.asarray(events, bool), np.asarray(times, float)], names=["event", "time"])


def make_risk_matrices(n_cases=60, n_trees=12, seed=0):
    """Return inbag, risks and y, with ties in both. In-bag risks are the more accurate."""
    rng = np.random.default_rng(seed)
    times = rng.integers(1, 15, n_cases)
    inbag = rng.poisson(1, (n_cases, n_trees))
    risks = np.round((-times[:, None] + rng.normal(size=inbag.shape) * np.where(inbag, 2, 10)) / 4)
    return inbag, risks, make_y(rng.random(n_cases) < 0.7, times)


def compute_oob_risks(inbag, risks):
    with np.errstate(invalid="ignore"):
        return np.where(inbag == 0, risks, 0).sum(axis=1) / (inbag == 0).sum(axis=1)


def estimate_censoring(y, weights, time):
    probability = 1.0
    for step in np.unique(y["time"][y["time"] <= time]):
        censored = weights[(y["time"] == step) & ~y["event"]].sum()
        if censored:
            probability *= 1 - censored / (censored + weights[y["time"] > step].sum())
    return probability


def compute_concordance(y, risks, weights=None, is_uno=False):
    weights = np.ones(len(y)) if weights is None else weights
    times = y["time"]
    pairs = y["event"][:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~y["event"]))
    covered_weights = weights * ~np.isnan(risks)
    pairs = pairs * np.outer(covered_weights, covered_weights)
    if is_uno:
        probabilities = np.array([estimate_censoring(y, weights, time) for time in times])
        pairs /= np.where(probabilities > 0, probabilities, np.inf)[:, None] ** 2
    differences = risks[:, None] - risks
    scores = np.where(abs(differences) <= 1e-8, 0.5, differences > 0)
    return (pairs * scores).sum() / pairs.sum() if pairs.any() else np.nan


@cache
def load_fixture():
    with np.load(Path(__file__).parent / "fixtures" / "sksurv" / "forests.npz") as arrays:
        return dict(arrays)


class StoredTree:
    """What the adapter reads of a SurvivalTree and its `tree_`."""

    def __init__(self, index, low_memory):
        fixture = load_fixture()
        self.low_memory = low_memory
        self.random_state = int(fixture["seeds"][index])
        self.is_event_time_ = fixture["is_event_time"]
        self.nodes = fixture[f"nodes_{index}"]
        self.curves = fixture[f"curves_{index}"]
        self.risks = fixture[f"risks_{index}"]
        self.tree_ = self

    def __getstate__(self):
        return {"nodes": self.nodes, "values": self.risks if self.low_memory else self.curves, "max_depth": 30}

    def apply(self, X):
        leaves = []
        for row in X:
            index = 0
            while (node := self.nodes[index])["left_child"] >= 0:
                value = row[node["feature"]]
                goes_left = node["missing_go_to_left"] if np.isnan(value) else value <= node["threshold"]
                index = node["left_child" if goes_left else "right_child"]
            leaves.append(index)
        return np.array(leaves, int)

    def predict(self, X, check_input=True):
        return self.risks[self.apply(X), 0, 0]


class RandomSurvivalForest(RandomForestRegressor):
    """The adapter is selected by this name and module. The real class inherits the same bootstrap."""

    __module__ = "sksurv.ensemble"


def load_forest(low_memory=False):
    """Return the stored forest, X and y."""
    fixture = load_fixture()
    forest = RandomSurvivalForest()
    forest.estimators_ = [StoredTree(index, low_memory) for index in range(len(fixture["seeds"]))]
    forest._n_samples, forest.n_features_in_ = fixture["X"].shape
    forest._n_samples_bootstrap = forest._n_samples
    forest._sample_weight = None
    forest.oob_score_ = float(fixture["c_index"])
    return forest, fixture["X"].copy(), fixture["y"].copy()


def get_inbag(forest):
    return np.column_stack([np.bincount(rows, minlength=forest._n_samples) for rows in forest.estimators_samples_])
