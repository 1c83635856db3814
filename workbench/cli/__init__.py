"""The `workbench` command. Each subcommand is a module here, with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import functools
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import workbench
from workbench.errors import OptionError, WorkbenchError, require_served_platform

# Only the command that runs is imported, so each has its line of help here.
COMMANDS = {
    "lab": "open JupyterLab on a writable copy of the tutorials",
    "compile": "build a .cu file, and print its resources, PTX or SASS",
    "run": "run a notebook, and save it as a web page",
    "record": "measure a notebook's panels, or the library's kernels, on this card",
    "doctor": "check the GPU, the driver, the tools and the options",
    "config": "show or change the saved options",
    "cache": "show or clear the disk cache",
}
FAILED, MISUSED, INTERRUPTED = 1, 2, 130

_parser = functools.partial(
    argparse.ArgumentParser, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
)


def _choose(words: Sequence[str]) -> str:
    listed = "\n".join(f"  {name:<9} {text}" for name, text in COMMANDS.items())
    parser = _parser("workbench", description="A GPU kernel workbench for Jupyter.", epilog=f"commands:\n{listed}")
    parser.add_argument("--version", action="version", version=f"kernel-workbench {workbench.__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="COMMAND --help says more")
    return str(parser.parse_args(words[:1] or ["--help"]).command)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """0 on success, 1 where the work failed, and 2 where the command line or an option is wrong."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A path may hold what the locale cannot.
    name = _choose(words)
    try:
        require_served_platform()
    except WorkbenchError as error:
        sys.exit(str(error))
    command = importlib.import_module(f"workbench.cli.{name}")
    parser = _parser(f"workbench {name}", description=command.__doc__)
    command.add_arguments(parser)
    # A command that sets `rest` takes the words that argparse does not know, and reads them by itself.
    if parser.get_default("rest") is None:
        args = parser.parse_args(words[1:])
    else:
        args, args.rest = parser.parse_known_args(words[1:])
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = int(command.run(args))
        sys.stdout.flush()
        return status
    except WorkbenchError as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return MISUSED if isinstance(error, OptionError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # As under `| head`. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
