"""The nearest rows of a very large library, all at once, through pynndescent."""

import numpy as np

from anatsim.images.search.nearest import IDENTICAL, TAG_BITS, Rows

NEIGHBOURS = 20
BYTES_PER_ROW = 2000


def votes_among(rows: Rows) -> np.ndarray:
    """Each row's vote for its nearest row of another owner; none where all of its neighbours have its own."""
    from pynndescent import NNDescent

    neighbours, distances = NNDescent(
        rows.descriptors.astype(np.float32), n_neighbors=NEIGHBOURS, random_state=0
    ).neighbor_graph
    foreign = (neighbours >= 0) & (rows.owners[neighbours] != rows.owners[:, None])
    first = (np.arange(len(rows)), foreign.argmax(axis=1))
    dots = (IDENTICAL - np.rint(np.square(distances[first]) / 2)).astype(np.uint64)
    return (dots << TAG_BITS | rows.tags[neighbours[first]]) * foreign[first]
