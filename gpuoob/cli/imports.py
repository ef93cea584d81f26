"""Lazy imports within scikit-learn, whose packages otherwise load every estimator and most of SciPy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

LAZY_IMPORTER_PREFIX = "sklearn."  # not the top-level package, which imports modules for their side effects
SIDE_EFFECT_PACKAGE = "sklearn.experimental"


def _is_lazy_import(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
    if importer is None or imported.startswith(SIDE_EFFECT_PACKAGE):
        return False
    declared_modules = getattr(sys.modules.get(importer), "__lazy_modules__", ())
    return importer.startswith(LAZY_IMPORTER_PREFIX) or imported in declared_modules


@contextmanager
def defer_scikit_learn_imports() -> Iterator[None]:
    """The setting applies to the whole process, so only the command line uses it, and it yields to the user's own."""
    if not hasattr(sys, "set_lazy_imports") or sys.get_lazy_imports() != "normal" or sys.get_lazy_imports_filter():
        yield
        return
    sys.set_lazy_imports_filter(_is_lazy_import)
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports("normal")
        sys.set_lazy_imports_filter(None)
