"""Rewrite the tables in the README and the docs from the saved results.

python -m bench.tables

A page marks a table as `<!-- table: NAME -->` ... `<!-- end -->`. NAME is a key of `TABLE_RENDERERS`, or else a list
of speed sections.
"""

import re
from collections.abc import Iterable, Sequence
from statistics import mean
from typing import Any

from gpuoob.benchmark.timing import format_duration

from .results import ROOT_DIRECTORY, load_results

type Row = dict[str, Any]

PAGES = [ROOT_DIRECTORY / "README.md", *sorted((ROOT_DIRECTORY / "docs").glob("*.md"))]
BACKEND_NAMES = ("numpy", "cupy")
README_SECTIONS = ("headline", "importance")
README_LABELS = {
    "regression, 200,000 x 500, case-major": "`evaluate`, 200,000 cases x 500 trees",
    "regression, 200,000 x 500, tree-major": "The same, tree-major",
    "curve, regression, 200,000 x 500, tree-major": "Its error curve",
    "regression, 100,000 x 20, 60 deep trees": "`evaluate_model`, 100,000 cases, 60 deep trees",
    "importance, 10,000 x 200, 50 trees": "Importance, 10,000 cases x 200 features",
}
README_PEER_LABELS = {"einsum": "NumPy's `einsum`", "loop": "A NumPy loop", "cumsum": "NumPy's `cumsum`"}


def render_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in [header, ["---"] * len(header), *rows])


def load_rows(name: str, section: str) -> list[Row]:
    return load_results(name)["sections"].get(section, {"rows": []})["rows"]


def format_speedup(ratio: float | None) -> str:
    """A loss to the peer is in bold."""
    if ratio is None:
        return ""
    text = f"{ratio:.0f}x" if ratio >= 30 else f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"
    return f"**{text}**" if ratio < 1 else text


def format_speed_row(row: Row) -> list[str]:
    notes = [
        f"{row['bandwidth_share']:.0%} of bandwidth" if "bandwidth_share" in row else "",
        f"agrees within {row['largest_gap_in_se']:.1f} Monte Carlo SE" if "largest_gap_in_se" in row else "",
        row.get("note") or "",
    ]
    return [
        row["feature"],
        format_duration(row["seconds"]),
        row["peer"] or "",
        "" if row["peer_seconds"] is None else format_duration(row["peer_seconds"]),
        format_speedup(row["ratio"]),
        "; ".join(filter(None, notes)),
    ]


def render_speed(sections: list[str]) -> str:
    """A suffix `_speed` distinguishes a section from a renderer of the same name."""
    tables = []
    for backend_name in BACKEND_NAMES:
        rows = [row for name in sections for row in load_rows(f"speed-{backend_name}", name.removesuffix("_speed"))]
        if rows:
            header = ["Work", f"gpuoob ({backend_name})", "Peer", "Its time", "Speed-up", "Note"]
            tables.append(render_table(header, map(format_speed_row, rows)))
    return "\n\n".join(tables)


def render_machine() -> str:
    runs = [load_results(f"speed-{name}")["sections"].get("headline") for name in BACKEND_NAMES]
    rows = [(run["hardware"], ", ".join(map(" ".join, run["versions"].items()))) for run in runs if run]
    return render_table(["Hardware and backend", "Peers"], rows)


def render_readme() -> str:
    saved_rows = {row["feature"]: row for name in README_SECTIONS for row in load_rows("speed-numpy", name)}
    rows = []
    for feature, label in README_LABELS.items():
        row = saved_rows[feature]
        peer = README_PEER_LABELS.get(row["peer"], row["peer"])
        rows.append((label, format_duration(row["seconds"]), peer, format_speedup(row["ratio"])))
    return render_table(["Work", "Time", "Peer", "Speed-up"], rows)


def render_choose() -> str:
    rows = load_rows("calibration", "choose")
    keys = [key for key in rows[0] if key.startswith("coverage at")]
    coverages = (f"{mean(row[key] for row in rows):.1%}" for key in keys)
    return render_table(["Factor", *(key.split()[-1] for key in keys)], [["Mean coverage", *coverages]])


def format_design(row: Row) -> list[str]:
    return [row["population"].replace("_", " "), f"{row['cases']:,}"]


def _render_coverage(title: str, groups: dict[str, list[Row]]) -> str:
    keys = ["coverage at 80%", "coverage at 90%", "coverage at 95%"]
    cells = [
        [label, *(f"{mean(row[key] for row in rows):.1%}" for key in keys), f"{min(row[keys[1]] for row in rows):.1%}"]
        for label, rows in groups.items()
    ]
    return render_table([title, *map(str.capitalize, keys), "Lowest at 90%"], cells)


def render_intervals() -> str:
    rows = load_rows("calibration", "intervals")
    by_metric = {f"`{row['metric']}`": [other for other in rows if other["metric"] == row["metric"]] for row in rows}
    return _render_coverage("Metric", by_metric | {"All": rows})


def render_interval_designs() -> str:
    by_design: dict[str, list[Row]] = {}
    for row in load_rows("calibration", "intervals"):
        population, n_cases = format_design(row)
        size = f"{n_cases} groups" if row["variant"] == "groups" else f"{n_cases} cases"
        weighting = ", weighted" if row["variant"] == "weights" else ""
        by_design.setdefault(f"{population}: {size}, {row['trees']} trees{weighting}", []).append(row)
    return _render_coverage("Design", by_design)


