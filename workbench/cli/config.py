"""Show or change the saved options, which hold wherever nothing else sets them.

workbench config                    every option in force, and where its value came from
workbench config get NAME
workbench config set NAME VALUE
workbench config unset NAME
workbench config reset              forgets all the saved options
workbench config path
"""

from __future__ import annotations

import argparse
import sys

from workbench.errors import OptionError
from workbench.options import OPTIONS, Options, config, resolve
from workbench.options.table import find

ORIGIN = "workbench config"
_OPERANDS = {"show": "", "get": "NAME", "set": "NAME VALUE", "unset": "NAME", "reset": "", "path": ""}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=_OPERANDS, default="show")
    parser.add_argument("operands", nargs=argparse.REMAINDER, metavar="NAME VALUE")


def shown(options: Options, name: str) -> str:
    value = getattr(options, name)
    return "" if value is None else OPTIONS[name].kind.format(value)


def listing(options: Options) -> list[str]:
    width = max(map(len, OPTIONS))
    return [f"{name:<{width}}  {shown(options, name) or '(none)':<12}  {options.origin(name)}" for name in OPTIONS]


def run(args: argparse.Namespace) -> int:
    action, operands = args.action, args.operands
    if action == "set" and len(operands) == 1 and "=" in operands[0]:
        operands = operands[0].split("=", 1)
    if len(operands) != len(_OPERANDS[action].split()):
        raise OptionError(f"Write it as: {ORIGIN} {action} {_OPERANDS[action]}".strip())
    name = operands[0].lstrip("-").replace("-", "_") if operands else ""
    if action == "show":
        print("\n".join(listing(resolve())))
    elif action == "get":
        print(shown(resolve(), find(name, ORIGIN).name))
    elif action == "path":
        print(config.path())
    elif action == "reset":
        config.write({})
    elif action == "unset":
        saved = config.read()
        # A name that this version does not know must still be removable.
        saved.pop(name if name in saved else find(name, ORIGIN).name, None)
        config.write(saved)
    else:
        _set(name, operands[1])
    return 0


def _set(name: str, text: str) -> None:
    row = find(name, ORIGIN)
    value = row.parse(text, ORIGIN)
    config.write(config.read() | {name: value})
    if (origin := resolve().origin(name)) == row.variable:
        print(f"Saved, but {origin} is set and takes precedence.", file=sys.stderr)
