"""The one way to verify a pair of scans."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from anatsim import parallel
from anatsim.images.library import Cache, Entry, Image, Library, copy_transform
from anatsim.images.matching import measurement, model
from anatsim.images.matching.evidence import BY_VOXELS, SAME_IMAGE, Agreement, Evidence
from anatsim.images.matching.measure import Lead, agreement, measure
from anatsim.images.matching.measurement import Measurement
from anatsim.images.matching.scan import Packed, unpacked
from anatsim.progress import Progress, silent

T = TypeVar("T")
ImagePair = tuple[Image, Image]

FULL_GROUP = 50
"""Up to this many scans of one person, or copies of one scan, every pair of them is listed."""

_SECONDS_FOR_PROCESSES = 6.0  # half of the work holds the GIL, but a process takes a second to start
_GLANCE_SECONDS, _LOOK_SECONDS = 0.01, 0.06
_MEASURED = Cache[str]("evidence", measurement.VERSION)


class Verifier:
    """Measures pairs of images, each only once in a library's life. Measurements are kept by content, not by id.

    Attributes
    ----------
    scans : how many different scans the library holds. The more, the more evidence a match needs.
    """

    def __init__(self, library: Library, scheduler: str | None = None, progress: Progress = silent) -> None:
        self.library, self._scheduler, self._progress = library, scheduler, progress
        self.scans = len({content_of(image) for image in library.images()})
        self._guests: dict[Image, Packed] = {}
        self._stored = lru_cache(256)(self._load)
        self._known: dict[str, str] = {}  # as JSON, which is smaller; read from the library when they are needed
        self._knows_all = False
        self._verdicts: dict[str, str] = {}

    def admit(self, guest: Entry) -> None:
        """Make a scan that is not in the library known. Nothing is stored from then on."""
        rows = guest.features.rotated()
        self._guests[guest.image] = Packed(guest.image.digest, guest.sketch, self.library.spacing, rows)

    def is_guest(self, image: Image) -> bool:
        return image in self._guests

    def verify(self, pairs: Iterable[ImagePair]) -> None:
        """Look thoroughly at those of these pairs that have not had such a look."""
        pending = [pair for pair in pairs if not ((known := self._recalled(_key(*pair))) and known.thorough)]
        self._measure(dict.fromkeys(pending), _LOOK_SECONDS)

    def follow(self, leads: Mapping[ImagePair, Lead]) -> None:
        """Glance at candidates in the way in which they were found, and look thoroughly at those that may match."""

        def is_settled(pair: ImagePair, lead: Lead) -> bool:
            known = self._recalled(_key(*pair))
            is_plain = isinstance(lead, str) and lead in ("plain", "none")
            return known is not None and (known.thorough or (is_plain and not known.mirrored))

        self._measure({pair: lead for pair, lead in leads.items() if not is_settled(pair, lead)}, _GLANCE_SECONDS)

    def evidence(self, a: Image, b: Image) -> Evidence:
        """Of a pair that was verified or followed, or of exact copies, with its transform from a to b."""
        if content_of(a) != content_of(b):
            return model.judge(self._measured(a, b), self.scans)
        transform = np.eye(4) if a.digest == b.digest else copy_transform(a, b)
        rigid = np.allclose(transform[:3, :3].T @ transform[:3, :3], np.eye(3), atol=1e-3)
        exact = Evidence(SAME_IMAGE, 0, 0, 0.0, 0.0, [], False, False, BY_VOXELS, 0.0, 1.0, False)
        if self._recalled(_key(a, b)) and (found := model.judge(self._measured(a, b), self.scans)).is_match:
            exact = replace(exact, matches=found.matches, loose_matches=found.loose_matches, share=found.share)
        mirrored = bool(np.linalg.det(transform) < 0)
        return replace(exact, transform=transform.tolist(), affine=not rigid, mirrored=mirrored)

    def agreement(self, a: Image, b: Image) -> Agreement:
        """Where a verified pair agrees."""
        return agreement(unpacked(self.packed(a)), unpacked(self.packed(b)), self._measured(a, b))

    def pairs_with(self, verdicts: Iterable[str], images: Sequence[Image]) -> list[ImagePair]:
        """The pairs of these images known to have one of the `verdicts`, lower id first."""
        holders, wanted = defaultdict(list), set(verdicts)
        for image in images:
            holders[_short(image)].append(image)
        found = exact_copies(images) if SAME_IMAGE in wanted else []
        if not self._knows_all:
            self._known, self._knows_all = self.library.recall(_MEASURED) | self._known, True
        for key, known in self._known.items():
            if key not in self._verdicts:
                self._verdicts[key] = model.judge(Measurement.from_json(known), self.scans).verdict
            if self._verdicts[key] in wanted:
                first, second = (holders[short] for short in key.split())
                if first and second and content_of(first[0]) != content_of(second[0]):
                    found += [(a, b) if a.id < b.id else (b, a) for a in first for b in second]
        return sorted(found, key=lambda pair: (pair[0].id, pair[1].id))

    def packed(self, image: Image) -> Packed:
        """What is compared of an image or a guest."""
        return self._guests[image] if image in self._guests else self._stored(image)

    def sketch(self, image: Image) -> bytes | None:
        return self._guests[image].sketch if image in self._guests else self.library.sketch(image)

    def keep(self, cache: Cache[T], values: Mapping[str, T]) -> None:
        """Store derived data in the library, unless a guest had a part in it."""
        if not self._guests:
            self.library.remember(cache, values)

    def run(
        self, items: Sequence[T], task: Callable[[T], Callable[[], Any]], stage: str, seconds: float
    ) -> Iterator[tuple[T, Any]]:
        """Each item with the result of its task, which takes about so many `seconds`, from the pool that suits."""
        if self._scheduler:
            pool = parallel.cluster(self._scheduler)
        elif len(items) * seconds > _SECONDS_FOR_PROCESSES:
            pool = parallel.processes(len(items))
        else:
            pool = parallel.threads()
        for item, future in parallel.run_tasks(pool, items, task, stage, self._progress):
            yield item, future.result()

    def _load(self, image: Image) -> Packed:
        return Packed(image.digest, self.library.sketch(image), self.library.spacing, self.library.features(image))

    def _recalled(self, key: str) -> Measurement | None:
        if key not in self._known and not self._knows_all:
            self._known |= self.library.recall(_MEASURED, [key])
        return Measurement.from_json(self._known[key]) if key in self._known else None

    def _measured(self, a: Image, b: Image) -> Measurement:
        known = self._recalled(_key(a, b))
        assert known
        return known.reversed() if a.digest > b.digest else known

    def _measure(self, leads: Mapping[ImagePair, Lead | None], seconds: float) -> None:
        # A pair is measured in the order of its digests, so that a and b give what b and a give.
        pending: dict[str, tuple[Image, Image, Lead | None]] = {}
        for (a, b), lead in leads.items():
            back = np.linalg.inv(lead) if isinstance(lead, np.ndarray) else lead
            pending.setdefault(_key(a, b), (a, b, lead) if a.digest <= b.digest else (b, a, back))

        def task(key: str) -> Callable[[], Measurement]:
            a, b, lead = pending[key]
            return partial(_measure_packed, self.packed(a), self.packed(b), lead)

        fresh = {}
        try:
            for key, found in self.run(list(pending), task, "Verifying pairs", seconds):
                if found.thorough or not found.mirrored or key not in self._known:
                    self._known[key] = fresh[key] = found.to_json()
                    self._verdicts.pop(key, None)
        finally:
            self.keep(_MEASURED, fresh)


def content_of(image: Image) -> str:
    """What exact copies have in common."""
    return image.voxels or image.digest


def exact_copies(images: Sequence[Image]) -> list[ImagePair]:
    """The pairs with the same voxels, lower id first. Of very many copies, each is paired with the first alone."""
    copies = defaultdict(list)
    for image in sorted(images, key=lambda image: image.id):
        copies[content_of(image)].append(image)
    pairs: list[ImagePair] = []
    for first, *others in copies.values():
        pairs += combinations([first, *others], 2) if len(others) < FULL_GROUP else [(first, b) for b in others]
    return pairs


def _measure_packed(a: Packed, b: Packed, lead: Lead | None) -> Measurement:
    return measure(unpacked(a), unpacked(b), lead)


def _short(image: Image) -> str:
    return image.digest[:24]


def _key(a: Image, b: Image) -> str:
    return " ".join(sorted([_short(a), _short(b)]))
