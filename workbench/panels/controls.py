"""Widgets that suit their values, made from a module's knobs and from the option table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from workbench import compiler
from workbench.compiler.knobs import spell, split_values
from workbench.errors import OptionError
from workbench.options import OPTIONS, Option, Options, kinds
from workbench.panels import machine
from workbench.panels.payload import Control

# These stand beside the knobs; the other options lie under "more options", by group.
_PROMINENT = ("fast_math", "gpu_max_reg", "arch")
_LONGEST_MENU = 8


def _slides(values: Sequence[Any]) -> bool:
    return len(values) > 2 and all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def in_order(values: Sequence[Any]) -> Sequence[Any]:
    """As their widget lists them."""
    return sorted(values) if _slides(values) else values


def _switches(values: Sequence[Any]) -> bool:
    return len(values) == 2 and all(isinstance(value, bool) for value in values)


def value_text(values: Sequence[Any], current: Any) -> str:
    """As the widget of these values shows it."""
    return ("on" if current else "off") if _switches(values) else spell(current)


def choice_control(id: str, label: str, values: Sequence[Any], current: Any, *, changed: bool = False) -> Control:
    """A switch for true and false, a slider for a run of numbers, and otherwise a menu."""
    if _switches(values):
        return Control(id, label, "switch", value_text(values, current), changed=changed)
    kind: Any = "slider" if _slides(values) else "select"
    return Control(id, label, kind, spell(current), tuple(map(spell, in_order(values))), changed)


def chosen(label: str, values: Sequence[Any], given: Any) -> Any:
    """The one of `values` that a widget's text, or a Python value, stands for."""
    words = {spell(value): value for value in values}
    switched = {"on": "true", "off": "false"}.get(spell(given))
    for word in (spell(given), switched):
        if word in words:
            return words[word]
    raise OptionError(f"{label} cannot be {given!r}. Give one of {', '.join(words)}.")


def axes_in(text: str, user: str) -> dict[str, list[str]]:
    """Of `fast_math=off,on TILE=Tile<4,4>,Tile<8,8>`."""
    words = [word.partition("=") for word in text.split()]
    if not all(name and values for name, _, values in words):
        raise OptionError(f"{user} cannot sweep {text!r}. Write it as in: fast_math=off,on gpu_max_reg=32,64")
    return {name: split_values(values) for name, _, values in words}


def option_text(name: str, value: Any) -> str:
    kind = OPTIONS[name].kind
    if isinstance(kind, kinds.Integer) and value == kind.unset:
        return "auto"
    return "" if value is None else kind.format(value)


def differences(old: Options, new: Options) -> list[str]:
    """The values in `old` of the options that differ, leaving out those that only follow from another."""
    return [
        f"{name}={option_text(name, getattr(old, name)) or 'none'}"
        for name in OPTIONS
        if getattr(old, name) != getattr(new, name) and (name in old.given or name in new.given)
    ]


def _menu(row: Option) -> tuple[str, ...]:
    kind = row.kind
    if isinstance(kind, kinds.Choice):
        return tuple(map(str, kind.values))
    if isinstance(kind, kinds.Arch):
        return ("auto", *compiler.architectures())
    if isinstance(kind, kinds.Device):
        return ("auto", *map(str, range(machine.gpu_count())), "sim")
    if isinstance(kind, kinds.Integer) and kind.high - kind.low < _LONGEST_MENU:
        unset = () if kind.unset is None else ("auto",)
        return (*unset, *map(str, range(kind.low, kind.high + 1)))
    return ()


def _option_control(row: Option, options: Options, changed: bool) -> Control:
    value = option_text(row.name, getattr(options, row.name))
    menu = _menu(row)
    kind: Any = "text"
    if isinstance(row.kind, kinds.Switch):
        kind = "switch"
    elif menu:
        kind, menu = "select", menu if value in menu else (*menu, value)
    elif isinstance(row.kind, kinds.Integer | kinds.Seconds):
        kind = "number"
    if row.name == "cache_dir" and row.name not in options.given:
        value = ""  # The default lies in the home directory, whose name a shared notebook need not carry.
    group = "" if row.name in _PROMINENT else row.group
    return Control(f"option:{row.name}", row.name, kind, value, menu, changed, group, row.help)


def option_controls(options: Options, changed: Collection[str]) -> tuple[Control, ...]:
    """A widget for every row of the option table."""
    names = (*_PROMINENT, *(name for name in OPTIONS if name not in _PROMINENT))
    return tuple(_option_control(OPTIONS[name], options, name in changed) for name in names)


def option_value(name: str, given: Any) -> Any:
    """What a widget's text means for an option. An emptied box is None: the option is no longer set."""
    if name not in OPTIONS:
        raise OptionError(f"There is no option {name!r}.")
    if given is None or (isinstance(given, str) and not given.strip()):
        return () if isinstance(OPTIONS[name].default, tuple) else None
    return OPTIONS[name].parse(given, "The panel")


def without_implied(values: Mapping[str, Any], in_force: Callable[[Mapping[str, Any]], Options]) -> dict[str, Any]:
    """Leaves out each setting that changes nothing, which no widget could show. It would block what others imply."""
    kept = dict(values)
    for name in values:
        others = {other: value for other, value in kept.items() if other != name}
        if getattr(in_force(others), name) == getattr(in_force(kept), name):
            kept = others
    return kept
