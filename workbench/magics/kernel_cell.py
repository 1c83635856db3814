"""What every kernel cell does once its module is built: bind its names, and show its panel."""

from __future__ import annotations

import builtins
import functools
import keyword
import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench.compiler import symbols
from workbench.errors import LaunchError, OptionError
from workbench.magics import build_flags
from workbench.magics.flags import Flag, Parsed

if TYPE_CHECKING:
    from workbench.runtime import Kernel, Module

CELL_FLAGS = (
    Flag("--case", "NAME", "A wb.Case, or a function of the size (and any knobs) that returns one."),
    Flag("--sizes", "2**12..2**24", "a..b doubles, a..b:step adds, a,b,c lists; or the name of a Python list."),
    Flag("--where", "EXPR", "A condition on the knobs; Tune leaves out the points that fail it."),
    Flag("--profile", None, "Says why the case is slow, at its line, after each move of a widget."),
    Flag("--record", "'NAME=A,B'", "For `workbench record`: the values of some knobs, and of any init options."),
    Flag("--name", "VAR", "Binds the module to this name too."),
    Flag("--panel", "VAR", "Binds the panel to this name, for its .bench and .widget."),
    Flag("--quiet", None, "Shows no panel."),
)


class Family:
    """The overloads or instantiations that share one name. `scale["float, 4"]` picks one."""

    def __init__(self, name: str, module: Module, members: list[str]) -> None:
        self._name = name
        self.module = module
        self._members = members

    def __getitem__(self, which: str) -> Kernel:
        if not isinstance(which, str):
            example = self._members[0]
            raise LaunchError(f"{self!r} is several kernels. Pick one: {self._name}[{example!r}][grid, block](...).")
        spellings = (f"{self._name}<{which}>", f"{self._name}({which})", self._name + which)
        return self.module[next((each for each in spellings if each in self.module), which)]

    def __repr__(self) -> str:
        return f"<{self._name}: {'; '.join(self._members)}>"


def python_names(module: Module, namespace: Mapping[str, Any]) -> dict[str, Kernel | Family]:
    """A kernel goes by its bare name, without namespace or arguments; a Python keyword gains an underscore.

    A template beside other kernels may be a spare, so it takes only a name that is free or holds a kernel.
    """
    from workbench.runtime import Kernel

    def is_free(name: str) -> bool:
        return isinstance(namespace[name], Kernel | Family) if name in namespace else not hasattr(builtins, name)

    templates = {name: kernel for name, kernel in _by_bare_name(module, module.templates).items() if is_free(name)}
    return templates | _by_bare_name(module, module.kernels)


def _by_bare_name(module: Module, kernels: Iterable[str]) -> dict[str, Kernel | Family]:
    groups: dict[str, list[str]] = {}
    for name in kernels:
        groups.setdefault(symbols.bare_name(name), []).append(name)
    return {
        bare + "_" * keyword.iskeyword(bare): module[names[0]] if len(names) == 1 else Family(bare, module, names)
        for bare, names in groups.items()
    }


@dataclass(frozen=True)
class Cell:
    """A cell's flags, with the Python objects that they name."""

    line: str
    parsed: Parsed
    namespace: MutableMapping[str, Any]
    case: Any
    sizes: list[Any] | None
    binding: Callable[[Module], None] | None = None  # Binds any names beside the kernels'.

    @classmethod
    def read(cls, line: str, parsed: Parsed, namespace: MutableMapping[str, Any], whole_program: bool = False) -> Cell:
        """Checks all that it can, so that a mistake in a flag is not found after a long build."""
        case, sizes = parsed.value("--case"), parsed.value("--sizes")
        for flag in ("--name", "--panel"):
            if (name := parsed.value(flag)) is not None and (not name.isidentifier() or keyword.iskeyword(name)):
                raise OptionError(f"{parsed.origin} {flag}: {name!r} is not a Python name.")
        if sizes is not None and case is None:
            raise OptionError(f"{parsed.origin}: --sizes needs --case, the function that takes each size.")
        if whole_program:
            from workbench import panels

            return cls(line, parsed, namespace, panels.WHOLE_PROGRAM, None)
        if parsed.has("--profile") and case is None:
            raise OptionError(f"{parsed.origin}: --profile needs --case, which says what to run.")
        if case is None:
            return cls(line, parsed, namespace, None, None)
        from workbench import measure

        listed = None if sizes is None else measure.parse_sizes(sizes, namespace)
        return cls(line, parsed, namespace, _find_case(case, namespace, parsed.origin), listed)

    def bind(self, module: Module) -> None:
        if self.binding:
            self.binding(module)
        self.namespace.update(python_names(module, self.namespace))
        if name := self.parsed.value("--name"):
            self.namespace[name] = module

    def show(self, module: Module) -> None:
        if (where := self.parsed.value("--where")) is not None:
            from workbench.measure.tuning.space import check_where

            check_where(where, module.knob_space)
        if self.parsed.has("--quiet") and not self.parsed.has("--panel"):
            return
        from workbench import panels

        def whole(line: str) -> str:
            return f"{self.parsed.origin} {line}".strip()

        link = panels.CellLink(
            line=whole(self.line),
            rewrite=lambda knobs, options: whole(build_flags.rewrite(self.line, self.parsed, knobs, options)),
            bind=self.bind,
        )
        panel = panels.KernelPanel(
            module,
            case=self.case,
            sizes=self.sizes,
            where=where,
            cell=link,
            profile=self.parsed.has("--profile"),
            record=self.parsed.value("--record") or "",
        )
        if name := self.parsed.value("--panel"):
            self.namespace[name] = panel
        if not self.parsed.has("--quiet"):
            panel.show()


def _find_case(name: str, namespace: MutableMapping[str, Any], origin: str) -> Any:
    from workbench import measure, runtime

    if not re.fullmatch(r"\w+(\.\w+)*", name):
        raise OptionError(f"{origin} --case takes the name of a wb.Case or of a function; got {name!r}.")
    first, *attributes = name.split(".")
    try:
        case = functools.reduce(getattr, attributes, namespace[first])
    except (KeyError, AttributeError):
        raise OptionError(f"{origin} --case: {name} is not defined. Run the cell that defines it first.") from None
    if isinstance(case, runtime.Kernel):
        raise OptionError(f"{origin} --case: {name} is a kernel. Give the case a name that no kernel has.")
    if not isinstance(case, measure.Case) and not callable(case):
        raise OptionError(f"{origin} --case: {name} is a {type(case).__name__}, not a wb.Case or a function.")
    return case
