"""Writes diabetes.npz: the in-bag counts and per-tree predictions of a real 100-tree forest.

The data are from Efron, Hastie, Johnstone and Tibshirani (2004), "Least Angle Regression", as scikit-learn ships them.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor

X, y = load_diabetes(return_X_y=True)
forest = RandomForestRegressor(100, max_features=1 / 3, min_samples_leaf=3, random_state=0).fit(X, y)
inbag = np.stack([np.bincount(drawn, minlength=len(y)) for drawn in forest.estimators_samples_], axis=1)
predictions = np.stack([tree.predict(X) for tree in forest.estimators_], axis=1)
arrays = {"inbag": inbag.astype(np.uint8), "predictions": predictions.astype(np.float32), "y": y}
np.savez_compressed(Path(__file__).with_name("diabetes.npz"), **arrays)
