"""Statistical shape models and their Bhattacharyya overlap.

>>> from anatsim import shape
>>> result = shape.compare("method-a/", "method-b/")
>>> print(result)
>>> result.pairs[0].overlap, result.pairs[0].equivalent_noise, result.floor

Each name is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anatsim.shape.bhattacharyya import Overlap, overlap
    from anatsim.shape.calibration import Calibration, calibrate
    from anatsim.shape.checks import check_population, load_model
    from anatsim.shape.comparison import Comparison, Pair, compare
    from anatsim.shape.model import ShapeModel, build_model
    from anatsim.shape.population import Population
    from anatsim.shape.quality import Evaluation, Projection, evaluate, project
    from anatsim.shape.sources import read_population, read_shape
    from anatsim.shape.storage import save_model, save_population

__all__ = [
    "Calibration", "Comparison", "Evaluation", "Overlap", "Pair", "Population", "Projection", "ShapeModel",
    "build_model", "calibrate", "check_population", "compare", "evaluate", "load_model", "overlap", "project",
    "read_population", "read_shape", "save_model", "save_population",
]  # fmt: skip

_MODULES = (
    "population",
    "model",
    "storage",
    "sources",
    "bhattacharyya",
    "checks",
    "calibration",
    "quality",
    "comparison",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:  # lightest first
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
