"""Deciding whether two scans show one person. docs/matching.md explains the method.

A pair passes through these files, in this order:

scan, blocks       a scan's rows and sketch, and the search for blocks of one sketch in another
align, pose        matched keypoints and other guesses at a pose, of which the sketches choose one
dense, keypoints   how exactly blocks and keypoints agree in that pose; `fitting` fits the motions
measure            all of the above for one pair; the result is a `measurement`
model              from a measurement to `evidence`
verifier           the same for the pairs of a library, each only once

`lookalikes` proposes the pairs that the graph cannot see: other contrasts, and resized copies. It compares the `edges`
of scans that `anchors` has laid on a template.
"""

from typing import TYPE_CHECKING

from anatsim.lazy import lazy_door

if TYPE_CHECKING:
    from anatsim.images.matching.align import Matches as Matches
    from anatsim.images.matching.align import consensus as consensus
    from anatsim.images.matching.align import first_rows as first_rows
    from anatsim.images.matching.align import fit_plausible as fit_plausible
    from anatsim.images.matching.align import match as match
    from anatsim.images.matching.compiling import warm_up as warm_up
    from anatsim.images.matching.evidence import ALIKE as ALIKE
    from anatsim.images.matching.evidence import DIFFERENT as DIFFERENT
    from anatsim.images.matching.evidence import MATCHES as MATCHES
    from anatsim.images.matching.evidence import SAME_IMAGE as SAME_IMAGE
    from anatsim.images.matching.evidence import SAME_PERSON as SAME_PERSON
    from anatsim.images.matching.evidence import UNKNOWN as UNKNOWN
    from anatsim.images.matching.evidence import Agreement as Agreement
    from anatsim.images.matching.evidence import Evidence as Evidence
    from anatsim.images.matching.lookalikes import find_lookalikes as find_lookalikes
    from anatsim.images.matching.measure import Lead as Lead
    from anatsim.images.matching.verifier import FULL_GROUP as FULL_GROUP
    from anatsim.images.matching.verifier import ImagePair as ImagePair
    from anatsim.images.matching.verifier import Verifier as Verifier
    from anatsim.images.matching.verifier import content_of as content_of
else:
    __getattr__, __dir__, __all__ = lazy_door(__file__)
