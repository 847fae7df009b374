"""Indexes of plain sets of descriptors, and what brute force says of them."""

import numpy as np

from anatsim.images.library import Image
from anatsim.images.search.census import Census
from anatsim.images.search.index import build
from anatsim.images.search.nearest import dots_of
from anatsim.images.search.shelf import Shelf


def census_of(sets):
    images = [Image(i, digest=str(i), features=len(rows)) for i, rows in enumerate(sets)]
    return Census.of(images, lambda image: sets[image.id])


def indexed(sets):
    return build(census_of(sets), Shelf())


def nearest_dots(index):
    return dots_of(index.votes)


def true_dots(sets, rows=slice(None)):
    """The largest product of each of some rows with any row of another set."""
    descriptors = np.concatenate(sets).astype(np.float32)
    owners = np.repeat(np.arange(len(sets)), [len(own) for own in sets])
    return np.where(owners[rows, None] == owners, 0, descriptors[rows] @ descriptors.T).max(axis=1)
