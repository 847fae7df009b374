"""Statistical shape models and their Bhattacharyya overlap.

>>> from anatsim import shape
>>> result = shape.compare("method-a/", "method-b/")
>>> print(result)
>>> result.pairs[0].overlap, result.pairs[0].equivalent_noise, result.floor

Each name is imported when it is first used.
"""

import importlib
from typing import Any

_HOMES = {
    "Calibration": "calibration",
    "Comparison": "comparison",
    "Evaluation": "quality",
    "Overlap": "bhattacharyya",
    "Pair": "comparison",
    "Population": "population",
    "Projection": "quality",
    "ShapeModel": "model",
    "build_model": "model",
    "calibrate": "calibration",
    "check_population": "checks",
    "compare": "comparison",
    "evaluate": "quality",
    "load_model": "checks",
    "overlap": "bhattacharyya",
    "project": "quality",
    "read_population": "sources",
    "read_shape": "sources",
    "save_model": "storage",
    "save_population": "storage",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
