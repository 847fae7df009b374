"""The arguments of the `anatsim images` commands."""

from anatsim.cli.command import Commands


def add_commands(commands: Commands) -> None:
    """Declare the commands."""
