"""Statistical shape models and their Bhattacharyya overlap.

>>> from anatsim import shape
>>> result = shape.compare("method-a/", "method-b/")
>>> print(result)
>>> result.pairs[0].overlap, result.pairs[0].equivalent_noise, result.floor

Each name is imported when it is first used.
"""

from anatsim.lazy import lazy_names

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
__getattr__ = lazy_names(__name__, _HOMES)
