"""Finding each descriptor's nearest neighbour among the other scans.

products  dot products of descriptors, with the processor's own instruction
nearest   the exact search between groups of rows, of which every other search is made
cells     k-means cells, in districts
shards    the rows of each district, and the approximate search through them, here or on a cluster
shelf     where shards lie while they are not searched
descent   pynndescent, for the largest libraries
census    an index's images, and the numbers of their rows
index     the nearest row of every row
storage   keeping a library's index with it
votes     what the index says about images
"""

from anatsim.images.search.index import Index
from anatsim.images.search.nearest import mutual, nearest_in, warm_up
from anatsim.images.search.storage import index_of, index_with_guest
from anatsim.images.search.votes import (
    distinct_descriptors,
    hits,
    vote_from_outside,
    vote_outside,
    voters,
    votes_between,
)

__all__ = [
    "Index",
    "distinct_descriptors",
    "hits",
    "index_of",
    "index_with_guest",
    "mutual",
    "nearest_in",
    "vote_from_outside",
    "vote_outside",
    "voters",
    "votes_between",
    "warm_up",
]
