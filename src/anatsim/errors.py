"""The exceptions that callers are expected to handle, and a help in wording them."""

from collections.abc import Sequence


class InputError(ValueError):
    """The input cannot be used. The message names the file, the cause and the cure."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work. What was finished is kept."""


def listing(names: Sequence[object], most: int = 20) -> str:
    """Names for a message."""
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")