def render_prediction() -> str:
    rows = load_rows("calibration", "prediction")
    cells = [[*format_design(row), row["trees"], f"{row['coverage']:.1%}"] for row in rows]
    return render_table(["Population", "Cases", "Trees", "Coverage"], cells)


def render_prediction_simulation(section: str, columns: dict[str, tuple[str, str]]) -> str:
    """`columns` maps each key of the rows to its heading and its format."""
    columns = {"cases": ("Cases", ","), "trees": ("Trees", ","), "replicates": ("Replicates", "")} | columns
    rows = load_rows("prediction-coverage", section)
    cells = [[format(row[key], specification) for key, (_, specification) in columns.items()] for row in rows]
    return render_table([heading for heading, _ in columns.values()], cells)


def render_interval_coverage() -> str:
    columns = {
        "leaf_size": ("Minimum leaf", ""),
        "group_size": ("Rows per group", ""),
        "method": ("Method", ""),
        "coverage": ("Coverage", ".1%"),
        "noisy_coverage": ("In the noisiest fifth", ".1%"),
        "width": ("Width", ".2f"),
    }
    return render_prediction_simulation("intervals", columns)


def render_set_coverage() -> str:
    columns = {
        "per_class": ("`per_class`", ""),
        "coverage": ("Coverage", ".1%"),
        "min_class_coverage": ("In the worst class", ".1%"),
        "size": ("Classes per set", ".2f"),
    }
    return render_prediction_simulation("sets", columns)


def render_standard_error_accuracy() -> str:
    columns = {"method": ("Method", ""), "fraction_negative": ("NaN", ".0%"), "ratio": ("Estimated / true", ".2f")}
    return render_prediction_simulation("standard_errors", columns)


def render_trees() -> str:
    cells = [
        [
            *format_design(row),
            f"{row['tolerance']:.2g}",
            row["required_trees"],
            f"{row['median_estimate']:.0f}",
            f"{row['fraction_within']:.0%}",
        ]
        for row in load_rows("calibration", "trees")
    ]
    header = ["Population", "Cases", "Tolerance", "Trees required", "Median estimate", "Estimates within 1.5x"]
    return render_table(header, cells)


def render_selection() -> str:
    keys = ("true_value", "optimism", "corrected_bias", "se")
    cells = [
        [row["candidates"], f"{row['cases']:,}", f"{row['replicates']:,}", *(f"{row[key]:.4f}" for key in keys)]
        for row in load_rows("calibration", "selection")
    ]
    return render_table(["Candidates", "Cases", "Replicates", "True value", "Optimism", "Bias", "SE of bias"], cells)


def render_survival_coverage() -> str:
    cells = [
        (
            f"`{row['metric']}`",
            *(row[key] for key in ("n_cases", "n_trees", "n_replicates")),
            f"{row['coverage']:.1%}",
            f"{row['width']:.3f}",
            f"{row['bias']:+.3f}",
        )
        for row in load_rows("survival", "coverage")
    ]
    return render_table(["Metric", "Cases", "Trees", "Replicates", "Coverage", "Mean width", "Bias"], cells)


def render_importance_p_values() -> str:
    sizes = {"cases": "Cases", "noise_features": "Noise features", "trees": "Trees", "replicates": "Replicates"}
    rates = {"noise": "Noise", "noise_uncorrected": "Noise, undoubled", "cause": "Cause", "correlated": "Correlated"}
    cells = [
        [row["outcome"], *(f"{row[key]:,}" for key in sizes), *(f"{row[key]:.1%}" for key in rates)]
        for row in load_rows("importance-calibration", "p_values")
    ]
    return render_table(["Data", *sizes.values(), *rates.values()], cells)


def render_bag_detection() -> str:
    rows = sorted(load_rows("bag-detection", "findings"), key=lambda row: not row["is_mismatched"])
    cells = [
        [
            "Wrong" if row["is_mismatched"] else "Correct",
            row["design"],
            row["inputs"],
            row["evaluate"],
            row["accumulator"],
        ]
        for row in rows
    ]
    return render_table(["Bags", "Ensemble", "Inputs", "Reported by `evaluate`", "By `Accumulator`"], cells)


TABLE_RENDERERS = {
    "bag_detection": render_bag_detection,
    "importance_p_values": render_importance_p_values,
    "survival_coverage": render_survival_coverage,
    "machine": render_machine,
    "readme": render_readme,
    "choose": render_choose,
    "intervals": render_intervals,
    "interval_designs": render_interval_designs,
    "prediction": render_prediction,
    "interval_coverage": render_interval_coverage,
    "set_coverage": render_set_coverage,
    "standard_error_accuracy": render_standard_error_accuracy,
    "trees": render_trees,
    "selection": render_selection,
}


def fill_tables(text: str) -> str:
    """Return a page with each marked table rendered from the saved results."""

    def fill_table(match: re.Match[str]) -> str:
        name = match[1]
        table = TABLE_RENDERERS[name]() if name in TABLE_RENDERERS else render_speed(name.split())
        return f"<!-- table: {name} -->\n{table}\n<!-- end -->"

    return re.sub(r"<!-- table: (.*?) -->.*?<!-- end -->", fill_table, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(fill_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
