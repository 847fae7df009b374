"""The arguments of the `anatsim shape` commands."""

from anatsim.cli.command import Commands


def add_commands(commands: Commands) -> None:
    """Declare the commands."""
