"""The commands that read stored runs."""

import click

COMMANDS: list[click.Command] = []
