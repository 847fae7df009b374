"""The rows of a .key file in compiled code, where they are as a program writes them.

`io.tables.read_number_rows` gives the same numbers for these. It reads all other rows too, and names their faults.
"""

import numpy as np
from numba import uintp

from anatsim.images.kernel import helper, kernel
from anatsim.io.tables import NumberRows

_MAX_DIGITS = 15  # a float holds them exactly, so that one division rounds the number correctly
_TAB, _NEWLINE, _RETURN, _SPACE, _MINUS, _POINT, _ZERO = b"\t\n\r -.0"


def read_plain_rows(text: str, count: int, reals: int, integers: int, first_line: int) -> NumberRows | None:
    """None unless the text is `count` lines, each of just so many decimal numbers and then whole ones."""
    if not text.endswith("\n") or len(text) < 2 * count * (reals + integers):
        return None
    numbers = list(range(first_line, first_line + count))
    rows = NumberRows(np.empty((count, reals)), np.empty((count, integers), np.int64), numbers)
    return rows if _parse(np.frombuffer(text.encode(), np.uint8), rows.reals, rows.integers) else None


@helper
def _is_digit(byte: int) -> bool:
    return (byte >= _ZERO) & (byte <= _ZERO + 9)


@kernel
def _parse(text: np.ndarray, reals: np.ndarray, integers: np.ndarray) -> bool:
    """The text ends with a newline, at which every loop here stops."""
    at = np.intp(0)
    for row in range(len(reals)):
        if at == len(text):
            return False
        for column in range(reals.shape[1] + integers.shape[1]):
            negative = text[uintp(at)] == _MINUS
            at += negative
            first, value, unit = at, 0, 1.0
            while _is_digit(text[uintp(at)]):
                value, at = 10 * value + text[uintp(at)] - _ZERO, at + 1
            if at == first:
                return False
            if column < reals.shape[1]:
                at += text[uintp(at)] == _POINT
                while _is_digit(text[uintp(at)]):
                    value, unit, at = 10 * value + text[uintp(at)] - _ZERO, 10 * unit, at + 1
                reals[row, column] = -(value / unit) if negative else value / unit
            else:
                integers[row, uintp(column - reals.shape[1])] = -value if negative else value
            end = at
            while text[uintp(at)] == _TAB or text[uintp(at)] == _SPACE:
                at += 1
            if end - first > _MAX_DIGITS or (at == end and text[uintp(at)] > _RETURN):
                return False
        at += text[uintp(at)] == _RETURN
        if text[uintp(at)] != _NEWLINE:
            return False
        at += 1
    return at == len(text)
