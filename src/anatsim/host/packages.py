"""The packages that the worker needs and Slicer lacks, in a folder of their own. Slicer's own never change."""

import hashlib
import json
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from anatsim.host import interpreters
from anatsim.host.jobs import Steps
from anatsim.host.process import Program, Stage, WorkerError

PACKAGE = Path(__file__).resolve().parents[1]
REQUIREMENTS = PACKAGE / "requirements.txt"
_RECEIPT = "installed.json"
"""Written last. It holds the versions of those of Slicer's packages on which the installed ones rely."""


def data_folder() -> Path:
    """The user's folder for this extension's files."""
    return Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.GenericDataLocation)) / "AnatomicalSimilarity"


def folder() -> Path:
    """The private folder, one for each Python and list of requirements. ANATSIM_PACKAGES names another parent."""
    identity = f"{REQUIREMENTS.read_text()} {sys.version} {sysconfig.get_platform()} {sys.prefix}"
    parent = Path(os.environ.get("ANATSIM_PACKAGES") or data_folder() / "packages").absolute()
    return parent / hashlib.sha256(identity.encode()).hexdigest()[:12]


def is_installed() -> bool:
    """Whether an installation was completed, and the packages that it borrows from Slicer are as they were."""
    receipt = folder() / _RECEIPT
    if not receipt.is_file():
        return False
    borrowed = json.loads(receipt.read_bytes())
    return borrowed == _versions(list(borrowed))


def worker(arguments: Sequence[str]) -> Program:
    """The `anatsim` command, on the private packages."""
    environment = {"NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR") or str(folder() / "compiled")}
    return Program("anatsim", arguments, [folder(), PACKAGE.parent], environment, cooperative=True, repeatable=True)


def helper(module: str, *arguments: Path, repeatable: bool = False) -> Program:
    """One of the modules' own small workers, such as "FeatureManifoldLib.series". It has only Slicer's packages."""
    (home,) = sys.modules[module.partition(".")[0]].__path__
    path = [PACKAGE.parent, Path(home).parent]
    return Program(module, list(map(str, arguments)), path, cooperative=True, repeatable=repeatable)


def install() -> Steps[None]:
    """Download the wheels that Slicer lacks, or has in an unsuitable version, into the private folder."""
    target = folder()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=target.parent, ignore_cleanup_errors=True) as scratch:
        plan, site = Path(scratch, "plan.json"), Path(scratch, "site")
        site.mkdir()
        # With --target, pip ignores what is installed, and would fetch VTK again. So it first plans without.
        yield Stage(_("Finding the Python packages"))
        yield from _pip(scratch, "--dry-run", "--report", str(plan), "--requirement", str(REQUIREMENTS))
        missing = [item["metadata"] for item in json.loads(plan.read_bytes())["install"]]
        if missing:
            yield Stage(_("Downloading and installing {count} Python packages").format(count=len(missing)))
            pins = [f"{package['name']}=={package['version']}" for package in missing]
            yield from _pip(scratch, "--no-deps", "--target", str(site), *pins)
        borrowed = _borrowed(missing)
        (site / _RECEIPT).write_text(json.dumps(_versions(borrowed)))
        if not is_installed():  # else another Slicer was quicker, and may be using it
            if target.exists():
                interpreters.dismiss_all()  # they have its libraries loaded
                target.rename(Path(scratch, "outdated"))
            shutil.move(site, target)


def _pip(scratch: str, *arguments: str) -> Steps[None]:
    options = ["install", "--only-binary", ":all:", "--no-input", "--no-user", "--disable-pip-version-check"]
    try:
        yield Program("pip", [*options, *arguments], environment={"TMPDIR": scratch})
    except WorkerError as error:
        reasons = [line for line in error.log.splitlines() if line.startswith("ERROR")]
        message = _(
            "The Python packages could not be installed. Check the network connection, any proxy and the free disk "
            "space, and try again.\n{reason}"
        )
        raise WorkerError(message.format(reason=reasons[-1] if reasons else error), error.log) from error


def _borrowed(missing: Sequence[dict[str, Any]]) -> list[str]:
    """Those of Slicer's packages that the worker needs, directly or not, given the metadata of the `missing` ones."""
    from importlib import metadata

    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    private = {canonicalize_name(package["name"]): package.get("requires_dist") for package in missing}
    pending = [text for line in REQUIREMENTS.read_text().splitlines() if (text := line.partition("#")[0].strip())]
    needed = set()
    while pending:
        requirement = Requirement(pending.pop())
        name = canonicalize_name(requirement.name)
        if name not in needed and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            needed.add(name)
            pending += (private[name] if name in private else metadata.requires(name)) or []
    return sorted(needed.difference(private))


def _versions(names: Sequence[str]) -> dict[str, str | None]:
    from importlib import metadata  # slow to import, and this file is imported when Slicer starts

    return {name: next((found.version for found in metadata.distributions(name=name)), None) for name in names}
