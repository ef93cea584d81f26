"""Model files. A format that runs code while loading requires `trust_pickle`."""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from ..errors import InputError, import_optional
from ..models.imported import Model
from ..models.lightgbm_model import parse_lightgbm_model
from ..utils.checks import check_choice
from ..utils.formatting import format_values
from .access import PathLike, check_archive_size, check_size, translate_errors
from .r_forests import read_r_forest

LIGHTGBM_HEADER = re.compile(rb"(\xef\xbb\xbf)?tree\r?\nversion=")
# Types that forests and their pipelines contain, in addition to those that skops trusts.
_TRUSTED_TYPES = frozenset(
    {
        "numpy.dtype",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.metrics._scorer._Scorer",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.metrics._scorer._MultimetricScorer",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neighbors._ball_tree.BallTree",
    }
)
# Modules that define only estimators, samplers, splitters and metrics. A whole package is too broad to trust:
# NumPy and scikit-learn also have functions that read files, unpickle and download.
_TRUSTED_MODULES = (
    "imblearn.combine.",
    "imblearn.ensemble.",
    "imblearn.over_sampling.",
    "imblearn.under_sampling.",
    "imblearn.pipeline.Pipeline",
    "sklearn.metrics._classification.",
    "sklearn.metrics._dist_metrics.",
    "sklearn.metrics._ranking.",
    "sklearn.metrics._regression.",
    "sklearn.model_selection._split.",
    "scipy.stats._continuous_distns.",
    "scipy.stats._discrete_distns.",
    "scipy.stats._distn_infrastructure.rv_",
)


def load_model(path: PathLike, *, trust_pickle: bool = False) -> Model:
    """Load a fitted model for `evaluate_model`.

    Parameters
    ----------
    path : str or path-like
        A scikit-learn model in a .skops file; a Treelite checkpoint (.tl); a ranger or randomForest fit in an .rds,
        .RData or .rda file; a LightGBM model file, with any other extension; or a pickle or joblib file.
    trust_pickle : bool, default=False
        Allow a pickle or joblib file, which can run any code while it loads. The other formats run none.

    Returns
    -------
    object
        The model. One from R or from a LightGBM file is read without R or LightGBM, and serves only `evaluate_model`.

    Raises
    ------
    InputError
        If the file is unreadable, is a pickle that is not trusted, or holds an R or LightGBM model without OOB cases.
    """
    check_choice(trust_pickle, "trust_pickle", (False, True))
    with translate_errors(path, "a model file"):
        description, load = _find_loader(path)
    if load is _load_pickle and not trust_pickle:
        raise InputError(
            f"A model file must be LightGBM's, or end in one of {format_values(MODEL_LOADERS)}, got {path}. A pickle "
            "or joblib file can run any code while loading: pass trust_pickle=True (--trust-pickle) if you trust its "
            "source, or save it with skops.io.dump."
        )
    with translate_errors(path, description):
        return load(path)


def _find_loader(path: PathLike) -> tuple[str, Callable[[PathLike], object]]:
    if loader := MODEL_LOADERS.get(Path(path).suffix.lower()):
        return loader
    if not Path(path).is_fifo():  # a pipe can be read only once
        with open(path, "rb") as file:
            if LIGHTGBM_HEADER.match(file.read(32)):  # LightGBM has no extension of its own
                return "a LightGBM model", _load_lightgbm
    return "a pickle or joblib file", _load_pickle


def _load_lightgbm(path: PathLike) -> object:
    check_size(path, Path(path).stat().st_size)
    return parse_lightgbm_model(Path(path).read_text(encoding="utf-8-sig"))


def _load_pickle(path: PathLike) -> object:
    return import_optional("joblib", "sklearn").load(path)


def _load_treelite(path: PathLike) -> object:
    check_size(path, Path(path).stat().st_size)
    return import_optional("treelite", "treelite").Model.deserialize(str(path))


def _load_skops(path: PathLike) -> object:
    check_archive_size(path)
    skops = import_optional("skops.io", "sklearn")
    type_names = skops.get_untrusted_types(file=path)
    if untrusted := [name for name in type_names if not _is_trusted(name)]:
        raise InputError(
            f"{path} contains types that are not loaded from a .skops file: {format_values(untrusted)}. "
            "If you trust the model, save it with joblib and pass trust_pickle=True (--trust-pickle)."
        )
    return skops.load(path, trusted=type_names)


def _is_trusted(name: str) -> bool:
    if name in _TRUSTED_TYPES:
        return True
    if not name.startswith(_TRUSTED_MODULES):
        return False
    # A trusted module also exposes its imports, so the object must be defined there.
    module, _, attribute = name.rpartition(".")
    return getattr(getattr(import_module(module), attribute), "__module__", None) == module


MODEL_LOADERS: dict[str, tuple[str, Callable[[PathLike], object]]] = {
    ".skops": ("a .skops file", _load_skops),
    ".tl": ("a Treelite checkpoint", _load_treelite),
    **dict.fromkeys([".rds", ".rdata", ".rda"], ("a fitted R forest", read_r_forest)),
}
