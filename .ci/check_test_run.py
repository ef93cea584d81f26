"""Fail unless the tests ran on scikit-learn's latest series and included those of imbalanced-learn.

The argument is pytest's JUnit XML report.
"""

import json
import re
import subprocess
import sys
from importlib.metadata import version
from xml.etree import ElementTree

from packaging.version import Version


def check_scikit_learn_series() -> None:
    command = [sys.executable, "-m", "pip", "index", "versions", "--json", "scikit-learn"]
    latest = Version(json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["latest"])
    installed = Version(version("scikit-learn"))
    if installed.release[:2] != latest.release[:2]:
        sys.exit(f"scikit-learn must be in the series of {latest}, got {installed}.")


def check_imbalanced_learn_tests(report_path: str) -> None:
    # A skipped module is named in the text of its skip, so the whole element is searched.
    tests = [
        test
        for test in ElementTree.parse(report_path).iter("testcase")
        if re.search("imblearn|imbalanced_learn", ElementTree.tostring(test, "unicode"))
    ]
    skipped = [test.get("name") for test in tests if re.search("imblearn", get_skip_reason(test))]
    if skipped or all(get_skip_reason(test) for test in tests):
        sys.exit(f"The imbalanced-learn tests must run, got {len(tests)} tests with these skipped: {skipped}.")


def get_skip_reason(test: ElementTree.Element) -> str:
    skip = test.find("skipped")
    return "" if skip is None else f"{skip.get('message')} {skip.text}"


if __name__ == "__main__":
    check_scikit_learn_series()
    check_imbalanced_learn_tests(sys.argv[1])
