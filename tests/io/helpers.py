from pathlib import Path

import numpy as np

from gpuoob.io.bundle import build_bundle
from gpuoob.io.parsed import ParsedArray
from gpuoob.io.readers import read_arrays, read_bundle

ROLES = ("inbag", "predictions", "y")
FIXTURES = Path(__file__).parents[1] / "fixtures"


def load_files(inbag, predictions, y, **options):
    paths = {role: path for role, path in zip(ROLES, (inbag, predictions, y), strict=True) if path}
    return build_bundle(read_arrays(paths, **options))


def load_texts(*texts, **options):
    """Write one CSV file per role, except for None, and read them."""
    paths = [None if text is None else Path(f"{role}.csv") for role, text in zip(ROLES, texts, strict=True)]
    for path, text in zip(paths, texts, strict=True):
        if path:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_files(*paths, **options)


def load_bundle(path, *options):
    return build_bundle(read_bundle(path), *options)


def load_vector(text, n_cases, role="groups", column_name=None):
    Path("vector.txt").write_text(text, encoding="utf-8")
    known_arrays = {"inbag": ParsedArray("inbag", np.zeros((n_cases, 1)))}
    return read_arrays({role: "vector.txt"}, {role: column_name} if column_name else {}, known_arrays)[role].to_values()


def make_arrays(kind, n_cases=40):
    rng = np.random.default_rng(1)
    inbag = rng.poisson(1, (n_cases, 4))
    if kind == "numbers":
        return inbag, rng.normal(20, 5, (n_cases, 4)).round(12), rng.normal(20, 5, n_cases).round(1)
    labels = np.array(["None", "ash tree", "élan"] if kind == "text" else [0, 1, 2])
    return inbag, rng.choice(labels, (n_cases, 4)), rng.choice(labels, n_cases)


def assert_bundle_equal(bundle, arrays):
    predictions = np.array(bundle.classes)[bundle.predictions] if bundle.code_base == 0 else bundle.predictions
    for actual, expected in zip((bundle.inbag, predictions, bundle.y), arrays, strict=True):
        assert actual.tolist() == expected.tolist()
