"""Compare statistical shape models (`anatsim.shape`) and find which scans are alike (`anatsim.images`)."""

from anatsim.errors import Cancelled, InputError

__all__ = ["Cancelled", "InputError"]
__version__ = "0.1.1"
