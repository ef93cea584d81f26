"""Writes diabetes.csv: ten baseline measurements of 442 patients, and their disease progression after one year.

The data are from Efron, Hastie, Johnstone and Tibshirani (2004), "Least Angle Regression", as scikit-learn ships them,
in their original units. The six blood serum columns are named after scikit-learn's description of them.
"""

from pathlib import Path

from sklearn.datasets import load_diabetes

COLUMN_NAMES = {
    "bp": "blood_pressure",
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol_to_hdl",
    "s5": "log_triglycerides",
    "s6": "glucose",
    "target": "progression",
}

table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=COLUMN_NAMES)
table.to_csv(Path(__file__).with_name("diabetes.csv"), index=False, float_format="%g", lineterminator="\n")
