"""The arguments of `anatsim shape correspond`."""

from anatsim.cli.command import Commands, add_command, positive


def add_command_to(commands: Commands) -> None:
    """Declare the command."""
    parser = add_command(
        commands, "correspond", "anatsim.cli.correspond:run", "turn segmentations into meshes in correspondence"
    )
    parser.add_argument(
        "label_maps", metavar="LABELMAP", nargs="+", help="a NIfTI, NRRD or MHA label map, or a folder of them"
    )
    parser.add_argument(
        "--method",
        choices=["ffd", "warp", "mesh", "all"],
        default="all",
        help="B-spline free-form deformation, composed diffeomorphic warps, or a deformable surface"
        " (default: %(default)s)",
    )
    parser.add_argument(
        "--label",
        metavar="L",
        nargs="+",
        action="extend",
        type=_label,
        default=[],
        help="label values or Slicer segment names; each is one structure"
        " (default: every label that most of the subjects have)",
    )
    parser.add_argument("--union", action="store_true", help="merge the labels into one structure")
    parser.add_argument(
        "--points", metavar="N", type=positive(int), default=1000, help="points per structure (default: %(default)s)"
    )
    parser.add_argument(
        "--mirror",
        metavar="LABELMAP",
        nargs="+",
        action="extend",
        default=[],
        help="files or folders of the other side of the body, which are mirrored left to right and pooled",
    )
    parser.add_argument(
        "--mirror-label",
        metavar="L",
        nargs="+",
        action="extend",
        type=_label,
        default=[],
        help="the other side's labels, in the order of --label; without --mirror, each file then gives both sides",
    )
    parser.add_argument(
        "--same-pose",
        action="store_true",
        help="trust that all subjects lay alike in the scanner; for shapes too symmetric to show their pose",
    )
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="gets METHOD/SUBJECT.vtk and report.html")


def _label(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text
