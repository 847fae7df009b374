"""The library file, and adding scans to it.

`records` says what a library holds, `database` how the file holds it, and `store` joins the two as `Library`.
`ingest` brings a library up to date with its sources: `describe` reads one scan, `fingerprint` and `moves` recognise
it, and `sites` takes in another library. `whereabouts` finds an image's files again.
"""

from typing import TYPE_CHECKING

from anatsim.lazy import lazy_door

if TYPE_CHECKING:
    from anatsim.images.library.database import ReadOnly as ReadOnly
    from anatsim.images.library.describe import announce_compiling as announce_compiling
    from anatsim.images.library.describe import read_outside as read_outside
    from anatsim.images.library.fingerprint import digest_of as digest_of
    from anatsim.images.library.ingest import Added as Added
    from anatsim.images.library.ingest import add as add
    from anatsim.images.library.marks import finding_name as finding_name
    from anatsim.images.library.marks import parse_finding as parse_finding
    from anatsim.images.library.records import Cache as Cache
    from anatsim.images.library.records import Entry as Entry
    from anatsim.images.library.records import Image as Image
    from anatsim.images.library.records import copy_transform as copy_transform
    from anatsim.images.library.store import Library as Library
    from anatsim.images.library.whereabouts import is_current as is_current
    from anatsim.images.library.whereabouts import reread as reread
    from anatsim.images.library.whereabouts import whereabouts_of as whereabouts_of
    from anatsim.images.sources import Skip as Skip
else:
    __getattr__, __dir__, __all__ = lazy_door(__file__)
