"""Writing results without ever replacing a file that is not an earlier result."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from anatsim.errors import InputError

LEDGER = ".anatsim-results"


def check_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """Refuse a path at which something stands that `is_ours` does not recognise."""
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(f"{path}: exists and is not an earlier result. Move it, or choose another output.")


@contextmanager
def replacing(path: str | Path, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes the place of `path` once it is complete.

    An existing file is replaced only if `is_ours` recognises it.
    """
    path = Path(path)
    check_replaceable(path, is_ours)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


class OutputFolder:
    """A folder of results. A ledger of checksums tells our files from the user's, and from ours that they edited.

    `inputs` are files that the run reads: they are never replaced, even if an earlier run wrote them.
    """

    def __init__(self, path: str | Path, inputs: Iterable[str | Path] = ()) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file. Give a folder for the results.")
        self._inputs = {Path(file).resolve() for file in inputs}
        self._ledger = self.path / LEDGER
        self._written = set(self._ledger.read_text().split()) if self._ledger.exists() else set()

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield the path at which to write the file `name`, which may lie in a subfolder."""
        with replacing(self.path / name, self.is_ours) as scratch:
            yield scratch
            checksum = _checksum(scratch)
            self._written.add(checksum)
            with self._ledger.open("a") as ledger:
                ledger.write(checksum + "\n")

    def write(self, name: str, content: str | bytes) -> Path:
        """Write one file, text as UTF-8, and return its path."""
        with self.writing(name) as scratch:
            scratch.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        return self.path / name

    def discard(self, pattern: str) -> None:
        """Delete the earlier results that match a glob pattern, so that none is mistaken for this run's."""
        for file in self.path.glob(pattern):
            if file.is_file() and self.is_ours(file):
                file.unlink()

    def is_ours(self, file: Path) -> bool:
        """Whether a file is an earlier result, unedited and no input."""
        return file.resolve() not in self._inputs and _checksum(file) in self._written


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
