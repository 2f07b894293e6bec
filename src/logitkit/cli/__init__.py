"""The `logitkit` command. Numerical libraries load inside the commands, so that --help is quick."""

from logitkit.cli.commands import main

__all__ = ["main"]
