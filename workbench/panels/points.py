"""The settings at which a panel is recorded, as moves of its widgets."""

from __future__ import annotations

import difflib
import math

from workbench.errors import OptionError
from workbench.measure.tuning.space import MAX_POINTS, Axes, Where, points_of
from workbench.options import OPTIONS
from workbench.panels import controls
from workbench.panels.recorded import recorder
from workbench.panels.recorded.identity import changes_speed
from workbench.panels.recorded.replay import Moves
from workbench.runtime import Module

FLAG = "--record"


def named_axes(module: Module, text: str) -> Axes:
    """What `--record` says: some of a knob's values, or values of an init option."""
    axes: Axes = {}
    for name, words in controls.axes_in(text, FLAG).items():
        if name in module.knob_space:
            axes[name] = tuple(controls.chosen(f"{FLAG}: {name}", module.knob_space[name].values, w) for w in words)
        elif name not in OPTIONS:
            nearest = difflib.get_close_matches(name, [*module.knob_space, *OPTIONS], n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise OptionError(f"{FLAG}: {name} is no knob or init option.{hint}")
        elif not changes_speed(name):
            raise OptionError(f"{FLAG}: {name} changes neither the code nor its speed, so there is nothing to record.")
        else:
            axes[name] = tuple(OPTIONS[name].parse(word, FLAG) for word in words)
    return {name: tuple(dict.fromkeys(values)) for name, values in axes.items()}


def moves(module: Module, named: Axes, where: Where) -> list[Moves]:
    """Every knob's values crossed, as `wb.tune` would try them, with the `named` values in their place."""
    axes = {name: knob.values for name, knob in module.knob_space.items()} | named
    if (count := math.prod(map(len, axes.values()))) > MAX_POINTS:
        words = {name: [controls.spell(value) for value in values] for name, values in axes.items()}
        raise recorder.too_many("The panel", count, words)
    points = points_of(module, axes, where, offered=True)
    knobs = [name for name in axes if name in module.knob_space]
    return [
        {f"knob:{name}": controls.value_text(module.knob_space[name].values, point[name]) for name in knobs}
        | {f"option:{name}": controls.option_text(name, point[name]) for name in axes if name not in knobs}
        for point in points
    ]
