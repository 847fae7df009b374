"""Compare statistical shape models (`anatsim.shape`) and find which scans are alike (`anatsim.images`)."""

import locale
import sys

from anatsim.errors import Cancelled, InputError

__all__ = ["Cancelled", "InputError"]
__version__ = "0.2.0"

if sys.platform == "win32":
    # SimpleITK hands paths to the C library as UTF-8. Without this, it opens none that has an accent.
    locale.setlocale(locale.LC_CTYPE, ".UTF-8")
