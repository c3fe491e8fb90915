"""The `spssm` command.

Each other module here is a subcommand: its docstring is the help, and it has `add_arguments(parser)` and
`run(options) -> exit status`. They import the engine inside `run`, so that `--help` stays quick.
"""

import argparse
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from spssm import __version__
from spssm.errors import REFUSALS, one_line
from spssm.threads import tune_process

BAD_INPUT = 2
NOT_TRUSTED = 3
INTERRUPTED = 130
BONE_NAMES = ("femur", "tibia")


class _OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message}; see '{self.prog} --help'\n")


def main(arguments: Sequence[str] | None = None) -> int:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows a pipe takes only the local code page, and a path may hold any letter.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _OneLineParser(prog="spssm", description="A 3D femur or tibia from calibrated X-rays.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(__path__):
        command = importlib.import_module(f"{__name__}.{module.name}")
        subparser = commands.add_parser(module.name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    options = parser.parse_args(arguments)
    try:
        status = options.run(options)
        print(end="", flush=True)
        return status
    except BrokenPipeError:
        # Python would try the unsent text again as it exits, and complain.
        with suppress(OSError):
            sys.stdout.close()
        print("spssm: stopped, because the pipe that it writes to was closed", file=sys.stderr)
        return BAD_INPUT
    except REFUSALS as error:
        print("spssm:", one_line(error), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def show_progress(fraction: float, step: str) -> None:
    """Progress goes to a terminal only, so that scripts see nothing but messages on stderr."""
    if sys.stderr.isatty():
        line = f"{fraction:4.0%} {step}" if fraction < 1 else ""
        print(f"\r{line:<70.70}\r", end="", file=sys.stderr, flush=True)
