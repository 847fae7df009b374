"""Sorting images into classes. A *numbering* gives each image's id the lowest id of its class."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise
from typing import TypeVar

import numpy as np
from scipy import sparse

K = TypeVar("K", bound=Hashable)

Link = tuple[int, int]
Numbering = dict[int, int]


def numbering(ids: Iterable[int], links: Iterable[Link]) -> Numbering:
    """The classes that the links join, single images included.

    Examples
    --------
    >>> numbering([2, 3, 5, 8], [(8, 3)])
    {2: 2, 3: 3, 5: 5, 8: 3}
    """
    from scipy.sparse import csgraph  # a tenth of a second that a query does not need

    ordered = sorted(ids)
    a, b = np.searchsorted(ordered, np.reshape(list(links), (-1, 2)).T).astype(np.int32)
    joined = sparse.csr_array((np.ones(len(a)), (a, b)), shape=(len(ordered), len(ordered)))
    lowest: dict[int, int] = {}
    classes = csgraph.connected_components(joined, directed=False)[1].tolist()
    return {i: lowest.setdefault(its, i) for i, its in zip(ordered, classes, strict=True)}


def members(values: Mapping[int, K]) -> dict[K, list[int]]:
    """The ids that have each value, in order."""
    found = defaultdict(list)
    for i in sorted(values):
        found[values[i]].append(i)
    return dict(found)


def sharing(*columns: Mapping[int, Hashable]) -> list[Link]:
    """Links that join the ids which have one value in any of the columns."""
    return [link for column in columns for ids in members(column).values() for link in pairwise(ids)]


def values_of(column: Mapping[int, str], ids: Iterable[int]) -> list[str]:
    """The distinct values that some ids have in a column, in order."""
    return sorted({column[i] for i in ids if i in column})
