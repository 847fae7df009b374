"""`anatsim demo`: both jobs, through their ordinary commands, on data that it generates."""

import pkgutil
import shlex
from argparse import Namespace
from pathlib import Path

from anatsim.cli import build_parser
from anatsim.cli.command import Outcome
from anatsim.errors import InputError
from anatsim.images.phantoms import write_cohort
from anatsim.progress import Progress
from anatsim.shape.synthetic import synthetic_populations, write_populations

_NOTICE = "Everything in this folder is synthetic, made by `anatsim demo`.\n"


def run(args: Namespace, progress: Progress) -> Outcome:
    folder = Path(args.output)
    notice = folder / "SYNTHETIC.txt"
    if folder.exists() and any(folder.iterdir()) and not notice.exists():
        raise InputError(f"{folder}: is not empty. Give a new folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    notice.write_text(_NOTICE)

    models = write_populations(synthetic_populations(), folder / "synthetic-shapes")
    cohort = write_cohort(folder / "synthetic-scans", progress)
    labels = ["--labels", cohort.labels, "--relations", cohort.relations]
    library = folder / "synthetic.anatsim"
    commands = {
        "shape": ["shape", "compare", *models, "-o", folder / "shape"],
        "images": [
            "images",
            "audit",
            library,
            cohort.database,
            *labels,
            "--colour-by",
            "family",
            "-o",
            folder / "audit",
        ],
    }
    data, text = {}, ["All of this data is synthetic."]
    for name, command in commands.items():
        words = [str(word) for word in command]
        parsed = build_parser().parse_args(words)
        outcome = pkgutil.resolve_name(parsed.handler)(parsed, progress)
        data[name] = outcome.data
        text += ["", f"$ anatsim {shlex.join(words)}", outcome.text]
    return Outcome({"synthetic": True, **data}, "\n".join(text))
