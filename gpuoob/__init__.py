"""Out-of-bag evaluation of random forests and other bagged ensembles, on GPUs and CPUs."""

# These load on first use, so that `gpuoob --help` does not wait for NumPy.
__lazy_modules__ = [
    "gpuoob.accumulator",
    "gpuoob.api.arrays",
    "gpuoob.api.models",
    "gpuoob.comparison",
    "gpuoob.evaluation",
    "gpuoob.io.models",
    "gpuoob",
]

from typing import TYPE_CHECKING

from . import plot, theory
from .accumulator import Accumulator
from .api.arrays import evaluate
from .api.models import evaluate_model
from .comparison import Comparison, compare
from .errors import BackendError, FindingWarning, InputError, import_optional
from .evaluation import Evaluation
from .io.models import load_model
from .utils.version import __version__ as __version__

__all__ = [
    "Accumulator",
    "BackendError",
    "Comparison",
    "Evaluation",
    "FindingWarning",
    "InputError",
    "compare",
    "evaluate",
    "evaluate_model",
    "load_model",
    "plot",
    "theory",
]

# OOBSearch subclasses scikit-learn's estimator, which is optional, so it is imported on request and not by `import *`.
if TYPE_CHECKING:
    from .search import OOBSearch as OOBSearch
else:

    def __getattr__(name: str) -> type:
        if name != "OOBSearch":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import_optional("sklearn", "sklearn")
        from .search import OOBSearch

        return OOBSearch
