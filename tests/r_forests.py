"""The fitted R forests in fixtures/r_forests."""

from pathlib import Path

import pandas as pd

from gpuoob.io.r_objects import read_r_object

DIRECTORY = Path(__file__).parent / "fixtures" / "r_forests"
MODES = ("ignore", "order", "partition")
# The response of each valid fit.
RESPONSES = {
    **{f"ranger_{kind}_{mode}": "y" for kind in ("regression", "missing") for mode in MODES},
    **{f"ranger_{kind}_{mode}": "label" for kind in ("classification", "probability") for mode in MODES},
    **{f"ranger_{name}": "y" for name in ("omit", "extratrees", "corrected", "holdout", "no_oob")},
    **{f"ranger_survival{suffix}": ["time", "status"] for suffix in ("", "_grid", "_all_times")},
    **{f"rf_{name}": "y" for name in ("regression", "matrix", "ordered", "omit", "roughfix", "combined")},
    **dict.fromkeys(["ranger_missing_probability", "rf_classification", "rf_combined_classes"], "label"),
    **dict.fromkeys(["ranger_numeric_classes", "ranger_numeric_probability", "rf_numeric_classes"], "grade"),
    **dict.fromkeys(["ranger_logical", "rf_cutoff"], "flag"),
    "ranger_node_stats": "label",
    "ranger_poisson": "status",
}


def read_data(name, is_new=False):
    """Return X and y for the fit `name`. X has further columns."""
    if is_new:
        file_name = "new_incomplete.csv" if "missing" in name else "new.csv"
    else:
        file_name = "incomplete.csv" if any(word in name for word in ("missing", "omit", "roughfix")) else "train.csv"
    frame = pd.read_csv(DIRECTORY / file_name)
    if name == "rf_ordered":
        frame["size"] = pd.Categorical(frame["size"], ["small", "medium", "large"])
    return frame.iloc[:, :3].to_numpy() if name == "rf_matrix" else frame, frame[RESPONSES[name]]


def read_result(name, *keys):
    """Return what R stored in the fit `name` under the nested `keys`."""
    entry = read_r_object(DIRECTORY / f"{name}.rds")
    for key in keys:
        entry = entry.entries[key]
    return entry.to_array()
