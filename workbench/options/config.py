"""The saved config: one JSON file of option values, below the environment in rank."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench import files
from workbench.errors import OptionError, explaining_files
from workbench.options.table import AMBIENT, Given, overlay

SCHEMA = 1


def path() -> Path:
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(home, "kernel-workbench", "config.json")


def read() -> dict[str, Any]:
    """The saved values as they stand in the file, unparsed."""
    file = path()
    try:
        data = file.read_bytes()
        if not data.strip():
            return {}
        saved = json.loads(data)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise OptionError(f"{file} cannot be read: {error}. Mend or delete it.") from None
    if not isinstance(saved, dict) or not isinstance(saved.get("options"), dict):
        raise OptionError(f'{file} must hold {{"schema": {SCHEMA}, "options": {{...}}}}. Mend or delete it.')
    if saved.get("schema") != SCHEMA:
        raise OptionError(f"{file} has schema {saved.get('schema')!r}; this version reads schema {SCHEMA}.")
    return dict(saved["options"])


def write(values: Mapping[str, Any]) -> None:
    file = path().resolve()  # People keep dotfiles behind links.
    with explaining_files(OptionError, f"{file} cannot be written"):
        file.parent.mkdir(parents=True, exist_ok=True)
        files.write(file, json.dumps({"schema": SCHEMA, "options": dict(values)}, indent=2) + "\n")


def load() -> dict[str, Given]:
    values = read()
    return overlay({}, values, str(path()), AMBIENT) if values else {}
