"""The command line that the seeded simulations share."""

import argparse
from collections.abc import Callable, Iterable, Mapping

from gpuoob.backends import CPU

from .harness import Row
from .results import save_section


def run_simulations(
    results_name: str,
    sections: Mapping[str, Callable[[], Iterable[Row]]],
    description: str | None,
    library: str = "scikit-learn",
) -> None:
    """Run the sections named on the command line, by default all, and save each with the version of `library`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    names = parser.parse_args().sections
    if unknown_names := set(names) - sections.keys():
        parser.error(f"SECTION must be one of {', '.join(sections)}, got {', '.join(sorted(unknown_names))}")
    for name in names or sections:
        rows = []
        for row in sections[name]():
            rounded = {key: round(float(value), 4) if isinstance(value, float) else value for key, value in row.items()}
            print(rounded, flush=True)
            rows.append(row)
        save_section(results_name, name, rows, CPU.describe(), [library])
