"""The exceptions that callers are expected to handle."""


class InputError(ValueError):
    """The input cannot be used. The message names the file, the cause and the cure."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work. What was finished is kept."""
