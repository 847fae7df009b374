"""Finding the label map files, and giving each subject a name of its own."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anatsim.errors import InputError

SUFFIXES = (".seg.nrrd", ".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
MAX_FILES = 10_000

Paths = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Source:
    """A subject: the stem of its mesh files, its label map, and whether it is mirrored left to right."""

    name: str
    path: Path
    mirrored: bool


def find_sources(plain: Paths, mirror: Paths, both_sides: bool = False) -> list[Source]:
    """The subjects in some files and folders, sorted by name.

    A file in both lists is only mirrored. With `both_sides` and no such list, every file gives two subjects.
    """
    mirrored = _files(mirror)
    files, both_sides = _files(plain) | mirrored, both_sides and not mirrored
    if len(files) > MAX_FILES:
        raise InputError(f"{len(files)} label maps are more than the limit of {MAX_FILES}. Give fewer.")
    sides = [
        (files[real], side) for real in sorted(files) for side in ((False, True) if both_sides else (real in mirrored,))
    ]
    spellings = [_spellings(path, side, number) for number, (path, side) in enumerate(sides, 1)]
    while True:
        uses = Counter(options[0].casefold() for options in spellings)
        clashing = [options for options in spellings if uses[options[0].casefold()] > 1 and len(options) > 1]
        if not clashing:
            break
        for options in clashing:
            del options[0]
    sources = [Source(options[0], *side) for options, side in zip(spellings, sides, strict=True)]
    return sorted(sources, key=lambda source: source.name)


def _files(inputs: Paths) -> dict[Path, Path]:
    """Each file once: its path as given, made absolute, by its real path."""
    files = []
    for path in map(Path, [inputs] if isinstance(inputs, str | Path) else inputs):
        if path.is_dir():
            found = [file for file in path.iterdir() if _suffix(file) and not file.name.startswith(".")]
            if not found:
                raise InputError(f"{path}: holds no NIfTI, NRRD or MHA file. Subfolders are not searched: list them.")
            files += found
        elif not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        elif not _suffix(path):
            raise InputError(f"{path}: not a label map file. Save it as one of {', '.join(SUFFIXES)}.")
        else:
            files.append(path)
    return {file.resolve(): file for file in sorted(Path(os.path.abspath(file)) for file in files)}


def _suffix(path: Path) -> str:
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")


def _spellings(path: Path, mirrored: bool, number: int) -> list[str]:
    """Names for a subject, from the plainest, through those that add its folders, to one that cannot clash."""
    stem = path.name[: -len(_suffix(path))].lstrip(".") + ("_mirrored" if mirrored else "")
    folders = [part.lstrip(".") for part in path.parts[1:-1]]
    return ["_".join([*folders[len(folders) - depth :], stem]) for depth in range(min(len(folders), 4) + 1)] + [
        f"{stem}_{number}"
    ]
