"""Time every public feature beside its fastest peer or array formula, with results checked first.

python -m bench.speed [--backend numpy|cupy] [--smoke] [SECTION ...]

Without --backend it runs on each available backend. Results go to bench/results/speed-BACKEND.json.
"""

import argparse
import os
import sys
import warnings
from functools import partial

import gpuoob
from gpuoob.backends import CPU, Backend, get_gpu_unavailable_reason, select_backend

from .harness import SMOKE_VARIABLE, Row, describe_targets, is_smoke_run
from .results import get_commit, save_section
from .sections import Section, find_sections

PEER_MODULES = (
    "sklearn",
    "jax",
    "torch",
    "mapie",
    "polars",
    "pyarrow",
    "dask",
    "lightgbm",
    "forestci",
    "quantile_forest",
)


def format_row(row: Row) -> str:
    details = [
        f"{row['ratio']:.2f}x {row['peer']}" if row["peer"] else "",
        f"{row['bandwidth_share']:.0%} of bandwidth" if "bandwidth_share" in row else "",
        f"{row['metric_seconds'] * 1e3:.3f} ms for the metric alone" if "metric_seconds" in row else "",
        row.get("note") or "",
        *describe_targets(row),
    ]
    return f"{row['feature']:68}{row['seconds'] * 1e3:10.3f} ms  {'; '.join(filter(None, details))}"


def list_imported_peers() -> list[str]:
    return ["scikit-learn" if module == "sklearn" else module for module in PEER_MODULES if module in sys.modules]


def run_section(backend: Backend, name: str, section: Section, commit: str | None, save: bool) -> None:
    rows: list[Row] = []
    save_rows = partial(save_section, f"speed-{backend.name}", name, rows, backend.describe(), commit=commit)
    with backend.device_context():
        for row in section.load_function()(backend):
            print(format_row(row), flush=True)
            rows.append(row)
            if save:  # a run that is stopped keeps the rows that it finished
                save_rows(list_imported_peers(), is_complete=False)
    if save and rows:
        save_rows(list_imported_peers())


def main() -> None:
    sections = find_sections()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", choices=["numpy", "cupy"])
    parser.add_argument("--commit", default=get_commit(), help="the commit to record, if this is not a repository")
    parser.add_argument("--smoke", action="store_true", help="check that sections run, at tiny sizes; save nothing")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    arguments = parser.parse_args()
    if unknown_names := set(arguments.sections) - sections.keys():
        parser.error(f"SECTION must be one of {', '.join(sections)}, got {', '.join(sorted(unknown_names))}")
    if arguments.smoke:
        os.environ[SMOKE_VARIABLE] = "1"
    warnings.simplefilter("ignore", gpuoob.FindingWarning)
    warnings.filterwarnings("ignore", ".* standard errors are NaN")
    if arguments.backend:
        backend_names = [arguments.backend]
    else:
        backend_names = ["numpy"] if get_gpu_unavailable_reason() else ["numpy", "cupy"]
    for backend_name in backend_names:
        for name in arguments.sections or sections:
            backend = select_backend(backend_name, CPU)
            run_section(backend, name, sections[name], arguments.commit, save=not is_smoke_run())


if __name__ == "__main__":
    main()
