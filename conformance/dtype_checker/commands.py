"""The checker's commands. Each imports what it needs, so that `--help` loads neither torch nor pandas."""

import click

COMMANDS: tuple[click.Command, ...] = ()
