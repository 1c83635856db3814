"""Open JupyterLab on a writable copy of the tutorials.

A tutorial that is already in the directory is left as it is, so your edits are safe. Any other flag, such as
--no-browser or --port=8890, goes to JupyterLab.
"""

from __future__ import annotations

import argparse
import os
import sys
import urllib.parse
from pathlib import Path

from workbench import files
from workbench.errors import UnsupportedError, explaining_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--directory", type=Path, default=Path("workbench-notebooks"), help="where the copy goes (%(default)s)"
    )
    parser.set_defaults(rest=[])


def tutorials() -> Path:
    for directory in files.TUTORIALS:
        if any(directory.glob("*.ipynb")):
            return directory
    raise UnsupportedError("This installation has no tutorials. Install kernel-workbench again.")


def copy_missing(source: Path, target: Path) -> None:
    for path in source.rglob("*"):
        relative = path.relative_to(source)
        hidden = any(part.startswith((".", "__")) for part in relative.parts)
        if path.is_file() and not hidden and not (target / relative).exists():
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            files.write(target / relative, path.read_bytes())  # Not the mode: an installed file may be read-only.


def command(directory: Path, first: str, extra: list[str]) -> list[str]:
    words = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={directory}"]
    words.append(f"--LabApp.default_url=/lab/tree/{urllib.parse.quote(first)}")
    if os.geteuid() == 0 and "--allow-root" not in extra:
        words.append("--allow-root")  # As in most GPU containers, where there is no other user.
    return words + extra


def run(args: argparse.Namespace) -> int:
    source, directory = tutorials(), args.directory.expanduser().absolute()
    advice = " Name another place with --directory."
    with explaining_files(UnsupportedError, f"The tutorials cannot be copied to {directory}", advice):
        copy_missing(source, directory)
    print(f"The tutorials are in {directory}.", flush=True)
    # The environment's own programs come first, as they would had it been activated.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    words = command(directory, min(each.name for each in source.glob("*.ipynb")), args.rest)
    return os.execve(words[0], words, {**os.environ, "PATH": path})
