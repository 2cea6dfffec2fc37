"""The commands that check models."""

import click

COMMANDS: list[click.Command] = []
